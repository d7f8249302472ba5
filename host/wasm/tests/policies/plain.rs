//! Plain policies, and components that take the same JSON. Real compilers are in the `languages` suite.

use std::sync::Arc;
use std::time::Duration;

use reeve_model::effect::{Effect, Request};
use reeve_model::policy::FailureKind::{InvalidAnswer, InvalidSettings, Limit, Timeout};
use reeve_model::policy::*;
use serde_json::{Value, json};

use crate::{ask, expire, machine, sandbox};

const ALL_KINDS: &str = r#"{"kinds": ["update", "self-update", "lifetime", "autoscale"]}"#;

/// A module that prints the first text for `describe`, and the second for any other question.
fn printing(described: &str, answer: &str) -> Vec<u8> {
    let bytes = |text: &str| text.bytes().map(|byte| format!("\\{byte:02x}")).collect::<String>();
    let module = format!(
        r#"(module
            (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
            (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1)
            (data (i32.const 1024) "{}") (data (i32.const 2048) "{}")
            (func $io (param $at i32) (param $length i32)
                (i32.store (i32.const 0) (local.get $at)) (i32.store (i32.const 4) (local.get $length)))
            (func (export "_start")
                (call $io (i32.const 100) (i32.const 100))
                (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
                ;; The first letter of the call, in {{"version":1,"call":"…
                (if (i32.eq (i32.load8_u (i32.const 121)) (i32.const 100))
                    (then (call $io (i32.const 1024) (i32.const {})))
                    (else (call $io (i32.const 2048) (i32.const {}))))
                (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#,
        bytes(described),
        bytes(answer),
        described.len(),
        answer.len()
    );
    wat::parse_str(module).unwrap()
}

fn answering(answer: impl ToString) -> Arc<dyn Policy> {
    sandbox().load("plain", &printing(ALL_KINDS, &answer.to_string()), None).unwrap()
}

fn scale(settings: Value) -> Call {
    let proposal =
        Scaling { target: 3, park: vec!["a".into()], parking: Some(Parking::Drain), ..Scaling::default() };
    ask(
        settings,
        Question::Scale {
            fleet: Arc::new(Fleet { machines: vec![machine("a")], ..Fleet::default() }),
            proposal,
        },
    )
}

fn handle() -> Call {
    ask(json!({}), Question::Handle { disruption: Arc::default(), results: Vec::new() })
}

#[test]
fn only_the_kinds_of_a_manifest_are_required() {
    let info = |described: &str| sandbox().load("a", &printing(described, ""), None).unwrap().info().clone();
    let least = info(r#"{"kinds": ["lifetime"]}"#);
    assert_eq!(
        (least.priority, least.serial, least.scope, least.on_failure),
        (0, false, Scope::All, OnFailure::Block)
    );
    assert_eq!((least.kinds, least.timeout), (vec![Kind::Lifetime], Duration::from_secs(1)));

    let most = info(
        r#"{"kinds": ["autoscale", "update", "update"], "priority": -4, "serial": true, "timeout": 9e9, "scope": "named",
            "on_failure": "ignore", "version": "2\n1", "description": "d", "grants": ["exec"], "signals": ["load"]}"#,
    );
    assert_eq!(
        (most.priority, most.serial, most.scope, most.on_failure),
        (-4, true, Scope::Named, OnFailure::Ignore)
    );
    assert_eq!((most.kinds, most.timeout), (vec![Kind::Update, Kind::Autoscale], Duration::from_secs(30)));
    assert_eq!(
        (most.version.as_str(), most.needs, most.signals),
        ("2 1", vec!["exec".into()], vec!["load".into()])
    );
}

#[test]
fn a_module_that_is_no_plain_policy_is_refused_with_the_fix() {
    let module = |text: &str| wat::parse_str(format!("(module {text})")).unwrap();
    let command = r#"(memory (export "memory") 1) (func (export "_start"))"#;
    let whole = printing(ALL_KINDS, "");
    for (bytes, cause, fix) in [
        (module(r#"(func (export "_start"))"#), "no `memory`", "link it"),
        (
            module(&format!(r#"(import "gojs" "debug" (func)) {command}"#)),
            "imports gojs.debug",
            "GOOS=wasip1",
        ),
        (module(command), "gave no answer", "standard output"),
        (
            module(r#"(memory (export "memory") 1) (func (export "_start") (loop (br 0)))"#),
            "still running",
            "fix",
        ),
        (printing(r#"{"kinds": []}"#, ""), "names no kind", "`kinds`"),
        (printing(r#"{"kinds": ["placement"]}"#, ""), "placement", "lifetime"),
        (printing(r#"{"kinds": ["update"], "priorty": 1}"#, ""), "priorty", "priority"),
        (whole[..whole.len() - 9].to_vec(), "truncated", "copy it again"),
    ] {
        let error = sandbox().load("backup", &bytes, None).err().expect(cause).to_string();
        assert!(
            error.starts_with("backup.wasm: ") && error.contains(cause) && error.contains(fix),
            "{error}"
        );
    }
}

#[test]
fn an_amendment_keeps_what_it_leaves_out_and_null_empties() {
    let amended = |answer: Value| match answering(answer).call(&scale(json!({}))).result.unwrap().answer {
        Answer::Scale(Verdict::Amend(scaling)) => {
            (scaling.target, scaling.park.len(), scaling.parking.is_some())
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(amended(json!({"answer": "amend"})), (3, 1, true));
    assert_eq!(amended(json!({"answer": "amend", "target": 0})), (0, 1, true));
    assert_eq!(
        amended(json!({"answer": "amend", "target": null, "park": null, "parking": null})),
        (3, 0, false)
    );
    assert_eq!(amended(json!({"answer": "amend", "park": ["a", "b", "a"]})), (3, 2, true));
}

#[test]
fn an_answer_is_read_as_programs_write_it() {
    let zeroes =
        r#"{"answer": "keep", "target": 0, "park": null, "launch": [], "message": "", "wake_after": 0}"#;
    for text in [zeroes, "\u{FEFF}\r\n{\r\n\"answer\": \"keep\", \"target\": 3}\r\n\n"] {
        let reply = answering(text).call(&scale(json!({}))).result.unwrap();
        assert_eq!((reply.answer, reply.state, reply.wake_after), (Answer::Scale(Verdict::Keep), None, None));
    }
    let effects = json!([{"drain": {}, "timeout": 1500.0}, {"cordon": {}, "exec": null}]);
    let answer = json!({"answer": "pending", "effects": effects, "state": null, "wake_after": 30000});
    let reply = answering(answer).call(&handle()).result.unwrap();
    let drain = Effect { request: Request::Drain {}, timeout: Some(Duration::from_millis(1500)) };
    let effects = vec![drain, Effect { request: Request::Cordon {}, timeout: None }];
    assert_eq!(reply.answer, Answer::Handle(Progress::Pending(effects)));
    assert_eq!((reply.state, reply.wake_after), (Some(Value::Null), Some(Duration::from_secs(30))));
}

#[test]
fn a_malformed_answer_is_refused() {
    let (expire, scale, handle) = (expire(json!({})), scale(json!({})), handle());
    let large = json!({"answer": "keep", "state": "x".repeat(20_000)}).to_string();
    let many = json!({"answer": "pending", "effects": vec![json!({"drain": {}}); 17]}).to_string();
    for (call, text, kind, reason) in [
        (&expire, r#"{"answer": "amend", "rotat": []}"#, InvalidAnswer, "unknown field `rotat`"),
        (&expire, r#"{"answer": "amend", "target": 1}"#, InvalidAnswer, "unknown field `target`"),
        (&expire, r#"{"answer": "done"}"#, InvalidAnswer, "`keep`, `amend`, `pending`"),
        (&expire, "{}", InvalidAnswer, "missing field `answer`"),
        (&expire, r#"{"answer": "keep", "answer": "amend"}"#, InvalidAnswer, "duplicate field"),
        (
            &expire,
            r#"{"answer": "keep", "rotate": ["web-a"]}"#,
            InvalidAnswer,
            "only with the answer `amend`",
        ),
        (
            &expire,
            r#"{"answer": "keep", "wake_after": "5s"}"#,
            InvalidAnswer,
            "wake_after: \"5s\" is not a number",
        ),
        (&expire, "deciding\n{\"answer\": \"keep\"}", InvalidAnswer, "all else to standard error"),
        (&expire, r#"{"answer": "keep"} {"answer": "amend"}"#, InvalidAnswer, "more follows"),
        (&expire, r#"{"answer": "ke"#, InvalidAnswer, "EOF"),
        (&expire, &large, Limit, "the limit is 16384"),
        (&scale, r#"{"answer": "amend", "target": -1}"#, InvalidAnswer, "target"),
        (
            &handle,
            r#"{"answer": "done", "effects": [{"drain": {}}]}"#,
            InvalidAnswer,
            "only with the answer `pending`",
        ),
        (
            &handle,
            r#"{"answer": "pending", "effects": [{"drain": {}, "cordon": {}}]}"#,
            InvalidAnswer,
            "one key",
        ),
        (
            &handle,
            r#"{"answer": "pending", "effects": [{"exec": {"comand": []}}]}"#,
            InvalidAnswer,
            "`command`",
        ),
        (&handle, &many, Limit, "17 effects"),
    ] {
        let failure = answering(text).call(call).result.unwrap_err();
        assert!(failure.kind == kind && failure.message.contains(reason), "{text:.80}: {failure}");
    }
}

#[test]
fn a_refusal_of_the_settings_is_shown_at_the_line_of_its_key() {
    let refusing = printing(ALL_KINDS, r#"{"error": "it must be even", "key": "size"}"#);
    let error = sandbox().load("a", &refusing, Some(b"[settings]\nother = 1\nsize = 3")).err().unwrap();
    assert!(error.to_string().starts_with("a.toml:3:1: settings: size: it must be even"), "{error}");
    assert_eq!(
        answering(r#"{"error": "no"}"#).validate(&Default::default()).unwrap_err().kind,
        InvalidSettings
    );
    assert_eq!(answering(r#"{"error": "", "key": ""}"#).validate(&Default::default()), Ok(()));
}

#[test]
fn a_component_may_take_one_kind_through_its_types_and_another_as_json() {
    let policy = sandbox().load_file(&reeve_support::guest("two-ways")).unwrap();
    assert_eq!(
        (policy.info().priority, &policy.info().kinds[..]),
        (7, &[Kind::Lifetime, Kind::Autoscale][..])
    );
    assert_eq!(policy.call(&expire(json!({}))).result.unwrap().message, "typed");

    let target = |sleep: u32| policy.call(&scale(json!({"sleep": sleep}))).result.map(|it| json!(it.answer));
    assert_eq!(target(0).unwrap()["scale"]["amend"]["target"], 3);
    assert_eq!(target(900).unwrap()["scale"]["amend"]["target"], 903, "a short sleep moves the clock");
    assert_eq!(target(1001).unwrap_err().kind, Timeout);
}

#[test]
fn a_component_may_take_nothing_but_json() {
    let component = r#"(component
        (core module $m
            (memory (export "memory") 1)
            (data (i32.const 0) "\10\00\00\00\15\00\00\00\40\00\00\00\11\00\00\00{\"kinds\":[\"update\"]} ")
            (data (i32.const 64) "{\"answer\":\"done\"}")
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
            (func (export "call") (param $question i32) (param i32) (result i32)
                (select (i32.const 0) (i32.const 8) (i32.eq (i32.load8_u offset=21 (local.get $question)) (i32.const 100)))))
        (core instance $i (instantiate $m))
        (func $call (param "question" string) (result string)
            (canon lift (core func $i "call") (memory (core memory $i "memory")) (realloc (core func $i "realloc"))))
        (instance $plain (export "call" (func $call)))
        (export "reeve:policy/plain@1.1.0" (instance $plain)))"#;
    let policy = sandbox().load("a", &wat::parse_str(component).unwrap(), None).unwrap();
    assert_eq!(policy.info().kinds, [Kind::Update]);
    assert_eq!(policy.call(&handle()).result.unwrap().answer, Answer::Handle(Progress::Done));
}
