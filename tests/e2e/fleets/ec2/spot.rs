//! Spot: falling back and returning, interruptions, and scheduled retirements.

use reeve_support::{wait_for, wait_until};

use super::{Account, web};

fn on_demand(account: &Account) -> usize {
    account.living().iter().filter(|instance| !instance.is_spot).count()
}

#[test]
fn without_spot_capacity_the_group_fills_on_demand_and_later_returns_within_its_budget() {
    let Some(account) = Account::open() else { return };
    account.proxy.faults(|faults| faults.no_spot = true);
    let reeve = account.host();
    reeve.apply(
        &(web("size = 3\nhealth.exec = ['true']", 0)
            + "spot = true\n[spot]\nfallback = true\non_demand_base = 1"),
    );
    reeve.until("web", "to be whole", |group| group.ready == 3);
    assert_eq!(on_demand(&account), 3);

    account.proxy.faults(|faults| faults.no_spot = false);
    wait_until("the return to Spot", || {
        assert!((3..=4).contains(&account.living().len()));
        on_demand(&account) == 1
    });
    reeve.until_steady("web");
    assert_eq!((account.living().len(), account.launched().len()), (3, 5));
}

#[test]
fn interrupted_instances_get_successors_and_handlers_and_one_that_shuts_down_is_replaced() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    let hook = "module = 'builtin:run-command'\nallow.exec = ['touch']\nsettings.command = ['touch', 'ran-{{reeve.machine}}']";
    reeve.stage().write("policies.d/hook.toml", hook);
    wait_until("the handler", || {
        reeve.status().policies.iter().any(|it| it.info.name.as_str() == "hook" && it.is_loaded())
    });
    reeve.converge(&(web("size = 4", 0) + "spot = true"));
    reeve.run(&["rollout", "pause", "web"]);
    let first = account.living();
    account.proxy.faults(|faults| {
        let codes = ["instance-terminated-no-capacity", "marked-for-termination", "fulfilled"];
        faults.spot_codes = first.iter().map(|it| it.id.clone()).zip(codes).collect();
        faults.states.insert(first[3].id.clone(), ("shutting-down", "Server.SpotInstanceTermination"));
    });
    wait_until("three to be replaced", || account.living().len() == 4 && account.launched().len() == 7);
    assert!(account.living().contains(&first[2]));
    let has_run =
        first.iter().map(|it| reeve.stage().path(format!("ran-{}", it.tags["reeve.machine"])).exists());
    assert_eq!(Vec::from_iter(has_run), [true, true, false, false]);
}

#[test]
fn an_instance_that_is_to_be_retired_is_replaced_and_one_whose_event_is_over_is_not() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    reeve.converge(&web("size = 3\nhealth.exec = ['true']", 0));
    let first = account.living();
    let events = [
        ("instance-retirement", "Degraded"),
        ("instance-stop", "[Completed] Degraded"),
        ("system-reboot", "Patch"),
    ];
    let events =
        events.map(|(code, description)| [code, description, "2099-01-01T00:00:00Z"].map(String::from));
    account.proxy.faults(|faults| faults.events = first.iter().map(|it| it.id.clone()).zip(events).collect());
    let after =
        wait_for("the replacement", || Some(account.living()).filter(|living| !living.contains(&first[0])));
    reeve.until_steady("web");
    assert!(
        after.len() == 3
            && after.contains(&first[1])
            && after.contains(&first[2])
            && account.launched().len() == 4
    );
}
