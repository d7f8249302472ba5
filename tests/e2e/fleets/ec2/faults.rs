//! Whatever EC2 does to calls and replies, no instance is leaked or doubled.

use std::time::Duration;

use reeve_support::moto::Fault;
use reeve_support::wait_until;

use super::{Account, DESCRIBE, RUN, SUBNETS, TERMINATE, web};

#[test]
fn all_faults_together_leak_and_double_nothing() {
    let Some(account) = Account::open() else { return };
    let trouble = || {
        account.proxy.faults(|faults| {
            let internal = Fault::Error(500, "InternalError");
            faults.queue(RUN, [Fault::LoseReply, Fault::Throttle, internal, Fault::LoseReply, Fault::Pass]);
            faults.queue(RUN, [Fault::LoseReply]);
            faults.queue(TERMINATE, [Fault::LoseReply, Fault::Throttle, Fault::Throttle, Fault::Throttle]);
            faults.queue(DESCRIBE, [Fault::Pass, Fault::Throttle, Fault::Pass, Fault::LoseReply].repeat(5));
            faults.empty_pages = true;
            faults.visibility = vec![false, true, false];
            faults.no_capacity = vec![("*".into(), SUBNETS[0].clone())];
        })
    };
    let reeve = account.host();
    for release in [1, 2] {
        trouble();
        reeve.converge(&web("size = 3", release));
        assert_eq!(account.living_ids(), reeve.each("web", "backend_id"));
        assert_eq!((account.living().len(), account.launched().len()), (3, 3 * release));
    }
    trouble();
    reeve.destroy("web");
    assert_eq!((account.living().len(), account.launched().len()), (0, 6));
}

#[test]
fn five_deaths_between_a_launch_and_its_record_leave_one_instance() {
    let Some(account) = Account::open() else { return };
    account.proxy.faults(|faults| {
        faults.always.insert(RUN, Fault::SlowReply(Duration::from_secs(600)));
        faults.hide_new = true;
    });
    let mut reeve = account.host();
    reeve.apply(&web("size = 1", 1));
    for calls in 1..=5 {
        wait_until("the launch", || account.proxy.calls(RUN).len() >= calls);
        reeve.restart();
    }
    account.proxy.faults(|faults| *faults = Default::default());
    reeve.until_steady("web");
    assert_eq!(account.launched().len(), 1);
    assert_eq!(account.living_ids(), reeve.each("web", "backend_id"));
}

#[test]
fn an_instance_that_ec2_does_not_show_gets_no_twin_and_is_still_terminated() {
    let Some(account) = Account::open() else { return };
    account.proxy.faults(|faults| faults.hide_new = true);
    let mut reeve = account.host();
    reeve.apply(&web("size = 1", 1));
    reeve.until_it_says("web", "too new to be seen");
    reeve.restart();
    reeve.until_it_says("web", "too new to be seen");

    reeve.run(&["scale", "web", "0"]);
    wait_until("two terminations to miss it", || account.proxy.calls(TERMINATE).len() >= 2);
    account.proxy.faults(|faults| faults.hidden.clear());
    reeve.until_steady("web");
    assert_eq!((account.living().len(), account.launched().len()), (0, 1));
}

#[test]
fn a_launch_whose_replies_are_all_lost_is_found_by_its_marks() {
    let Some(account) = Account::open() else { return };
    account.proxy.faults(|faults| faults.always.insert(RUN, Fault::LoseReply));
    let reeve = account.host();
    reeve.converge(&web("size = 2", 1));
    assert_eq!(account.launched().len(), 2);
}

#[test]
fn a_group_that_is_destroyed_while_its_launch_is_unconfirmed_leaves_nothing() {
    let Some(account) = Account::open() else { return };
    account.proxy.faults(|faults| {
        faults.queue(RUN, [Fault::LoseReply]);
        faults.always.insert(RUN, Fault::Throttle);
        faults.hide_new = true;
    });
    let reeve = account.host();
    reeve.apply(&web("size = 1", 1));
    reeve.until_it_says("web", "RequestLimitExceeded");
    std::thread::scope(|scope| {
        scope.spawn(|| reeve.destroy("web"));
        reeve.until_it_says("web", "it is being terminated");
        account.proxy.faults(|faults| *faults = Default::default());
    });
    assert_eq!((account.living().len(), account.launched().len()), (0, 1));
}

#[test]
fn a_new_leader_that_cannot_list_launches_and_terminates_nothing() {
    let Some(account) = Account::open() else { return };
    let mut reeve = account.host();
    reeve.converge(&web("size = 2", 1));
    account.proxy.faults(|faults| faults.always.insert(DESCRIBE, Fault::Throttle));
    reeve.restart();
    reeve.until_it_says("web", "RequestLimitExceeded");
    account.proxy.faults(|faults| faults.always.clear());
    reeve.until_steady("web");
    assert_eq!((account.proxy.calls(RUN).len(), account.proxy.calls(TERMINATE).len()), (2, 0));
}
