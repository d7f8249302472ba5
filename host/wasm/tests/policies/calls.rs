//! What a call can see, what it may use, and what it may answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use reeve_model::Labels;
use reeve_model::effect::{Effect, Exec, Request};
use reeve_model::policy::FailureKind::{InvalidAnswer, InvalidSettings, Limit, Timeout, Trap};
use reeve_model::policy::*;
use reeve_model::status::MachineState;
use reeve_model::time::Timestamp;
use serde_json::{Value, json};

use crate::{NOW, ask, expire, guest, machine, sandbox};

fn handle(settings: Value) -> Call {
    ask(settings, Question::Handle { disruption: Arc::default(), results: Vec::new() })
}

fn builtin(name: &str) -> Arc<dyn Policy> {
    sandbox().builtins().into_iter().find(|policy| policy.info().name.as_str() == name).unwrap()
}

#[test]
fn each_fault_fails_its_own_call_with_a_reason() {
    let policy = guest("");
    for (fault, kind, reason) in [
        ("loop", Timeout, "still running after 1s"),
        ("sleep", Timeout, "tried to sleep"),
        ("hoard", Limit, "256 MiB of memory"),
        ("flood", Limit, "64 KiB to its log"),
        ("huge", Limit, "more than 16 MiB"),
        ("trap", Trap, "the gauge is broken"),
        ("recurse", Trap, ""),
        ("exit", Trap, "exited with code 1"),
    ] {
        for call in [expire, handle].map(|call| call(json!({"fault": fault}))) {
            let called = policy.call(&call);
            let failure = called.result.unwrap_err();
            assert!(failure.kind == kind && failure.message.contains(reason), "{fault}: {failure}");
            assert!(called.log.len() <= 64 * 1024);
        }
        assert_eq!(policy.call(&expire(json!({}))).result.unwrap().answer, Answer::Expire(Verdict::Keep));
    }
}

#[test]
fn a_trap_has_the_guests_stack_and_a_log_without_control_characters() {
    let called = guest("").call(&expire(json!({"fault": "trap"})));
    let failure = called.result.unwrap_err();
    assert!(failure.stack.iter().any(|frame| frame.contains("misbehave::give_up")), "{:#?}", failure.stack);
    assert!(
        !failure.message.contains("RUST_BACKTRACE") && !failure.message.contains("about to"),
        "{failure}"
    );
    assert!(called.log.starts_with("about to [31mfail\n"), "{}", called.log);
}

#[test]
fn a_guest_cannot_overflow_the_stack_of_its_caller() {
    let (policy, call) = (guest(""), expire(json!({"fault": "recurse"})));
    let small = thread::Builder::new().stack_size(256 * 1024).spawn(move || policy.call(&call));
    assert_eq!(small.unwrap().join().unwrap().result.unwrap_err().kind, Trap);
}

/// On an async runtime, because that is where blocking WASI functions would panic.
#[tokio::test]
async fn a_guest_sees_a_still_clock_seeded_randomness_and_nothing_else() {
    let policy = guest("");
    let probe = |seed| {
        policy.call(&Call { seed, ..expire(json!({"fault": "probe"})) }).result.unwrap().state.unwrap()
    };
    let seen = probe(1);
    let expected = json!({
        "now": NOW.0, "elapsed": 0, "random": probe(1)["random"], "nan": 0x7FC0_0000,
        "variables": 0, "arguments": 0, "input": 0, "files": false, "tcp": false, "udp": false, "names": false,
    });
    assert_eq!(seen, expected);
    assert_ne!(seen["random"], probe(2)["random"]);
}

#[test]
fn a_malformed_answer_is_refused() {
    let policy = guest("");
    let deep = format!("{}{}", "[".repeat(100), "]".repeat(100));
    for (call, kind, reason) in [
        (expire(json!({"overdue": [2]})), InvalidAnswer, "position 2, but the fleet has 2 machines"),
        (expire(json!({"state": "{"})), InvalidAnswer, "its state is not JSON"),
        (expire(json!({"state": "1".repeat(20_000)})), Limit, "the limit is 16384"),
        (expire(json!({"state": deep})), Limit, "100 levels"),
        (expire(json!({"rotate": ["x".repeat(600)]})), Limit, "600 bytes"),
        (handle(json!({"effects": [["reboot", "{}"]]})), InvalidAnswer, "`reboot`"),
        (handle(json!({"effects": [["exec", "{\"comand\": []}"]]})), InvalidAnswer, "did you mean `command`"),
        (handle(json!({"effects": vec![["drain", "{}"]; 17]})), Limit, "17 effects"),
        (expire(json!({"falt": "loop"})), InvalidSettings, "falt"),
    ] {
        let failure = policy.call(&call).result.unwrap_err();
        assert!(failure.kind == kind && failure.message.contains(reason), "{failure}");
    }
}

#[test]
fn a_sound_answer_is_passed_on_with_its_ids_as_given() {
    let policy = guest("");
    let message = format!("two\nlines\u{7}\u{202E} {}", "é".repeat(5000));
    let settings = json!({"rotate": ["db-z"], "overdue": [1, 1], "state": "null", "message": message});
    let reply = policy.call(&expire(settings)).result.unwrap();
    let expiry = Expiry { overdue: vec!["web-b".into()], rotate: vec!["db-z".into()] };
    assert_eq!((reply.answer, reply.state), (Answer::Expire(Verdict::Amend(expiry)), Some(Value::Null)));
    assert!(reply.message.starts_with("two lines é") && reply.message.len() <= MAX_POLICY_MESSAGE);

    let call = handle(json!({"effects": [["exec", "{\"command\": [\"backup\"]}"], ["cordon", "{}"]]}));
    let requests =
        [Request::Exec(Exec { command: vec!["backup".into()], ..Exec::default() }), Request::Cordon {}];
    let effects = requests.map(|request| Effect { request, timeout: None });
    assert_eq!(policy.call(&call).result.unwrap().answer, Answer::Handle(Progress::Pending(effects.into())));
}

#[test]
fn the_shared_tables_give_each_machine_its_own_facts() {
    let labels =
        |tier: &str| Arc::new(Labels::from([("os".into(), "linux".into()), ("tier".into(), tier.into())]));
    let (shared, own) = (labels("cpu"), labels("gpu"));
    let node = Some(Box::new(NodeSnapshot { hostname: "n".into(), ..NodeSnapshot::default() }));
    let machines = vec![
        MachineSnapshot { revision: "r1".into(), labels: shared.clone(), outdated: true, ..machine("a") },
        MachineSnapshot {
            state: MachineState::Parked,
            member: Some("r1".into()),
            labels: own,
            node,
            ..machine("bb")
        },
        MachineSnapshot { reason: Some(Reason::Expired), unhealthy: true, leader: true, ..machine("c") },
        MachineSnapshot { machine_type: Some("big".into()), labels: shared, protected: true, ..machine("d") },
    ];
    let hosts =
        vec![HostSnapshot { machine: Some("c".into()), ..HostSnapshot::default() }, HostSnapshot::default()];
    let question = Question::Expire {
        fleet: Arc::new(Fleet { machines, hosts, ..Fleet::default() }),
        proposal: Expiry { overdue: vec!["d".into(), "a".into()], rotate: Vec::new() },
    };
    let seen = guest("").call(&ask(json!({"fault": "echo"}), question)).result.unwrap().state.unwrap();
    let (cpu, gpu) = (["os=linux", "tier=cpu"], ["os=linux", "tier=gpu"]);
    let machines = json!([
        {"id": "a", "words": ["ready", "r1", "", "", ""], "traits": 1, "labels": cpu, "node": null},
        {"id": "bb", "words": ["parked", "", "r1", "", ""], "traits": 0, "labels": gpu, "node": "n"},
        {"id": "c", "words": ["ready", "", "", "", "expired"], "traits": 20, "labels": [], "node": null},
        {"id": "d", "words": ["ready", "", "", "big", ""], "traits": 2, "labels": cpu, "node": null},
    ]);
    assert_eq!(seen, json!({"machines": machines, "pairs": 3, "hosts": [2, null], "overdue": [3, 0]}));
}

#[test]
fn built_in_policies_order_and_scale_through_the_same_sandbox() {
    let due = |id, leader| MachineSnapshot {
        leader,
        reason: Some(Reason::Update),
        launched_at: Timestamp(1),
        ..machine(id)
    };
    let fleet = Arc::new(Fleet { machines: vec![due("a", true), due("b", false)], ..Fleet::default() });
    let proposal = Ordering { queue: vec!["a".into(), "b".into()], ..Ordering::default() };
    let call = ask(json!({"mode": "never"}), Question::Order { fleet: fleet.clone(), proposal });
    let ordering = Ordering { queue: vec!["b".into()], own_machine: OwnMachine::Exempt, successor: None };
    assert_eq!(
        builtin("self-update").call(&call).result.unwrap().answer,
        Answer::Order(Verdict::Amend(ordering))
    );

    let proposal = Scaling { target: 2, ..Scaling::default() };
    let call = Call {
        group: GroupSummary { target: 2, max: Some(9), machines: 2, ready: 2, ..GroupSummary::default() },
        signals: vec![Signal { name: "load".into(), value: Some(200.0), ..Signal::default() }],
        ..ask(
            json!({"signal": "load", "target": 50, "measure": "total"}),
            Question::Scale { fleet, proposal },
        )
    };
    let answer = builtin("target-tracking").call(&call).result.unwrap().answer;
    assert!(matches!(answer, Answer::Scale(Verdict::Amend(Scaling { target: 3.., .. }))), "{answer:?}");
}

#[test]
fn more_calls_than_the_pool_holds_wait_their_turn_and_a_looping_policy_holds_up_no_other() {
    const CALLS: usize = 64;
    let (looping, honest) = (guest("timeout = \"50ms\""), builtin("max-lifetime"));
    let (honest_call, failed) = (expire(json!({"max_age": "1h"})), AtomicUsize::new(0));
    honest.call(&honest_call).result.unwrap();
    thread::scope(|scope| {
        for _ in 0..CALLS {
            scope.spawn(|| {
                assert_eq!(looping.call(&expire(json!({"fault": "loop"}))).result.unwrap_err().kind, Timeout);
                failed.fetch_add(1, SeqCst);
            });
        }
        let calls: Vec<_> = (0..CALLS).map(|_| scope.spawn(|| honest.call(&honest_call).result)).collect();
        calls.into_iter().for_each(|call| drop(call.join().unwrap().unwrap()));
        assert!(failed.load(SeqCst) < CALLS / 2, "the honest calls waited for the others");
    });
}
