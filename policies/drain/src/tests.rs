use reeve_sdk::testing::{self, Builder, NOW, disruption, duration};
use reeve_sdk::{Progress as Verdict, Stance, Task, Value, json};

use super::*;

fn idle() -> Node {
    let monitor = Task { id: "t0".into(), service: "monitor".into(), global: true, ..Task::default() };
    let node = Node { hostname: "worker-1".into(), availability: Availability::Pause, ..Node::default() };
    Node { tasks: vec![monitor], idle_since: Some(NOW), ..node }
}

fn busy() -> Node {
    let mut node = Node { idle_since: None, ..idle() };
    node.tasks.push(Task { id: "t1".into(), service: "render".into(), ..Task::default() });
    node
}

fn with_job() -> Node {
    let mut node = busy();
    let attributes = [("job".into(), "true".into())].into_iter().collect();
    node.tasks.push(Task { id: "t2".into(), service: "export".into(), attributes, ..Task::default() });
    node
}

fn cordoned(node: Node) -> Builder<Disruption> {
    disruption(Reason::Expired).node(node).state(&Progress { cordoned_at: Some(NOW) })
}

fn handle(disruption: Builder<Disruption>, settings: Value, results: &[EffectResult]) -> Step {
    Drain::handle(&disruption.build(), &testing::settings(settings), results)
}

fn requests(step: &Step) -> Vec<Request> {
    step.effects().iter().map(|effect| effect.request.clone()).collect()
}

fn error(kind: &str) -> [EffectResult; 1] {
    [EffectResult::Error { kind: kind.into(), message: "timed out".into() }]
}

#[test]
fn it_acts_only_on_swarm_nodes() {
    let stance =
        |it: Builder<Disruption>| Drain::assess(&it.build(), &Settings::default(), Checkpoint::Start).verdict;
    assert_eq!(stance(disruption(Reason::Update)), Stance::Abstain);
    assert_eq!(stance(disruption(Reason::Update).node(idle())), Stance::TakePart);
}

#[test]
fn by_default_it_cordons_and_drains_at_once() {
    let node = || disruption(Reason::Update).node(busy());
    assert_eq!(requests(&handle(node(), json!({}), &[])), [Request::Cordon]);
    assert_eq!(requests(&handle(node(), json!({}), &[EffectResult::Cordon])), [Request::Drain]);
    assert_eq!(handle(node(), json!({}), &[EffectResult::Drain]), Step::done());
}

#[test]
fn it_waits_for_work_but_not_for_global_services() {
    let settings = || json!({"max_wait": "6h"});
    let node = |node| disruption(Reason::Update).node(node);
    let first = handle(node(busy()), settings(), &[EffectResult::Cordon]);
    let waiting = Step::wait(POLL, "waiting up to 6h for work to end on node worker-1 (task t1 of render)");
    assert_eq!(handle(node(busy()).after(&first).later("5h"), settings(), &[]), waiting);
    assert_eq!(requests(&handle(node(idle()).after(&first), settings(), &[])), [Request::Drain]);
    assert_eq!(requests(&handle(node(busy()).after(&first).later("6h"), settings(), &[])), [Request::Drain]);
}

#[test]
fn a_node_that_is_not_known_to_be_idle_is_neither_drained_nor_blamed() {
    let unknown = cordoned(Node { idle_since: None, ..idle() });
    assert_eq!(handle(unknown, json!({"on_timeout": "block"}), &[]).verdict, Verdict::Pending(vec![]));
}

#[test]
fn an_open_node_is_not_trusted_to_be_idle() {
    let open = || cordoned(Node { availability: Availability::Active, ..idle() });
    assert_eq!(requests(&handle(open(), json!({"max_wait": "1h"}), &[EffectResult::Cordon])), []);
    assert_eq!(requests(&handle(open(), json!({"max_wait": "1h"}), &[])), [Request::Cordon]);
}

#[test]
fn block_halts_naming_node_and_task_and_a_retry_waits_again() {
    let settings = || json!({"max_wait": "1h", "on_timeout": "block"});
    let halted = handle(cordoned(busy()).later("1h"), settings(), &[]);
    assert_eq!(halted.verdict, Verdict::Failed);
    assert!(halted.message.contains("node worker-1 (task t1 of render)"), "{}", halted.message);
    let retried = handle(cordoned(busy()).later("2h").after(&halted), settings(), &[EffectResult::Cordon]);
    assert_eq!(retried.verdict, Verdict::Pending(vec![]));
}

#[test]
fn a_drain_that_never_ends_meets_the_timeout() {
    let stuck = || cordoned(Node { availability: Availability::Drain, ..busy() });
    assert_eq!(handle(stuck(), json!({}), &error("drain")).verdict, Verdict::Done);
    assert_eq!(handle(stuck(), json!({"on_timeout": "block"}), &error("drain")).verdict, Verdict::Failed);
}

#[test]
fn an_order_that_swarm_did_not_take_is_tried_again() {
    for kind in ["cordon", "drain"] {
        let step = handle(cordoned(busy()), json!({}), &error(kind));
        assert_eq!((step.verdict, step.wake_after), (Verdict::Pending(vec![]), Some(RETRY)));
    }
}

#[test]
fn a_broken_machine_is_not_waited_on_for_long() {
    let settings = testing::settings(json!({"max_wait": "6h", "on_timeout": "block"}));
    let mut repair = cordoned(busy()).at(NOW + REPAIR_LIMIT).build();
    repair.reason = Reason::Unhealthy;
    assert_eq!(requests(&Drain::handle(&repair, &settings, &[])), [], "it has recovered");
    repair.machine.ready = false;
    let drain = Effect { request: Request::Drain, timeout: Some(REPAIR_LIMIT) };
    assert_eq!(Drain::handle(&repair, &settings, &[]).effects(), [drain]);
    assert_eq!(Drain::handle(&repair, &settings, &error("drain")).verdict, Verdict::Done);
}

#[test]
fn a_clock_set_back_does_not_lengthen_the_wait() {
    let back = || cordoned(busy()).at(NOW - duration("2d"));
    let first = handle(back(), json!({"max_wait": "1h"}), &[]);
    let later = handle(back().after(&first).later("1h"), json!({"max_wait": "1h"}), &[]);
    assert_eq!(requests(&later), [Request::Drain]);
}

#[test]
fn by_default_a_job_is_waited_for_without_limit_even_on_a_broken_machine() {
    let words =
        "waiting for a job to end on node worker-1 (task t2 of export and 1 more); only max_wait limits this";
    for reason in [Reason::Update, Reason::Expired, Reason::Unhealthy] {
        let step = |node, results: &[EffectResult]| {
            let mut disruption = cordoned(node).later("400d").build();
            (disruption.reason, disruption.machine.ready) = (reason.clone(), false);
            Drain::handle(&disruption, &Settings::default(), results)
        };
        assert_eq!(step(with_job(), &[]), Step::wait(POLL, words));
        assert_eq!(step(with_job(), &error("cordon")).verdict, Verdict::Pending(vec![]));
        assert_eq!(requests(&step(busy(), &[])), [Request::Drain]);
    }
}

#[test]
fn a_node_that_was_reopened_during_a_job_is_closed_before_it_is_drained() {
    let open = cordoned(Node { availability: Availability::Active, ..busy() });
    assert_eq!(requests(&handle(open, json!({}), &[])), [Request::Cordon]);
}

#[test]
fn a_job_is_stopped_only_when_all_of_a_written_wait_has_passed() {
    let repair = |settings, after| {
        let mut repair = cordoned(with_job()).later(after).build();
        (repair.reason, repair.machine.ready) = (Reason::Unhealthy, false);
        Drain::handle(&repair, &testing::settings(settings), &[])
    };
    assert_eq!(requests(&repair(json!({"max_wait": "6h"}), "5h")), []);
    for max_wait in ["6h", "0s"] {
        let step = repair(json!({"max_wait": max_wait}), "6h");
        assert_eq!(requests(&step), [Request::Drain]);
        assert!(step.message.contains("stops a job: max_wait"), "{}", step.message);
    }
    assert_eq!(repair(json!({"max_wait": "6h", "on_timeout": "block"}), "6h").verdict, Verdict::Failed);
}
