//! One host: what each route does, who may use it, and how it refuses.

use std::collections::BTreeSet;

use reeve_api::{ErrorCode, RolloutVerb};
use reeve_model::control::{Command, ControlError, GroupCommand, MachineCommand, PolicyUpload};
use serde_json::json;

use crate::fake::*;

const READING: &[&str] = &[
    "GET /metrics",
    "GET /v1/host",
    "GET /v1/access",
    "GET /v1/status",
    "GET /v1/events",
    "GET /v1/leader",
    "GET /v1/explain/web",
    "GET /v1/groups/web/history",
    "GET /v1/groups/web/machines",
    "GET /v1/groups/web/sizes",
];

const OPERATING: &[&str] = &[
    "GET /v1/backup",
    "GET /v1/decisions",
    "GET /v1/modules/abc",
    "GET /v1/policies/backup/module",
    "POST /v1/plan",
    "POST /v1/restore",
    "POST /v1/groups",
    "DELETE /v1/groups/web",
    "POST /v1/groups/web/scale",
    "POST /v1/groups/web/adopt",
    "POST /v1/groups/web/rollout/pause",
    "POST /v1/groups/web/rollout/skip",
    "POST /v1/machines/web-1/replace",
    "POST /v1/machines/web-1/protect",
    "POST /v1/machines/web-1/unprotect",
    "POST /v1/machines/web-1/release",
    "POST /v1/policies/backup/forget",
    "PUT /v1/policies/backup",
    "DELETE /v1/policies/backup",
    "GET /v1/host/modules/abc",
    "POST /v1/leader/step-down",
];

#[tokio::test]
async fn only_what_holds_no_data_is_open_and_the_read_token_only_reads() {
    let host = TestHost::leading("a").await;
    host.fake.change(|state| state.groups = vec![group(1)]);
    for route in ["GET /healthz", "GET /openapi.json", "GET /", "GET /dashboard/app.js"] {
        assert_eq!(host.raw(route).send().await.unwrap().status(), 200, "{route}");
    }
    for route in READING.iter().chain(OPERATING) {
        assert_eq!(refusal(host.raw(route)).await.1, "unauthorized", "{route}");
        assert_eq!(refusal(host.raw(route).bearer_auth("full-toke")).await.0, 401, "{route}");
        let status = host.raw(route).bearer_auth(READ_TOKEN).send().await.unwrap().status();
        assert_eq!(status, if READING.contains(route) { 200 } else { 403 }, "{route}");
    }
    assert_eq!(host.submitted(), []);
}

#[tokio::test]
async fn each_call_of_the_client_arrives_as_its_command_with_an_id_of_its_own() {
    let host = TestHost::leading("a").await;
    let (client, web, file) = (host.client(), "web".into(), group_file(""));
    let on_web = |command| Command::Group("web".into(), command);
    client.apply(&file).await.unwrap();
    client.bootstrap(&file).await.unwrap();
    client.scale(&web, 7).await.unwrap();
    client.destroy(&web).await.unwrap();
    client.skip(&web, "drain".into()).await.unwrap();
    client.adopt(&web, vec!["i-1".into()]).await.unwrap();
    let upload = PolicyUpload { module: Some([0, 255].into()), sidecar: Some("# é".into()) };
    client.install(&"backup".into(), upload.clone()).await.unwrap();
    client.uninstall(&"odd name/?%".into()).await.unwrap();
    client.step_down().await.unwrap();
    client.restore(client.backup().await.unwrap()).await.unwrap();
    let mut expected = vec![
        on_web(GroupCommand::Apply(file.parse().unwrap().into())),
        on_web(GroupCommand::Bootstrap(file.parse().unwrap().into())),
        on_web(GroupCommand::Scale(7)),
        on_web(GroupCommand::Destroy),
        on_web(GroupCommand::Skip("drain".into())),
        on_web(GroupCommand::Adopt(vec!["i-1".into()])),
        Command::Install("backup".into(), upload),
        Command::Uninstall("odd name/?%".into()),
        Command::StepDown,
        Command::Restore(json!({"records": [1, 2]})),
    ];
    for (verb, command) in [
        (RolloutVerb::Pause, GroupCommand::Pause),
        (RolloutVerb::Resume, GroupCommand::Resume),
        (RolloutVerb::Promote, GroupCommand::Promote),
        (RolloutVerb::Undo, GroupCommand::Undo),
        (RolloutVerb::Retry, GroupCommand::Retry),
    ] {
        client.rollout(&web, verb).await.unwrap();
        expected.push(on_web(command));
    }
    use MachineCommand::*;
    for command in [Replace { force: true }, Replace { force: false }, Protect, Unprotect, Release] {
        client.machine(&"web_x-1".into(), command).await.unwrap();
        expected.push(Command::Machine("web_x-1".into(), command));
    }
    let (ids, commands): (BTreeSet<_>, Vec<_>) = host.submitted().into_iter().unzip();
    assert_eq!(commands, expected);
    assert_eq!(ids.into_iter().flatten().count(), expected.len());
}

#[tokio::test]
async fn plans_modules_and_decisions_come_from_their_sources() {
    let host = TestHost::leading("a").await;
    let client = host.client();
    assert_eq!(client.plan(&group_file("")).await.unwrap().target, 3);
    assert_eq!(client.explain("web-1").await.unwrap().group.as_str(), "web-1");
    assert_eq!(client.module(&"abc".into()).await.unwrap(), MODULE);
    assert_eq!(client.policy_module(&"backup".into()).await.unwrap(), MODULE);
    assert_eq!(client.module(&"def".into()).await.unwrap_err().code(), Some(ErrorCode::NotFound));
    assert_eq!(client.policy_module(&"other".into()).await.unwrap_err().code(), Some(ErrorCode::NotFound));
    assert_eq!(client.decisions(None, 5).await.unwrap(), []);
    let error = client.decisions(Some(&"web".into()), 5).await.unwrap_err().to_string();
    assert!(error.contains("cannot read 5 of Some(\"web\")"), "{error}");
}

#[tokio::test]
async fn a_wrong_group_file_is_refused_with_its_name_and_line() {
    let host = TestHost::leading("a").await;
    let error = host.client().apply(&group_file("[health]\nintervl = \"1s\"")).await.unwrap_err();
    assert!(error.to_string().starts_with("my web.toml:7:"), "{error}");
    assert_eq!(host.submitted(), []);

    let invalid =
        ControlError::Invalid { key: Some("machine.command".into()), message: "no such program".into() };
    host.fake.change(|state| state.refusal = Some(invalid));
    let error = host.client().apply(&group_file("")).await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::Invalid));
    assert!(error.to_string().starts_with("my web.toml:5:"), "{error}");
}

#[tokio::test]
async fn every_refusal_has_the_same_shape() {
    let host = TestHost::leading("a").await;
    let too_large = " ".repeat(reeve_model::input::MAX_FILE_SIZE + 1);
    for (request, body, status, code) in [
        ("GET /v2/status", "", 404, "not_found"),
        ("GET /v1/status?group=none", "", 404, "not_found"),
        ("PUT /v1/status", "", 405, "method_not_allowed"),
        ("GET /v1/status?machines=perhaps", "", 400, "bad_request"),
        ("GET /v1/status?grup=web", "", 400, "bad_request"),
        ("GET /v1/explain/%ff", "", 400, "bad_request"),
        ("POST /v1/groups/web/rollout/dance", "", 400, "bad_request"),
        ("POST /v1/groups/web/scale", "{\"size\": -1}", 400, "bad_request"),
        ("POST /v1/restore", "{\"records\": [", 422, "invalid"),
        ("POST /v1/groups", &too_large, 413, "too_large"),
    ] {
        let refused = refusal(host.raw(request).bearer_auth(TOKEN).body(body.to_owned())).await;
        assert_eq!((refused.0, refused.1.as_str()), (status, code), "{request}");
    }
    assert_eq!(host.submitted(), []);
}

#[tokio::test]
async fn a_backup_may_be_larger_than_any_other_request() {
    let host = TestHost::leading("a").await;
    let backup = json!("x".repeat(reeve_model::input::MAX_FILE_SIZE + 1));
    host.client().restore(backup.to_string().into()).await.unwrap();
    assert!(host.submitted()[0].1 == Command::Restore(backup));
}

#[tokio::test]
async fn stopping_lets_a_request_in_flight_finish() {
    let host = TestHost::leading("a").await;
    let client = host.client();
    let TestHost { fake, server, url, .. } = host;
    fake.held.send_replace(true);
    let request = tokio::spawn(async move { client.step_down().await });
    until("the command", || !fake.state.lock().submitted.is_empty()).await;
    let stopping = tokio::spawn(server.stop());
    until("the port to close", || std::net::TcpStream::connect(&url["http://".len()..]).is_err()).await;
    fake.held.send_replace(false);
    assert_eq!(request.await.unwrap().unwrap().message, "done by a");
    soon(stopping).await.unwrap();
}
