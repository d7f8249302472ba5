//! Instances from launch to termination, and in and out of Reeve's care.

use reeve_support::moto::{Moto, Proxy};
use reeve_support::wait_until;

use super::{Account, DESCRIBE, IMAGES, MOTO, RUN, SUBNETS, TERMINATE, group, web};

#[test]
fn a_group_is_created_scaled_rolled_rotated_and_destroyed_beside_strangers() {
    let Some(account) = Account::open() else { return };
    let other_store = [
        ("reeve.cluster", &*account.cluster),
        ("reeve.store", "other"),
        ("reeve.group", "web"),
        ("reeve.machine", "web-other"),
        ("reeve.revision", "0"),
    ];
    let strangers =
        [&[("Name", "web")][..], &other_store].map(|tags| MOTO.instance(&MOTO.create_instance(tags)));
    let ours = || {
        let mut ids = account.living_ids();
        ids.remove(&strangers[1].id);
        ids
    };
    let reeve = account.host();

    reeve.converge(&web("size = 2", 1));
    assert_eq!(ours().len(), 2);
    assert_eq!(ours(), reeve.each("web", "backend_id"));
    for size in [4, 3] {
        reeve.run(&["scale", "web", &size.to_string()]);
        reeve.until_steady("web");
        assert_eq!(ours().len(), size);
    }

    let within_budget = || {
        let living = ours();
        assert!((3..=4).contains(&living.len()), "{living:?}");
        living
    };
    let first = ours();
    let release = web("size = 3", 2) + "spot = true\ntags = { team = '{{reeve.group}}' }\n";
    reeve.apply(&release);
    wait_until("the rollout", || within_budget().is_disjoint(&first));
    reeve.until_steady("web");
    let second = ours();
    for id in &second {
        let shown = MOTO.instance(id);
        assert_eq!((&shown.image, &*shown.tags["team"]), (&IMAGES[2], "web"));
    }
    assert_eq!(account.proxy.calls(RUN).pop().unwrap()["InstanceMarketOptions.MarketType"], "spot");

    reeve.apply(&(release + "[policies.max-lifetime]\nmax_age = '5s'"));
    wait_until("the rotation", || within_budget().is_disjoint(&second));

    reeve.destroy("web");
    assert!(ours().is_empty());
    assert_eq!(strangers.each_ref().map(|stranger| MOTO.instance(&stranger.id)), strangers);
    assert!(account.proxy.calls("CreateTags").is_empty());
}

#[test]
fn one_listing_serves_all_groups_and_finds_a_lost_instance() {
    let Some(account) = Account::open() else { return };
    let reeve = account.host();
    for name in ["a", "b", "c"] {
        reeve.converge(&group(name, "size = 1", &IMAGES[0], &["t3.micro"], &SUBNETS[..1]));
    }
    let (before, lost) = (account.proxy.calls(DESCRIBE).len(), reeve.only("b", "backend_id"));
    MOTO.terminate(&lost);
    wait_until("a replacement", || account.launched().len() == 4);
    let calls = account.proxy.calls(DESCRIBE).split_off(before);
    let (listings, reads): (Vec<_>, Vec<_>) =
        calls.iter().partition(|call| call.contains_key("Filter.1.Name"));
    assert!(listings.iter().all(|call| call["Filter.1.Value.1"] == account.cluster), "{listings:?}");
    assert!(reads.iter().all(|call| call["InstanceId.1"] == lost), "{reads:?}");
}

#[test]
fn a_stopped_instance_keeps_its_place_and_its_age() {
    let Some(account) = Account::open() else { return };
    let mut reeve = account.host();
    reeve.converge(&web("size = 1", 1));
    let (id, launched_at) = (reeve.only("web", "backend_id"), reeve.group("web").machines[0].launched_at);
    MOTO.call("StopInstances", &[("InstanceId.1", &id)]);
    reeve.until_it_says("web", "it is stopped");
    MOTO.call("StartInstances", &[("InstanceId.1", &id)]);
    reeve.restart();
    reeve.until_steady("web");
    assert_eq!(account.launched().len(), 1);
    assert_eq!(reeve.group("web").machines[0].launched_at, launched_at);
}

#[test]
fn instances_are_observed_untouched_then_marked_and_released_running() {
    let Some(account) = Account::open() else { return };
    let name = format!("{}-old", account.cluster);
    let old = [&[("Name", &*name)][..], &[]].map(|tags| MOTO.instance(&MOTO.create_instance(tags)));
    let mut reeve = account.host();
    let observed = "size = 2\nmode = 'observe'";

    reeve.apply(&web(observed, 1));
    assert!(reeve.refuses(&["machine", "adopt", "web", "i-00000000"]).contains("i-00000000"));
    reeve.run(&["machine", "adopt", "web", &name, &old[1].id]);
    reeve.until_steady("web");
    reeve.apply(&web(observed, 2));
    reeve.restart();
    reeve.until_it_says("web", "would replace");
    reeve.until("web", "to see both", |group| group.ready == 2);
    for action in [RUN, TERMINATE, "CreateTags", "DeleteTags"] {
        assert_eq!(account.proxy.calls(action), [], "{action}");
    }

    reeve.converge(&web("size = 2", 1));
    wait_until("their marks", || account.living().len() == 2);
    assert_eq!(account.living_ids(), old.each_ref().map(|it| it.id.clone()).into());

    reeve.run(&["machine", "release", &old[0].id]);
    reeve.until_steady("web");
    reeve.destroy("web");
    assert_eq!(MOTO.instance(&old[0].id), old[0]);
    assert_eq!(MOTO.instance(&old[1].id).state, "terminated");
}

#[test]
fn an_instance_with_a_machines_tags_is_reported_and_left_alone() {
    let Some(account) = Account::open() else { return };
    let mut reeve = account.host();
    reeve.converge(&web("size = 1", 1));
    let tags = account.living().remove(0).tags;
    let tags: Vec<_> = tags.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    let copy = MOTO.instance(&MOTO.create_instance(&tags));
    reeve.until_it_says("web", &copy.id);

    reeve.converge(&web("size = 1", 2));
    reeve.restart();
    reeve.until_it_says("web", &copy.id);
    reeve.destroy("web");
    assert_eq!(account.living(), [copy]);
}

#[test]
fn a_leader_in_another_region_launches_nothing() {
    let Some(account) = Account::open() else { return };
    let mut reeve = account.host();
    reeve.converge(&web("size = 1", 1));
    let before = account.living();
    // A proxy sends every call to one region, so the other is a moto of its own.
    let other_region = Proxy::start(&Moto::start());
    let mut environment = account.environment();
    environment.extend([("AWS_REGION", "eu-west-1".into()), ("AWS_ENDPOINT_URL", other_region.url().into())]);
    let follower = reeve.start_follower(&environment);

    reeve.host().terminate();
    follower.client().wait_group("web", "to name the region", |group| {
        group.waiting_on.iter().chain(&group.warnings).any(|line| line.contains("eu-west-1"))
    });
    reeve.restart();
    reeve.until_steady("web");
    assert_eq!((account.proxy.calls(RUN).len(), account.living()), (1, before));
    assert_eq!(other_region.calls(RUN), []);
}
