use super::*;

/// The decision an hour after the machines were first seen.
fn an_hour_on(group: Builder<FleetParts>, settings: Value) -> Scaling {
    scale(group.clone().after(&decide(group, settings.clone())).later("1h"), settings)
}

#[test]
fn an_idle_node_is_parked_when_its_time_comes() {
    let idle = || group(vec![]).machine(open("a", vec![]));
    let early = decide(idle().later("10s"), json!({}));
    assert_eq!((early.amended().unwrap().park.len(), early.wake_after), (0, Some(duration("20s"))));
    assert_eq!(scale(idle().later("30s"), json!({})).park, ["a"]);
}

#[test]
fn termination_counts_from_parking_and_not_from_idleness() {
    let idle = || group(vec![]).machine(parked("a")).later("1h");
    let first = decide(idle(), json!({}));
    assert_eq!((first.amended().unwrap().target, first.wake_after), (1, Some(duration("10m"))));
    assert_eq!(decide(idle().after(&first).later("9m"), json!({})).state, None);
    let due = scale(idle().after(&first).later("10m"), json!({}));
    assert_eq!((due.terminate, due.target), (vec!["a".to_owned()], 0));
}

#[test]
fn some_machines_are_never_parked_or_terminated() {
    let unknown = || Node { idle_since: None, ..node(vec![]) };
    let restarting_without_reservations = || Node { idle_since: Some(NOW), ..node(vec![task("t", 0)]) };
    let drained_by_the_operator = || Node {
        availability: Availability::Drain,
        labels: labels([("reeve.ready", "false")]),
        ..node(vec![])
    };
    for state in [State::Ready, State::Parked] {
        let idle = || open("a", vec![]).state(state.clone());
        let closed = |machine| {
            let scaling = an_hour_on(group(vec![]).machine(machine), json!({}));
            scaling.park.len() + scaling.terminate.len()
        };
        assert_eq!(closed(idle()), 1);
        for (number, machine) in [
            idle().protected(),
            idle().leader(),
            idle().disrupted(Reason::Update),
            idle().node(unknown()),
            idle().node(restarting_without_reservations()),
            idle().node(drained_by_the_operator()),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(closed(machine), 0, "{state} machine {number}");
        }
    }
}

#[test]
fn a_node_that_was_just_given_a_task_stays() {
    let machines = || [open("a", vec![]), parked("b")];
    let seen = decide(group(vec![]).machines(machines()), json!({}));
    let scaling = scale(group(tasks(2, 2)).machines(machines()).after(&seen).later("1h"), json!({}));
    assert_eq!((scaling.park, scaling.terminate, scaling.activate), (vec![], vec![], vec!["b".to_owned()]));
}

#[test]
fn a_stale_swarm_changes_nothing() {
    let machines = || [open("a", vec![]), parked("b")];
    let seen = decide(group(vec![]).machines(machines()), json!({}));
    let stale = group(vec![]).swarm(Swarm { pending: tasks(9, 1), ..Swarm::default() }).machines(machines());
    let answer = decide(stale.clone().after(&seen).later("1h"), json!({"spare": 5}));
    let mut scaling = answer.amended().unwrap().clone();
    scaling.parking = None;
    assert_eq!((scaling, answer.state), (testing::scaling(&stale.build()).with_floor(2), None));
}

#[test]
fn spare_and_min_are_kept() {
    let three = || group(vec![]).machines(["a", "b", "c"].map(parked));
    assert_eq!(an_hour_on(three(), json!({"spare": 2})).terminate, ["a"]);
    assert_eq!(an_hour_on(three().bounds(1, 9), json!({})).terminate, ["a", "b"]);
    assert_eq!(an_hour_on(three().bounds(0, 4), json!({"spare": 9})).launch, ["default"]);
}

#[test]
fn a_spare_is_replaced_when_it_is_used_but_not_while_it_is_briefly_unready() {
    assert_eq!(scale(group(tasks(1, 1)).machine(parked("a")), json!({"spare": 1})).target, 2);
    assert_eq!(
        scale(group(vec![]).machine(parked("a").state(State::Unready)), json!({"spare": 1})).target,
        1
    );
}

#[test]
fn the_successor_of_a_draining_machine_is_kept_for_its_work() {
    let machines = [open("old", vec![task("long", 1)]).disrupted(Reason::Expired), parked("new")];
    assert_eq!(an_hour_on(group(vec![]).machines(machines).target(1), json!({})).terminate, NONE);
}

#[test]
fn the_target_covers_the_machines_that_have_work_up_to_the_max() {
    let busy = || group(vec![]).machines(["a", "b", "c"].map(|id| open(id, vec![task(id, 1)]))).target(1);
    assert_eq!(scale(busy(), json!({})).target, 3);
    assert_eq!(scale(busy().bounds(0, 2), json!({})).target, 2);
}

#[test]
fn at_the_max_a_useless_spare_makes_way() {
    let group = group(tasks(1, 4)).machine_type(kind("small", 2, GIB)).machine_type(kind("large", 8, GIB));
    let group = group.bounds(0, 1).machine(parked("a").machine_type("small"));
    assert_eq!(an_hour_on(group, json!({"spare": 1})).terminate, ["a"]);
}

#[test]
fn the_state_of_a_huge_group_stays_within_the_limit_of_the_host() {
    let stuck = (0..500).map(|n| Task { service: format!("s{n}"), ..task(&format!("t{n}"), 0) });
    let mut group = group(stuck.collect()).bounds(0, 5000);
    for number in 0..40 {
        let name = format!("type-{number}");
        let node = Node { engine_labels: labels([("notes", &"x".repeat(300))]), ..node(vec![]) };
        let machines = (0..50).map(|n| {
            let state = if n % 2 == 0 { State::Ready } else { State::Parked };
            machine(&format!("{name}-{n}")).machine_type(&name).node(node.clone()).state(state)
        });
        group = group.machine_type(kind(&name, 2, GIB)).machines(machines);
    }
    let state = decide(group.later("1h"), json!({})).state.unwrap().to_string();
    assert!(state.len() < 15 * 1024, "{} bytes", state.len());
}
