use super::*;

#[test]
fn tasks_go_to_open_then_parked_then_starting_machines_and_launch_only_for_the_rest() {
    let machines =
        [machine("starting").state(State::Starting), parked("parked"), open("open", vec![task("old", 1)])];
    for (count, activate, launches) in [(1, 0, 0), (2, 1, 0), (5, 1, 0), (6, 1, 1), (8, 1, 2)] {
        let scaling = scale(group(tasks(count, 1)).machines(machines.clone()), json!({}));
        assert_eq!((scaling.activate.len(), scaling.launch.len()), (activate, launches), "{count} tasks");
        assert_eq!((scaling.target as usize, scaling.claimed.len()), (3 + launches, count));
    }
}

#[test]
fn machines_that_the_target_already_calls_for_are_not_launched_twice() {
    assert_eq!(scale(group(tasks(4, 1)).target(2), json!({"cpus": 2})).target, 2);
}

#[test]
fn it_picks_the_cheapest_type_that_fits_or_else_the_tightest() {
    let types = [kind("large", 8, 16 * GIB), kind("small", 1, GIB), kind("medium", 4, 8 * GIB)];
    let launch = |types: &[MachineType], settings| {
        scale(types.iter().cloned().fold(group(tasks(1, 2)), Builder::machine_type), settings).launch
    };
    assert_eq!(launch(&types, json!({})), ["medium"]);
    assert_eq!(launch(&types, json!({"prices": {"small": 1, "medium": 3, "large": 2}})), ["large"]);
    let [large, _, medium] = types;
    assert_eq!(launch(&[MachineType { backing_off: true, ..medium }, large], json!({})), ["large"]);
}

#[test]
fn tasks_that_get_no_room_are_left_to_other_groups() {
    let at_max = decide(group(tasks(3, 2)).bounds(0, 1), json!({"cpus": 2}));
    assert!(at_max.message.contains("at its max: 2"), "{}", at_max.message);
    let at_max = at_max.amended().unwrap();
    assert_eq!((at_max.target, at_max.claimed.len(), at_max.unplaceable.len()), (1, 1, 0));
    let failing = MachineType { backing_off: true, ..kind("small", 2, GIB) };
    let failing = scale(group(tasks(1, 1)).machine_type(failing), json!({}));
    assert_eq!((failing.target, failing.claimed.len(), failing.unplaceable.len()), (0, 0, 0));
}

#[test]
fn tasks_wait_for_a_trial_only_if_more_machines_could_follow() {
    let spread = || tasks(3, 1).into_iter().map(|task| Task { max_per_node: Some(1), ..task }).collect();
    for (max, claimed) in [(1, 1), (3, 3)] {
        let scaling = scale(group(spread()).bounds(0, max), json!({}));
        assert_eq!((scaling.target, scaling.claimed.len()), (1, claimed));
    }
}

#[test]
fn a_task_that_can_never_fit_is_reported_without_a_launch() {
    let monitor = Task {
        global: true,
        host_ports: vec!["9100/tcp".into()],
        reservations: resources(0, GIB),
        ..Task::default()
    };
    let plain = || task("t0", 0);
    let gpu = Resources { generic: [("gpu".into(), 1)].into(), ..Resources::default() };
    let arm = Platform { os: "linux".into(), architecture: "arm64".into() };
    for (task, reason) in [
        (task("t0", 3), "3 CPUs, and a machine offers 2"),
        (
            Task { reservations: resources(0, 7 * GIB / 2), ..plain() },
            "3.50GiB of memory, and a machine offers 3GiB",
        ),
        (Task { reservations: gpu, ..plain() }, "1 gpu, and a machine offers 0"),
        (Task { platforms: vec![arm], ..plain() }, "platform"),
        (Task { host_ports: vec!["9100/tcp".into()], ..plain() }, "9100/tcp"),
        (constrained("node.labels.tier==gpu"), "node.labels.tier==gpu"),
        (constrained("node.role==manager"), "node.role==manager"),
        (constrained("node.hostname==db-1"), "node.hostname==db-1"),
        (constrained("engine.labels.zone==b"), "engine.labels.zone==b"),
    ] {
        // What a node showed is still known once the group is empty.
        let learned = decide(group(vec![]).machine(open("a", vec![monitor.clone()])), json!({}));
        let scaling = scale(group(vec![task]).after(&learned), json!({}));
        assert_eq!((scaling.target, scaling.claimed.len()), (0, 0), "{reason}");
        assert!(scaling.unplaceable[0].reason.contains(reason), "{:?}", scaling.unplaceable);
    }
}

#[test]
fn a_new_revision_is_not_judged_by_the_old_one() {
    let learned = decide(group(vec![]).machine(open("a", vec![])), json!({}));
    assert_eq!(scale(group(tasks(1, 3)).after(&learned).revision("bigger"), json!({})).target, 1);
}

#[test]
fn what_was_learned_lapses_after_an_hour_or_when_the_global_services_change() {
    let monitor = Task { global: true, ..task("monitor", 1) };
    let learned = decide(group(vec![]).machine(open("a", vec![monitor])), json!({}));
    let empty = decide(group(tasks(1, 2)).after(&learned), json!({}));
    assert_eq!((empty.amended().unwrap().target, empty.wake_after), (0, Some(duration("1h"))));
    assert_eq!(scale(group(tasks(1, 2)).after(&empty).later("1h"), json!({})).target, 1);
    let attributes = labels([("global_services", "others")]);
    let changed =
        group(vec![]).swarm(Swarm { fresh: true, pending: tasks(1, 2), attributes, ..Swarm::default() });
    assert_eq!(scale(changed.after(&empty), json!({})).target, 1);
}

#[test]
fn a_gpu_of_any_name_gets_a_type_that_has_one() {
    let offering =
        |name: &str, count| Resources { generic: [(name.into(), count)].into(), ..resources(4, GIB) };
    let launch = |name: &str, settings| {
        let wants =
            |task| Task { reservations: Resources { nano_cpus: 0, memory: 0, ..offering(name, 1) }, ..task };
        let gpu = MachineType { capacity: Some(offering("gpu", 1)), ..kind("g4dn.xlarge", 4, GIB) };
        let group = group(tasks(2, 0).into_iter().map(wants).collect());
        scale(group.machine_type(kind("m5.large", 2, GIB)).machine_type(gpu), settings).launch
    };
    assert_eq!(launch("NVIDIA-GPU", json!({"generic": {"NVIDIA-GPU": 1}})), ["g4dn.xlarge"; 2]);
    assert_eq!(launch("NVIDIA-GPU", json!({})), ["g4dn.xlarge"], "one shows the name");
    assert_eq!(launch("gpu", json!({"generic": {"gpu": 8}})), ["g4dn.xlarge"; 2]);
    assert_eq!(launch("licence", json!({"generic": {"licence": 2}})), ["m5.large"]);
}

#[test]
fn near_the_max_it_picks_types_that_run_every_task() {
    let big =
        |task| Task { reservations: Resources { nano_cpus: 1_500_000_000, ..Resources::default() }, ..task };
    let group = |count| {
        let group = group(tasks(count, 0).into_iter().map(big).collect()).bounds(0, 3);
        group.machine_type(kind("m5.large", 2, 8 * GIB)).machine_type(kind("m5.4xlarge", 16, 64 * GIB))
    };
    assert_eq!(scale(group(3), json!({})).launch, ["m5.large"; 3]);
    let eight = scale(group(8), json!({}));
    assert_eq!((eight.launch, eight.claimed.len()), (vec!["m5.4xlarge".to_owned()], 8));
    let small = ["a", "b", "c"].map(|id| parked(id).machine_type("m5.large"));
    let crowded = scale(group(8).machines(small), json!({"spare": 1}));
    assert_eq!((crowded.target, crowded.terminate, crowded.activate.len()), (2, vec!["a".to_owned()], 2));
}

#[test]
fn an_amd64_image_runs_on_an_x86_64_node() {
    let platforms = vec![Platform { os: "linux".into(), architecture: "amd64".into() }];
    let group = group(vec![Task { platforms, ..task("t0", 1) }]).machine(parked("a"));
    assert_eq!(scale(group, json!({})).activate, ["a"]);
}

#[test]
fn host_ports_and_replica_limits_spread_tasks() {
    let port: fn(Task) -> Task = |task| Task { host_ports: vec!["80/tcp".into()], ..task };
    let limit: fn(Task) -> Task = |task| Task { max_per_node: Some(2), ..task };
    for (shape, launches) in [(port, 4), (limit, 2)] {
        let group = group(tasks(4, 0).into_iter().map(shape).collect());
        assert_eq!(
            scale(group.machine(open("a", vec![shape(task("old", 0))])), json!({})).launch.len(),
            launches
        );
    }
}

#[test]
fn only_selected_services_count() {
    let selected = Task { labels: labels([("pool", "batch")]), service: "batch".into(), ..task("yes", 1) };
    let scaling =
        scale(group(vec![task("no", 9), selected]), json!({"cpus": 2, "services": {"pool": "batch"}}));
    assert_eq!((scaling.claimed, scaling.unplaceable), (vec!["yes".to_owned()], vec![]));
}

#[test]
fn scale_out_goes_on_during_a_drain_that_never_ends() {
    let draining = open("a", vec![task("long", 1)]).disrupted(Reason::Update);
    assert_eq!(scale(group(tasks(1, 1)).machine(draining), json!({"cpus": 2})).target, 2);
}

#[test]
fn a_node_that_the_host_is_parking_counts_but_one_that_the_operator_closed_does_not() {
    for (state, label, launches) in
        [(State::Parked, "true", 0), (State::Parked, "false", 1), (State::Ready, "true", 1)]
    {
        let labels = labels([("reeve.ready", label)]);
        let paused = machine("a").state(state).node(Node {
            availability: Availability::Pause,
            labels,
            ..node(vec![])
        });
        let scaling = scale(group(tasks(1, 1)).machine(paused), json!({}));
        assert_eq!((scaling.launch.len(), scaling.activate.len()), (launches, 1 - launches));
    }
}

#[test]
fn a_launch_that_was_refused_does_not_use_up_the_trial() {
    let unknown = || group(vec![constrained("node.ip==192.0.2.1")]);
    let refused = decide(unknown(), json!({}));
    assert_eq!(scale(unknown().after(&refused), json!({})).launch, ["default"]);
}

#[test]
fn a_long_queue_that_moves_still_gets_machines() {
    let group = |pending| group(pending).machine(open("a", vec![task("old", 1)]));
    let first = decide(group(tasks(6, 1)).bounds(0, 1), json!({}));
    assert_eq!(scale(group(tasks(5, 1)).after(&first).later("5m"), json!({})).launch.len(), 2);
}
