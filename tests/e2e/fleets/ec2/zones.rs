//! Zones that are down or full, rate limits, permissions and proxies.

use std::time::{Duration, Instant};

use reeve_support::moto::Fault;
use reeve_support::{Recorder, assert_says, wait_until};

use super::{Account, MOTO, RUN, SUBNETS, TERMINATE, web};
use crate::operator::Reeve;

#[test]
fn while_a_zone_is_down_a_new_leader_launches_and_repairs_in_the_others() {
    let Some(account) = Account::open() else { return };
    let mut reeve = account.host();
    reeve.converge(&web("size = 2", 0));
    account.proxy.faults(|faults| faults.zone_down = Some(SUBNETS[1].clone()));
    reeve.restart();
    reeve.run(&["scale", "web", "4"]);
    reeve.until("web", "to see those that can be read", |group| group.ready == 3 && group.total == 4);

    let lost = account.living().into_iter().find(|it| it.subnet == SUBNETS[0]).unwrap();
    MOTO.terminate(&lost.id);
    wait_until("a replacement", || account.living().len() == 4);
    account.proxy.faults(|faults| faults.zone_down = None);
    reeve.until_steady("web");
    assert_eq!(account.launched().len(), 5);
}

#[test]
fn an_instance_that_has_ended_and_lost_its_tags_is_gone_although_terminate_is_denied() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    reeve.converge(&web("size = 1", 0));
    account
        .proxy
        .faults(|faults| faults.always.insert(TERMINATE, Fault::Error(403, "UnauthorizedOperation")));
    let ended = reeve.only("web", "backend_id");
    MOTO.call("DeleteTags", &[("ResourceId.1", &ended), ("Tag.1.Key", "reeve.cluster")]);
    MOTO.terminate(&ended);
    wait_until("a replacement", || account.living().len() == 1);
    reeve.until_steady("web");

    reeve.run(&["destroy", "web", "--yes", "--no-wait"]);
    reeve.until_it_says("web", "ec2:TerminateInstances");
    MOTO.terminate(&account.living()[0].id);
    wait_until("the group to go", || reeve.status().groups.is_empty());
}

#[test]
fn a_subnet_whose_launches_are_accepted_and_then_end_is_avoided() {
    let Some(account) = Account::open() else { return };
    account.proxy.faults(|faults| faults.overbooked.insert(SUBNETS[0].clone()));
    let reeve = account.host();
    reeve.converge(&web("size = 2", 0));
    assert!(account.living().iter().all(|it| it.subnet == SUBNETS[1]));
    assert_eq!(account.launched().len(), 3);
}

#[test]
fn thirty_launches_take_at_most_one_and_a_half_times_what_the_bucket_allows() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    reeve.converge(&web("size = 0", 0));
    account.proxy.faults(|faults| faults.launch_bucket = Some((5.0, 2.0)));
    let began = Instant::now();
    reeve.run(&["scale", "web", "30"]);
    reeve.until("web", "to have launched all", |group| {
        group.machines.iter().flat_map(|it| &it.backend_id).count() == 30
    });
    let (took, throttled) = (began.elapsed(), account.proxy.calls(RUN).len() - 30);
    println!("30 launches in {took:.1?}, with {throttled} throttled calls");
    assert!(took <= Duration::from_secs_f64(1.5 * 25.0 / 2.0) && throttled <= 15, "{took:?}, {throttled}");
    assert_eq!(account.launched().len(), 30);
}

#[test]
fn calls_go_through_the_proxy_that_the_environment_names() {
    let Some(account) = Account::open() else { return };
    let (proxy, mut environment) = (Recorder::start("127.0.0.1:0", "502 Bad Gateway"), account.environment());
    let endpoint = account.proxy.url().replace("http://", "https://");
    environment.extend([("AWS_ENDPOINT_URL", endpoint.clone()), ("HTTPS_PROXY", proxy.url())]);
    environment.extend(["NO_PROXY", "no_proxy"].map(|name| (name, String::new())));
    Reeve::start(&environment).apply(&web("size = 1", 0));
    assert_says(&proxy.received(), &[&format!("CONNECT {}", endpoint.trim_start_matches("https://"))]);
}

#[test]
fn backend_test_names_the_permission_that_is_missing() {
    let Some(account) = Account::open() else { return };
    let stage = reeve_support::host::Stage::new(&*crate::operator::BINARY);
    stage.write("web.toml", web("size = 3", 0));
    let client = account
        .environment()
        .into_iter()
        .fold(stage.client(), |client, (name, value)| client.env(name, value));
    let test = || client.run(&["backend", "test", "web.toml"]);
    assert!(!test().success().contains("warning"));
    assert_eq!((account.launched().len(), account.living().len()), (1, 0));

    for (action, left) in [(RUN, 0), (TERMINATE, 1)] {
        account
            .proxy
            .faults(|faults| faults.always = [(action, Fault::Error(403, "UnauthorizedOperation"))].into());
        let output = test();
        output.failure(1, "failed the test");
        assert_says(&output.stdout, &["FAILED", &format!("ec2:{action}")]);
        assert_eq!(account.living().iter().filter(|it| output.stdout.contains(&it.id)).count(), left);
    }
}
