//! Specs and hosts that cannot work.

use reeve_support::moto::Fault;

use super::{Account, IMAGES, MOTO, RUN, SUBNETS, TERMINATE, group, web};
use crate::operator::Reeve;

#[test]
fn what_can_be_known_is_refused_at_apply_and_the_group_stays_as_it_was() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    let good = web("size = 1", 1);
    reeve.converge(&good);
    let revision = reeve.group("web").revision;
    for (file, key, cause) in [
        (good.replace(&IMAGES[1], "ami-00000000"), "machine.image", "ami-00000000"),
        (good.replace("t3.micro", "t3.mikro"), "machine.types", "t3.mikro"),
        (good.replace(&SUBNETS[1], "subnet-00000000"), "machine.subnets", "subnet-00000000"),
        (format!("{good}user_data = '{}'", "x".repeat(16 * 1024 + 1)), "machine.user_data", "16385 bytes"),
        (format!("{good}tags = {{ 'reeve.group' = 'x' }}"), "reeve.group", "reserved"),
        (format!("{good}tags = {{ 'aws:owner' = 'x' }}"), "aws:owner", "reserved"),
    ] {
        let error_text = reeve.refuses_file(&file);
        assert!(error_text.contains(key) && error_text.contains(cause), "{error_text}");
    }
    account
        .proxy
        .faults(|faults| faults.queue("DescribeImages", [Fault::Error(403, "UnauthorizedOperation")]));
    assert!(reeve.refuses_file(&web("size = 1", 2)).contains("UnauthorizedOperation"));

    assert_eq!(reeve.group("web").revision, revision);
    assert_eq!(account.proxy.calls(RUN).len(), 1);
}

#[test]
fn a_host_without_a_region_or_with_credentials_that_ec2_rejects_says_so_at_apply() {
    let Some(account) = Account::open() else { return };
    account.proxy.faults(|faults| faults.always.insert("DescribeImages", Fault::Error(401, "AuthFailure")));
    for (missing, cause) in [(None, "AuthFailure"), (Some("AWS_REGION"), "no AWS region")] {
        let mut environment = account.environment();
        environment.retain(|(name, _)| Some(*name) != missing);
        let reeve = Reeve::start(&environment);
        let error_text = reeve.refuses_file(&web("size = 1", 1));
        assert!(error_text.contains(cause), "{error_text}");
        assert_eq!(reeve.status().groups, []);
    }
}

#[test]
fn a_missing_permission_to_launch_shows_in_status_and_backs_off_until_it_is_granted() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    reeve.converge(&group("other", "size = 1", &IMAGES[0], &["t3.micro"], &SUBNETS[..1]));
    account.proxy.faults(|faults| faults.always.insert(RUN, Fault::Error(403, "UnauthorizedOperation")));
    reeve.apply(&web("size = 1", 1));
    reeve.until_it_says("web", "launches back off");
    reeve.until_it_says("web", "UnauthorizedOperation");

    reeve.run(&["scale", "other", "0"]);
    reeve.until_steady("other");
    assert_eq!(account.living(), []);
    account.proxy.faults(|faults| faults.always.clear());
    reeve.until_steady("web");
    assert_eq!(account.living().len(), 1);
}

#[test]
fn termination_protection_is_reported_and_never_lifted() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    reeve.converge(&web("size = 1", 1));
    let id = reeve.only("web", "backend_id");
    let protect = |value| {
        MOTO.call("ModifyInstanceAttribute", &[("InstanceId", &id), ("DisableApiTermination.Value", value)])
    };
    protect("true");
    reeve.run(&["scale", "web", "0"]);
    reeve.until_it_says("web", "OperationNotPermitted");
    reeve_support::wait_until("another try", || account.proxy.calls(TERMINATE).len() >= 2);
    assert_eq!(account.living().len(), 1);
    protect("false");
    reeve.until_steady("web");
    assert_eq!(account.living(), []);
}

#[test]
fn a_successor_that_ec2_refuses_backs_off_and_the_expired_instance_stays() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    reeve.converge(&web("size = 1", 1));
    let before = account.living_ids();
    account.proxy.faults(|faults| faults.always.insert(RUN, Fault::Error(403, "UnauthorizedOperation")));
    reeve.apply(&(web("size = 1", 1) + "[policies.max-lifetime]\nmax_age = '1s'"));
    reeve.until_it_says("web", "launches back off for 4s");
    reeve.until_it_says("web", "UnauthorizedOperation");
    assert_eq!(account.living_ids(), before);
}
