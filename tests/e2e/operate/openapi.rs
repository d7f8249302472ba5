//! `host/api/openapi.json`, held against the router and against what a real host answers.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::{fs, iter};

use reeve_api::{ErrorCode, RolloutVerb};
use reeve_model::event::EventKind;
use reeve_model::policy::{Kind, Reason};
use reeve_model::spec::{BackendKind, Mode};
use reeve_model::status::{HandlerState, MachineState, Phase, PlanAction, PolicyState, RolloutOutcome};
use reeve_support::host::{Host, Stage, TOKEN};
use reeve_support::{guest, require, wait_until, workspace_dir};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::harness::{READ_TOKEN, REEVE, add_policy, group, handler, http, launch};
use crate::json_schema::{self, NEEDS, resolve};

pub const DESCRIPTION: &str = "host/api/openapi.json";

/// Each operation, under a name such as `GET /v1/groups/{group}/history`.
pub fn operations(description: &Value) -> impl Iterator<Item = (String, &Value)> {
    description["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        let methods = methods.as_object().unwrap().iter();
        methods.map(move |(method, operation)| (format!("{} {path}", method.to_uppercase()), operation))
    })
}

pub fn request(client: &Client, host: &Host, line: &str) -> RequestBuilder {
    let (method, path) = line.split_once(' ').unwrap();
    client.request(method.parse().unwrap(), format!("{}{path}", host.url()))
}

/// axum cannot list its routes, so the paths come from the source, and their methods from a host.
#[test]
fn the_router_and_the_description_have_the_same_operations() {
    let source = fs::read_to_string(workspace_dir().join("host/api/src/server/routes.rs")).unwrap();
    let stage = Stage::new(REEVE);
    let (host, client) = (launch(&stage).start(), http());
    let mut routed = BTreeSet::new();
    for path in source.split(".route(").skip(1).map(|call| call.split('"').nth(1).unwrap()) {
        let refusal = request(&client, &host, &format!("PATCH {path}")).bearer_auth(TOKEN).send().unwrap();
        assert_eq!(refusal.status(), 405, "{path}");
        let methods = refusal.headers()["allow"].to_str().unwrap().split(',').map(str::trim);
        routed.extend(methods.filter(|it| *it != "HEAD").map(|method| format!("{method} {path}")));
    }
    let description = json_schema::read(DESCRIPTION);
    let described: BTreeSet<_> = operations(&description).map(|(name, _)| name).collect();
    let differing: Vec<_> = routed.symmetric_difference(&described).collect();
    assert!(differing.is_empty(), "only one of them has {differing:?}");
    assert_eq!(
        request(&client, &host, "GET /openapi.json").send().unwrap().json::<Value>().unwrap(),
        description
    );
}

#[test]
fn each_operation_needs_the_token_and_takes_the_parameters_that_it_names() {
    let (description, stage) = (json_schema::read(DESCRIPTION), Stage::new(REEVE));
    let (host, client) = (launch(&stage).start(), http());
    for (name, operation) in operations(&description) {
        let ways: Vec<_> = operation["security"].as_array().unwrap().iter().collect();
        let status = |request: RequestBuilder| request.send().unwrap().status().as_u16();
        assert_eq!(status(request(&client, &host, &name)) != 401, ways.is_empty(), "{name}");
        let reading = ways.is_empty() || ways.iter().any(|way| way.get("readToken").is_some());
        assert_eq!(status(request(&client, &host, &name).bearer_auth(READ_TOKEN)) != 403, reading, "{name}");

        let named = |place: &str| {
            let all =
                operation["parameters"].as_array().into_iter().flatten().map(|it| resolve(&description, it));
            all.filter(|it| it["in"] == place).map(|it| it["name"].as_str().unwrap()).collect::<BTreeSet<_>>()
        };
        assert_eq!(named("path"), name.split(['{', '}']).skip(1).step_by(2).collect(), "{name}");
        // Only reads are sent with the full token, and writes that lack their file.
        if name.starts_with("GET /v1") || !named("query").is_empty() {
            let answer = request(&client, &host, &format!("{}?zzz=1", name.replace("{verb}", "undo")))
                .bearer_auth(TOKEN)
                .send()
                .unwrap();
            let text = answer.text().unwrap();
            let offered = text.split_once("unknown field `zzz`").map_or("", |(_, rest)| rest);
            assert_eq!(named("query"), offered.split('`').skip(1).step_by(2).collect(), "{name}");
        }
    }
}

#[test]
fn the_description_has_every_word_of_each_set() {
    let schemas = &json_schema::read(DESCRIPTION)["components"]["schemas"];
    macro_rules! compare {
        ($($set:ident),*) => {
            $(assert_eq!(schemas[stringify!($set)]["enum"], json!($set::ALL));)*
        };
    }
    compare!(BackendKind, ErrorCode, EventKind, HandlerState, Kind, MachineState, Mode, Phase);
    compare!(PlanAction, PolicyState, Reason, RolloutOutcome, RolloutVerb);
}

/// Sends requests, and keeps each body with the schema that the description gives for it.
struct Tour<'a> {
    host: &'a Host,
    client: Client,
    description: Value,
    succeeded: BTreeSet<String>,
    requests: Vec<String>,
    bodies: Vec<(Value, Value)>,
}

impl Tour<'_> {
    #[track_caller]
    fn ask(&mut self, line: &str) -> Value {
        self.send(line, Value::Null, 200)
    }

    /// A `body` that is a string goes as a group file. Of a stream, it reads the first line.
    #[track_caller]
    fn send(&mut self, line: &str, body: Value, status: u16) -> Value {
        let steps: Vec<_> = line.split('?').next().unwrap().split('/').collect();
        let fits = |name: &str| {
            let pattern: Vec<_> = name.split('/').collect();
            pattern.len() == steps.len()
                && iter::zip(pattern, &steps).all(|(it, step)| it == *step || it.starts_with('{'))
        };
        // A fixed step sorts before a parameter, and wins over it as in the router.
        let fitting = operations(&self.description).filter(|(name, _)| fits(name));
        let (name, operation) = fitting.min_by_key(|(name, _)| name.clone()).expect(line);
        let schema_of = |message: &Value, media: &str| {
            let content = resolve(&self.description, message)["content"].get(media);
            content.unwrap_or_else(|| panic!("{name} is not described as {media}")).get("schema").cloned()
        };
        let request = request(&self.client, self.host, line).bearer_auth(TOKEN);
        let (request, sent) = match &body {
            Value::Null => (request, None),
            Value::String(file) => {
                (request.body(file.clone()), schema_of(&operation["requestBody"], "application/toml"))
            }
            json => (request.json(json), schema_of(&operation["requestBody"], "application/json")),
        };

        let response = request.send().unwrap();
        assert_eq!(response.status(), status, "{line}: {}", response.text().unwrap());
        let media = response.headers()["content-type"].to_str().unwrap().split(';').next().unwrap();
        let received =
            schema_of(&operation["responses"][if status == 200 { "200" } else { "default" }], media);
        let answer = match media {
            "application/json" => response.json().unwrap(),
            "application/x-ndjson" => {
                serde_json::from_str(&BufReader::new(response).lines().next().unwrap().unwrap()).unwrap()
            }
            _ => Value::from(response.text().unwrap()),
        };
        for (schema, value) in [(sent, body), (received, answer.clone())] {
            self.requests.extend(schema.is_some().then(|| line.to_owned()));
            self.bodies.extend(schema.map(|schema| (schema, value)));
        }
        self.succeeded.extend((status == 200).then_some(name));
        answer
    }

    /// Everything that can be read of a group.
    #[track_caller]
    fn look_at(&mut self, group: &str) {
        for path in [
            "status?group=G",
            "explain/G",
            "groups/G",
            "groups/G/history",
            "groups/G/machines",
            "groups/G/sizes",
            "groups/G/endpoints",
        ] {
            self.ask(&format!("GET /v1/{}", path.replace('G', group)));
        }
    }
}

/// Forbids the fields that a schema does not name. The published one allows them, for later versions.
fn close(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.values_mut().for_each(close);
            if fields.contains_key("properties") {
                fields.entry("additionalProperties").or_insert(false.into());
            }
        }
        Value::Array(items) => items.iter_mut().for_each(close),
        _ => {}
    }
}

#[test]
fn every_operation_answers_as_described() {
    if !require(NEEDS) {
        return;
    }
    let stage = Stage::new(REEVE);
    stage.write("policies.d/trapping.wasm", fs::read(guest("misbehave")).unwrap());
    stage
        .write("policies.d/trapping.toml", "scope = 'named'\non_failure = 'ignore'\nsettings.fault = 'trap'");
    stage.write("policies.d/mislaid.toml", handler("true"));
    let mut host = launch(&stage).start();
    add_policy(&stage, &host, "gate", &handler("exit 75"));
    let more = "policies.gate = {}\npolicies.trapping = {}\nsignals.load.url = 'http://127.0.0.1:1/'";
    host.client().apply(&group("web", 2, 1, more), &["--wait"]).success();
    host.kill();
    fs::remove_file(stage.path("policies.d/mislaid.toml")).unwrap();
    stage.write("policies.d/broken.toml", "mode = 'shadow'");
    host.restart();

    let mut description = json_schema::read(DESCRIPTION);
    close(&mut description);
    let (succeeded, requests, bodies) = Default::default();
    let mut tour = Tour { host: &host, client: http(), description, succeeded, requests, bodies };
    let client = host.client();
    client.wait_status("the broken policy", |status| {
        status.policies.into_iter().find(|it| it.info.name.as_str() == "broken" && it.error.is_some())
    });
    for path in
        ["/", "/dashboard/app.js", "/dashboard/theme.css", "/dashboard/icon.svg", "/openapi.json", "/healthz"]
    {
        tour.ask(&format!("GET {path}"));
    }
    for path in ["/metrics", "/v1/host", "/v1/access", "/v1/leader", "/v1/status", "/v1/status?watch=true"] {
        tour.ask(&format!("GET {path}"));
    }
    tour.ask("POST /v1/policies/mislaid/forget");
    tour.ask("GET /v1/hosts/silent");
    let token =
        json!({"name": "ci", "role": "read", "groups": ["web"], "expires": "1h", "sha256": "0".repeat(64)});
    tour.send("POST /v1/tokens", token, 200);
    tour.ask("GET /v1/tokens");
    tour.ask("DELETE /v1/tokens/ci");
    tour.send("PUT /v1/policies/sent", json!({"sidecar": handler("true")}), 200);
    tour.ask("DELETE /v1/policies/sent");
    tour.ask(&format!("GET /v1/host/modules/{}", host.status().policies[0].info.digest));

    for (name, line) in
        [("web", "POST /v1/plan"), ("new", "POST /v1/plan"), ("web", "POST /v1/groups?file=web.toml")]
    {
        tour.send(line, group(name, 2, 2, more).into(), 200);
    }
    let held = client.wait_group("web", "to wait for the gate", |group| {
        group.disruptions.iter().flat_map(|it| &it.handlers).any(|it| it.state == HandlerState::Pending)
    });
    tour.look_at("web");
    tour.ask(&format!("GET /v1/explain/{}", held.disruptions[0].machine));
    tour.send("POST /v1/groups/web/rollout/skip", json!({"policy": "gate"}), 200);
    tour.ask("POST /v1/groups/web/rollout/pause");

    tour.send(
        "POST /v1/groups",
        json!({"name": "db", "backend": "process", "size": 1, "machine": {"command": ["sleep", 600]}}),
        200,
    );
    let machine = host.wait_steady("db").machines.remove(0).id;
    tour.ask(&format!("GET /v1/machines/{machine}/log"));
    tour.ask(&format!("POST /v1/machines/{machine}/protect"));
    tour.ask(&format!("POST /v1/machines/{machine}/unprotect"));
    tour.send(&format!("POST /v1/machines/{machine}/replace"), json!({"force": true}), 200);
    wait_until("the replacement", || stage.machines_of("db").iter().all(|it| it.id != machine.as_str()));
    tour.ask(&format!("POST /v1/machines/{}/release", host.wait_steady("db").machines[0].id));
    tour.send("POST /v1/groups/db/scale", json!({"size": 2}), 200);
    host.wait_steady("db");
    client.apply(&group("db", 2, 2, "").replace("'sleep', '600'", "'false'"), &["--wait"]).failure(1, "");
    tour.look_at("db");
    // Machines that are polled are slow to stop, so these ask about a group that has none.
    tour.send("POST /v1/groups", group("idle", 0, 1, "").into(), 200);
    client.wait_group("idle", "to be steady", |group| group.phase == Phase::Steady);
    tour.ask("GET /v1/discovery/prometheus?group=idle");
    tour.ask("GET /v1/discovery/traefik?group=idle");
    tour.ask("DELETE /v1/groups/idle");

    tour.send("POST /v1/groups/db/adopt", json!({"backend_ids": ["none"]}), 409);
    tour.send("POST /v1/groups/db/relocate", Value::Null, 409);
    tour.send("GET /v1/status?group=none", Value::Null, 404);
    tour.send("POST /v1/groups", "size = ".into(), 422);
    tour.ask("GET /v1/events");
    tour.ask("GET /v1/events?follow=true");
    let decisions = tour.ask("GET /v1/decisions");
    for outcome in ["Ok", "Err"] {
        assert!(decisions.as_array().unwrap().iter().any(|it| it["called"]["result"].get(outcome).is_some()));
    }
    tour.ask(&format!("GET /v1/modules/{}", decisions[0]["digest"].as_str().unwrap()));
    tour.ask("GET /v1/policies/gate/module");
    let backup = tour.ask("GET /v1/backup");
    for group in ["web", "db"] {
        tour.ask(&format!("DELETE /v1/groups/{group}"));
    }
    client.wait_status("the groups to go", |status| status.groups.is_empty().then_some(()));
    tour.send("POST /v1/restore", backup, 200);
    tour.ask("POST /v1/groups/db/abandon");
    let _successor = launch(&stage).start();
    client.wait_hosts(2);
    tour.ask("POST /v1/leader/step-down");

    // No process can be adopted, and no group lives elsewhere, so those were only seen to refuse.
    let unseen =
        operations(&tour.description).map(|(name, _)| name).filter(|it| !tour.succeeded.contains(it));
    assert_eq!(
        unseen.collect::<Vec<_>>(),
        ["POST /v1/groups/{group}/adopt", "POST /v1/groups/{group}/relocate"]
    );
    let faults = iter::zip(&tour.requests, json_schema::faults(&tour.description, &tour.bodies));
    let faults: Vec<_> = faults.filter(|(_, faults)| !faults.is_empty()).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}
