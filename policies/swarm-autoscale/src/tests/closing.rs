use super::*;

fn job(cpus: u64, age: &str) -> Task {
    Task { attributes: labels([("job", "true")]), created_at: NOW - duration(age), ..task("job", cpus) }
}

/// A node of ten CPUs, with these of its flags set.
fn busy(id: &str, task: Task, flags: &[&str]) -> MachineBuilder {
    let is_closed = flags.contains(&"closed");
    machine(id).state(if is_closed { State::Parked } else { State::Ready }).node(Node {
        capacity: resources(10, GIB),
        availability: if is_closed { Availability::Pause } else { Availability::Active },
        attributes: flags.iter().map(|flag| ((*flag).into(), "true".into())).collect(),
        ..node(vec![task])
    })
}

fn closing() -> Value {
    json!({"consolidate": "close"})
}

/// What is closed once `close_after` has passed.
fn closed(group: Builder<FleetParts>, settings: Value) -> Vec<String> {
    let first = decide(group.clone(), settings.clone());
    assert_eq!(first.amended().unwrap().close, NONE);
    scale(group.after(&first).later("30s"), settings).close
}

#[test]
fn the_thinnest_node_is_closed_after_a_while_one_at_a_time_and_never_the_last() {
    let using = |shares: &[u64]| {
        group(vec![]).machines(shares.iter().map(|cpus| busy(&cpus.to_string(), job(*cpus, "1m"), &[])))
    };
    assert_eq!(closed(using(&[2, 9, 1]), closing()), ["1"]);
    assert_eq!(closed(using(&[5, 9]), closing()), NONE);
    assert_eq!(closed(using(&[1]), closing()), NONE);
    assert_eq!(closed(using(&[2, 1]), json!({})), NONE);
    assert_eq!(closed(using(&[2, 1]).bounds(2, 9), closing()), NONE);
    assert_eq!(closed(using(&[2, 1]).machine(machine("new").state(State::Starting)), closing()), NONE);
}

#[test]
fn young_jobs_make_way_for_a_node_that_stays_anyway_but_replicas_do_not() {
    let beside_old =
        |task| group(vec![]).machines([busy("old", job(1, "2d"), &[]), busy("young", task, &[])]);
    assert_eq!(closed(beside_old(job(8, "1m")), closing()), ["young"]);
    assert_eq!(closed(beside_old(task("replica", 8)), closing()), ["old"]);
}

#[test]
fn a_closed_node_is_reopened_before_a_parked_one_or_a_launch() {
    let machines =
        [parked("parked"), busy("young", job(1, "1m"), &["closed"]), busy("old", job(1, "2d"), &["closed"])];
    let scaling = scale(group(vec![job(2, "0s")]).machines(machines), closing());
    assert_eq!((scaling.activate, scaling.target), (vec!["old".to_owned()], 3));
}

#[test]
fn a_closed_node_opens_when_consolidation_is_turned_off() {
    let group = || group(vec![]).machine(busy("a", job(1, "1m"), &["closed"]));
    assert_eq!([closing(), json!({})].map(|settings| scale(group(), settings).activate.len()), [0, 1]);
}

#[test]
fn the_time_for_which_a_node_was_closed_counts_towards_its_termination() {
    let was_closed = decide(group(vec![]).machine(busy("a", job(1, "1m"), &["closed"])), closing());
    assert_eq!(
        scale(group(vec![]).machine(parked("a")).after(&was_closed).later("10m"), closing()).terminate,
        ["a"]
    );
}

#[test]
fn a_due_node_is_closed_as_soon_as_new_work_has_somewhere_to_go() {
    for (task, max, others, count) in [
        (job(1, "1m"), 9, 0, 1),
        (job(1, "1m"), 1, 0, 0),
        (task("web", 1), 9, 0, 0),
        (task("web", 1), 2, 1, 1),
    ] {
        let group = group(vec![]).bounds(0, max).machine(busy("old", task, &["due"]));
        assert_eq!(scale(group.machines((0..others).map(|_| parked("new"))), json!({})).close.len(), count);
    }
}

#[test]
fn a_due_node_gets_a_job_only_as_a_last_resort() {
    let due = || busy("old", job(1, "1h"), &["closed", "due"]).outdated();
    for (task, max, reopened) in [(job(1, "0s"), 9, 0), (job(1, "0s"), 1, 1), (task("web", 1), 9, 1)] {
        let scaling = scale(group(vec![task]).bounds(0, max).machine(due()), json!({"cpus": 10}));
        assert_eq!((scaling.activate.len(), scaling.launch.len()), (reopened, 1 - reopened));
    }
}
