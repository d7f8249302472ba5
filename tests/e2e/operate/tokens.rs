//! Named tokens, mostly through a follower, which must know as well as the leader what each allows.

use std::process::Command;
use std::time::{Duration, Instant};

use reeve_support::host::{Client, Host, Stage};
use reeve_support::wait_until;
use serde_json::Value;

use crate::harness::{REEVE, group, http, launch, run, succeed};
use crate::json_schema;
use crate::openapi::{DESCRIPTION, operations, request};

/// A leader with the groups `web` and `vault`, and a follower.
fn cluster(stage: &Stage) -> [Host; 2] {
    let leader = launch(stage).start();
    for name in ["web", "vault"] {
        leader.apply(&group(name, 1, 1, "health.stable_for = '100ms'"));
        leader.wait_steady(name);
    }
    [leader, launch(stage).start()]
}

fn create(host: &Host, arguments: &str) -> String {
    let printed = succeed(host, &format!("token create {arguments}"));
    assert_eq!(printed.lines().count(), 1, "{printed}");
    printed.trim().to_owned()
}

fn holding(host: &Host, token: &str) -> Client {
    host.client().env("REEVE_TOKEN", token)
}

/// The least role of each route, written from the manual and not from the router.
fn least_role(operation: &str) -> usize {
    let has = |parts: &[&str]| parts.iter().any(|part| operation.contains(part));
    match operation.starts_with("GET") {
        true if has(&["/backup", "/decisions", "/module", "/tokens"]) => 2,
        true => 0,
        false if has(&["/v1/plan"]) => 0,
        false if has(&["/scale", "/rollout/", "/v1/machines/"]) => 1,
        false => 2,
    }
}

#[test]
fn every_route_admits_exactly_the_roles_and_groups_that_it_should() {
    let stage = Stage::new(REEVE);
    let hosts = cluster(&stage);
    let roles = ["read", "operate", "admin"];
    let tokens = roles.map(|role| create(&hosts[1], &format!("{role} --role {role}")));
    let limited =
        ["read", "operate"].map(|role| create(&hosts[1], &format!("{role}-web --role {role} --group web")));
    let (description, client) = (json_schema::read(DESCRIPTION), http());
    let vault = stage.machines_of("vault").remove(0);
    for (name, operation) in
        operations(&description).filter(|(name, _)| name.contains("/v1") || name.contains("metrics"))
    {
        let ask = |host: &Host, token: &str, group: &str, machine: &str| {
            let line =
                name.replace("{group}", group).replace("{subject}", group).replace("{machine}", machine);
            let body = if name.ends_with("plan") { self::group(group, 1, 1, "") } else { String::new() };
            let answer = request(&client, host, &line.replace("{verb}", "pause"))
                .bearer_auth(token)
                .body(body)
                .send()
                .unwrap();
            (answer.status().as_u16(), answer.text().unwrap())
        };
        let described = operation["security"].to_string();
        for (level, token) in tokens.iter().enumerate() {
            let is_allowed = level >= least_role(&name);
            assert_eq!(
                described.contains(["readRole", "operateRole", "fullToken"][level]),
                is_allowed,
                "{name}"
            );
            // It would move the lead in the middle of the test, and is tried below.
            for host in hosts.iter().filter(|_| !(is_allowed && name.contains("step-down"))) {
                let (status, text) = ask(host, token, "absent", "absent");
                assert!(status != 401 && status < 500, "{name}: {text}");
                assert_eq!(status != 403, is_allowed, "{name} as {}: {text}", roles[level]);
            }
        }
        let names_a_group =
            ["{group}", "{subject}", "{machine}", "plan", "metrics"].iter().any(|it| name.contains(it));
        for (level, token) in limited.iter().enumerate() {
            for host in &hosts {
                let (status, text) = ask(host, token, "vault", &vault.id);
                assert_eq!(status == 403, names_a_group || level < least_role(&name), "{name}: {text}");
                assert!(!text.contains("vault"), "{name} shows another group: {text}");
            }
        }
    }
    for route in ["status", "events", "discovery/traefik", "discovery/prometheus"] {
        let answer = request(&client, &hosts[1], &format!("GET /v1/{route}?group=vault"))
            .bearer_auth(&limited[1])
            .send();
        assert_eq!(answer.unwrap().status(), 403, "{route}");
    }
    holding(&hosts[1], &limited[1])
        .run(&["machine", "replace", &vault.pid.to_string()])
        .failure(1, "only for web");
    assert_eq!(stage.machines_of("vault"), [vault]);
    holding(&hosts[1], &tokens[2]).run(&["leader", "step-down"]).success();
    assert!(
        succeed(&hosts[1], "events")
            .lines()
            .any(|it| it.contains("steps down") && it.ends_with("(by admin)"))
    );
}

#[test]
fn a_token_for_one_group_scales_it_by_name_until_it_is_revoked() {
    let stage = Stage::new(REEVE);
    let mut hosts = cluster(&stage);
    let token = create(&hosts[0], "on-call --role operate --group web");
    let on_call = holding(&hosts[1], &token);
    on_call.run(&["scale", "web", "2", "--wait"]).success();
    on_call.run(&["scale", "vault", "2"]).failure(1, "only for web");
    on_call.apply(&group("web", 3, 2, ""), &[]).failure(1, "this needs admin");
    assert_eq!([stage.machines_of("web").len(), stage.machines_of("vault").len()], [2, 1]);
    assert!(
        on_call
            .events()
            .iter()
            .any(|it| it.message.contains("from 1 to 2") && it.by.as_deref() == Some("on-call"))
    );

    let found = run(Command::new("grep")
        .args(["-rl", &token["reeve_".len()..]])
        .arg(stage.dir().join(stage.state_dir())));
    assert_eq!((found.stdout.as_str(), hosts[0].log().contains(&token)), ("", false));
    let listed: Value = hosts[1].run(&["token", "list", "--json"]).json();
    assert_eq!((&listed[0]["name"], &listed[0]["groups"][0]), (&"on-call".into(), &"web".into()));
    succeed(&hosts[1], "backup before.json");

    hosts[0].restart();
    let mut following = on_call.spawn(&["events", "--follow"]);
    wait_until("the stream", || following.stdout().contains("from 1 to 2"));
    succeed(&hosts[0], "token revoke on-call");
    let revoked = Instant::now();
    on_call.run(&["scale", "web", "1"]).failure(1, "revoked");
    let is_refused = |host: &Host| {
        request(&http(), host, "GET /v1/host").bearer_auth(&token).send().unwrap().status() == 401
    };
    wait_until("both hosts to refuse it", || hosts.iter().all(is_refused) && following.has_ended());
    assert!(revoked.elapsed() < Duration::from_secs(10));

    succeed(&hosts[0], "restore before.json");
    on_call.run(&["status"]).failure(1, "revoked");
}

#[test]
fn a_token_expires_and_a_wrong_one_is_not_made() {
    let stage = Stage::new(REEVE);
    let host = launch(&stage).start();
    let brief = holding(&host, &create(&host, "brief --role read --expires 5s"));
    brief.run(&["status"]).success();
    wait_until("it to expire", || brief.run(&["status"]).stderr.contains("has expired"));
    for (arguments, code, words) in [
        ("brief --role read", 1, "there is a token brief already"),
        ("a --role admin --group web", 1, "cannot be limited"),
        ("root --role read", 1, "choose another"),
        ("a/b --role read", 1, "a/b"),
        ("a --role owner", 2, "read, operate, admin"),
        ("a --role read --expires 0s", 1, "at once"),
    ] {
        let refused = host.run(&format!("token create {arguments}").split(' ').collect::<Vec<_>>());
        refused.failure(code, words);
        assert_eq!(refused.stdout, "");
    }
    host.run(&["token", "revoke", "absent"]).failure(1, "there is no token absent");
}
