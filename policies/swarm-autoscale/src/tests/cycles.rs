use super::model::{Model, USABLE_MEMORY};
use super::*;

#[test]
fn a_node_is_launched_parked_woken_and_at_last_terminated() {
    let mut model = Model::new(json!({}));
    for id in ["first", "second"] {
        model.pending.push(task(id, 1));
        model.run("1m");
        assert_eq!(model.pending, []);
        model.end_tasks(|_| true);
        model.run("1m");
    }
    model.run("10m");
    assert_eq!(model.actions, ["launch", "activate", "park", "activate", "park", "terminate"]);
}

#[test]
fn an_unknown_capacity_is_learned_from_one_machine_before_the_rest_are_launched() {
    let mut model = Model::new(json!({}));
    model.pending = tasks(7, 1);
    model.run("10s");
    assert_eq!((model.size(), model.unplaceable.len()), (1, 0));
    model.run("1m");
    assert_eq!((model.count("launch"), model.pending.len()), (4, 0));
}

#[test]
fn tasks_that_exceed_the_usable_memory_cost_one_launch() {
    let mut model = Model::new(json!({"cpus": 2, "memory": "4GiB"}));
    let reservations = resources(0, USABLE_MEMORY + (100 << 20));
    model.pending =
        tasks(5, 0).into_iter().map(|task| Task { reservations: reservations.clone(), ..task }).collect();
    model.run("30m");
    assert_eq!(model.actions, ["launch", "terminate"]);
    assert_eq!(model.unplaceable, ["it reserves 3.90GiB of memory, and a machine offers 3.80GiB"; 5]);
}

#[test]
fn a_task_that_cannot_be_judged_costs_one_launch() {
    let mut model = Model::new(json!({"cpus": 2}));
    model.obstinate = true;
    model.pending = vec![Task { message: "no suitable node".into(), ..constrained("node.ip==192.0.2.1") }];
    model.run("30m");
    assert_eq!(model.actions, ["launch", "activate", "park", "terminate"]);
    assert_eq!(model.unplaceable, ["another machine is not known to help; Swarm says: no suitable node"]);
}

#[test]
fn a_task_that_swarm_refuses_for_a_hidden_cause_costs_one_launch() {
    for busy in [false, true] {
        let mut model = Model::new(json!({"cpus": 2}));
        model.pending.extend(busy.then(|| task("running", 1)));
        model.run("1m");
        model.actions.clear();
        model.obstinate = true;
        model.pending = tasks(1, 1);
        model.run("30m");
        assert_eq!(model.actions, ["launch", "activate", "park", "terminate"], "busy: {busy}");
        assert_eq!((model.size(), model.unplaceable.len()), (usize::from(busy), 1));
    }
}

#[test]
fn under_steady_load_no_launch_follows_a_removal() {
    for spare in [0, 1] {
        let mut model = Model::new(json!({"cpus": 2, "spare": spare, "terminate_after": "2m"}));
        // A burst leaves too many machines. Then, for an hour, a task of a minute comes every 15 s.
        model.pending = tasks(14, 1).into_iter().map(|task| Task { created_at: NOW, ..task }).collect();
        for number in 0..240 {
            model.pending.push(Task { created_at: model.now, ..task(&format!("steady-{number}"), 1) });
            model.run("15s");
            let now = model.now;
            model.end_tasks(|task| now.since(task.created_at) >= duration("1m"));
        }
        let removal = model.actions.iter().position(|action| *action == "terminate").unwrap();
        assert!(!model.actions[removal..].contains(&"launch"), "{:?}", model.actions);
        assert_eq!((model.size(), model.pending.len()), (2 + spare, 0));
    }
}
