//! Which type an instance gets, and which subnet.

use std::collections::BTreeSet;

use super::{Account, IMAGES, MOTO, RUN, SUBNETS, group};

fn subnets_in_use(account: &Account) -> BTreeSet<String> {
    account.living().into_iter().map(|instance| instance.subnet).collect()
}

#[test]
fn instances_are_spread_over_subnets_and_stay_so_through_a_rollout() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    for image in &IMAGES[..2] {
        reeve.converge(&group("web", "size = 3", image, &["t3.micro"], &SUBNETS[..3]));
        assert_eq!(subnets_in_use(&account), SUBNETS[..3].iter().cloned().collect());
    }
}

#[test]
fn scaling_in_keeps_instances_spread() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    reeve.converge(&group("web", "size = 4", &IMAGES[0], &["t3.micro"], &SUBNETS[..2]));
    // This leaves the two oldest in one subnet.
    let lost: Vec<_> = account.living().into_iter().filter(|it| it.subnet == SUBNETS[1]).collect();
    lost.iter().for_each(|instance| MOTO.terminate(&instance.id));
    reeve_support::wait_until("replacements", || account.launched().len() == 6);
    reeve.until_steady("web");

    reeve.run(&["scale", "web", "2"]);
    reeve.until_steady("web");
    assert_eq!(subnets_in_use(&account).len(), 2);
}

#[test]
fn other_subnets_and_then_other_types_are_tried_when_there_is_no_capacity() {
    let Some(account) = Account::open() else { return };
    let full = [("m5.large", "*"), ("c5.large", &SUBNETS[0])];
    account.proxy.faults(|faults| faults.no_capacity = full.map(|it| (it.0.into(), it.1.into())).into());
    let reeve = account.host();
    reeve.converge(&group(
        "web",
        "size = 1",
        &IMAGES[0],
        &["m5.large", "c5.large", "t3.micro"],
        &SUBNETS[..2],
    ));

    let [only] = &account.launched()[..] else { panic!("{:?}", account.launched()) };
    assert_eq!((&*only.instance_type, &only.subnet), ("c5.large", &SUBNETS[1]));
    let tokens: BTreeSet<_> =
        account.proxy.calls(RUN).iter().map(|call| call["ClientToken"].clone()).collect();
    assert_eq!(tokens.len(), account.proxy.calls(RUN).len());
}

#[test]
fn a_group_without_capacity_backs_off_with_the_reason_while_others_go_on() {
    let Some(account) = Account::open() else { return };
    account.proxy.faults(|faults| faults.no_capacity = vec![("m5.large".into(), "*".into())]);
    let reeve = account.host();
    reeve.apply(&group("scarce", "size = 1", &IMAGES[0], &["m5.large"], &SUBNETS[..1]));
    reeve.until_it_says("scarce", "InsufficientInstanceCapacity");
    reeve.converge(&group("web", "size = 1", &IMAGES[0], &["t3.micro"], &SUBNETS[..1]));
    // The waits are 10 s, 20 s and 40 s, and the test would have timed out after them.
    let tries = account.proxy.calls(RUN).iter().filter(|call| call["InstanceType"] == "m5.large").count();
    assert!(tries <= 4, "{tries}");

    account.proxy.faults(|faults| faults.no_capacity.clear());
    reeve.until_steady("scarce");
    assert_eq!(account.launched().len(), 2);
}
