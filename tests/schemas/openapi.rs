//! `openapi.json`. Parameters, bodies and answers come from the types. axum cannot list its routes,
//! so they are listed here, and `operate` fails if this list and the router differ.

use reeve_api::wire::*;
use reeve_model::control::Accepted;
use reeve_model::event::Event;
use reeve_model::ids::HostId;
use reeve_model::log::MachineLog;
use reeve_model::policy::Decision;
use reeve_model::ports::coordinator::Leader;
use reeve_model::serving::ServingSet;
use reeve_model::status::{Explanation, Plan, RolloutEntry, Status};
use reeve_model::token::Token;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::simplify;

/// The tokens that an operation accepts.
type Tokens = &'static [&'static str];
const OPEN: Tokens = &[];
const READ: Tokens = &["readToken", "readRole", "operateRole", "fullToken"];
const PLAN: Tokens = &["readRole", "operateRole", "fullToken"];
const OPERATE: Tokens = &["operateRole", "fullToken"];
const FULL: Tokens = &["fullToken"];

#[rustfmt::skip]
fn add_operations(api: &mut Api) {
    let text = json!({"schema": {"type": "string"}});
    api.add("GET /", OPEN, "getDashboard", "The dashboard")
        .content("A page, which asks for a token.", json!({"text/html": text}));
    api.add("GET /dashboard/{file}", OPEN, "getDashboardFile", "One of the dashboard's files")
        .content("The file.", json!({"text/javascript": text, "text/css": text, "image/svg+xml": text}));
    api.add("GET /openapi.json", OPEN, "getDescription", "This description")
        .content("An OpenAPI document.", json!({JSON: {"schema": {"type": "object"}}}));
    api.add("GET /healthz", OPEN, "getHealth", "Whether this host serves")
        .content("It does, with or without a leader.", json!({"text/plain": text}));
    api.add("GET /metrics", READ, "getMetrics", "This host's metrics")
        .content("Prometheus's text format. Only the leader reports on groups and policies.", json!({"text/plain": text}));

    api.add("GET /v1/host", READ, "getHost", "What this host says of itself")
        .answer::<HostInfo>("It is there without a leader too.");
    api.add("GET /v1/access", READ, "getAccess", "What the caller's token allows")
        .answer::<TokenInfo>("The level of access.");
    api.add("GET /v1/leader", READ, "getLeader", "The leader")
        .answer::<Leader>("Who holds the lease.");
    api.add("GET /v1/status", READ, "getStatus", "Hosts, groups, machines and policies")
        .query::<StatusParameters>().answer::<Status>("The status; with `watch`, one a line.").stream::<Status>();
    api.add("GET /v1/events", READ, "listEvents", "What happened")
        .query::<EventParameters>().answer::<Vec<Event>>("Recent events, oldest first; with `follow`, one a line.").stream::<Event>();
    api.add("GET /v1/hosts/silent", READ, "listSilentHosts", "The hosts that do not answer the leader now")
        .answer::<Vec<HostId>>("Their ids.");
    api.add("GET /v1/machines/{machine}/log", READ, "getLog", "A page of a machine's output")
        .query::<LogParameters>().answer::<MachineLog>("It is there for a while after the machine has gone.");
    api.add("GET /v1/explain/{subject}", READ, "explain", "Why a group or a machine is as it is")
        .answer::<Explanation>("Decisions, and the events behind them.");
    api.add("GET /v1/discovery/prometheus", READ, "discoverForPrometheus", "The serving sets, for Prometheus's `http_sd_configs`")
        .query::<DiscoveryParameters>().answer::<Vec<TargetGroup>>("One for each machine. While a set is not known, the answer is 503.");
    api.add("GET /v1/discovery/traefik", READ, "discoverForTraefik", "The serving sets, for Traefik's HTTP provider")
        .query::<DiscoveryParameters>()
        .content("One service for each group. While a set is not known, the answer is 503.", json!({JSON: {"schema": {"type": "object"}}}));
    api.add("GET /v1/groups/{group}/endpoints", READ, "listEndpoints", "A group's serving set")
        .answer::<ServingSet>("The machines that should get traffic. No machine waits for this caller.");
    api.add("GET /v1/groups/{group}/history", READ, "listRollouts", "A group's rollouts")
        .answer::<Vec<RolloutEntry>>("Oldest first.");
    api.add("GET /v1/groups/{group}/machines", READ, "listMachines", "A page of a group's machines")
        .query::<MachineParameters>().answer::<MachinePage>("By member, launch time and id.");
    api.add("GET /v1/groups/{group}/sizes", READ, "listSizes", "A group's size over time")
        .answer::<Vec<Sample>>("What this leader has seen, oldest first. The last is the present.");

    api.add("GET /v1/tokens", FULL, "listTokens", "The named tokens").answer::<Vec<Token>>("By name.");
    api.command("POST /v1/tokens", "createToken", "Store a token's hash").body::<CreateToken>();
    api.command("DELETE /v1/tokens/{token}", "revokeToken", "Have every host refuse a token");
    api.add("GET /v1/groups/{group}", PLAN, "getGroupFile", "A group's file as it is in force")
        .content("`group.schema.json` in the manual describes it.", json!({JSON: {"schema": {"type": "object"}}}));
    api.add("POST /v1/plan", PLAN, "plan", "What applying a group file would do")
        .group_file().answer::<Plan>("The plan. Nothing is stored.");
    api.add("GET /v1/policies/{policy}/module", FULL, "getPolicyModule", "The module of a loaded policy")
        .content("The module.", json!({"application/wasm": {}}));
    api.add("GET /v1/modules/{digest}", FULL, "getModule", "A module that is, or lately was, in force")
        .content("The module.", json!({"application/wasm": {}}));
    api.add("GET /v1/host/modules/{digest}", FULL, "getHostModule", "A module that this very host has, for another to copy")
        .content("The module.", json!({"application/wasm": {}}));
    api.add("GET /v1/decisions", FULL, "listDecisions", "Policy calls in the leader's journal")
        .query::<DecisionParameters>().answer::<Vec<Decision>>("The newest calls, oldest first.");
    let backup = json!({JSON: {"schema": {"$ref": "#/components/schemas/Backup"}}});
    api.add("GET /v1/backup", FULL, "backUp", "A copy of the store").content("The backup.", backup.clone());

    api.command("POST /v1/restore", "restore", "Load a backup, whose groups are then paused")
        .value["requestBody"] = json!({"required": true, "content": backup});
    api.command("POST /v1/leader/step-down", "stepDown", "Make the leader hand over");
    api.command("POST /v1/groups", "apply", "Create or update a group").group_file();
    api.command("DELETE /v1/groups/{group}", "destroy", "Terminate a group's machines, and remove it");
    api.command("POST /v1/groups/{group}/abandon", "abandon", "Forget a group, and leave its machines as they are");
    api.operation("POST /v1/groups/{group}/scale", "scale", "Set a group's target").body::<Scale>();
    api.command("POST /v1/groups/{group}/adopt", "adopt", "Take running machines in").body::<Adopt>();
    api.command("POST /v1/groups/{group}/relocate", "relocate", "Declare that a group lives where the leader looks");
    api.operation("POST /v1/groups/{group}/rollout/skip", "skipHandler", "Go on without a handler that holds a machine up").body::<Skip>();
    api.operation("POST /v1/groups/{group}/rollout/{verb}", "steerRollout", "Pause, resume, promote, undo, retry or restart a rollout")
        .query::<RolloutParameters>();
    api.operation("POST /v1/machines/{machine}/replace", "replaceMachine", "Replace a machine").body::<Replace>();
    api.operation("POST /v1/machines/{machine}/protect", "protectMachine", "Keep a machine from being disrupted");
    api.operation("POST /v1/machines/{machine}/unprotect", "unprotectMachine", "End a machine's protection");
    api.operation("POST /v1/machines/{machine}/release", "releaseMachine", "Let a machine run on, unmanaged");
    api.command("PUT /v1/policies/{policy}", "installPolicy", "Put a policy in force on every host").body::<Install>();
    api.command("DELETE /v1/policies/{policy}", "uninstallPolicy", "Take a policy out of force on every host");
    api.command("POST /v1/policies/{policy}/forget", "forgetPolicy", "Stop waiting for a policy that no host can supply");
}

pub fn generate() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut api = Api { paths: json!({}), answers: settings.for_serialize().into_generator() };
    add_operations(&mut api);
    let Api { paths, mut answers } = api;

    let in_path = |name: &str, description: &str, schema: &Value| json!({"name": name, "in": "path", "required": true, "description": description, "schema": schema});
    let text = json!({"type": "string"});
    let parameters = json!({
        "group": in_path("group", "A group's name.", &text),
        "machine": in_path("machine", "A machine's id.", &text),
        "policy": in_path("policy", "A policy's name.", &text),
        "token": in_path("token", "A token's name.", &text),
        "subject": in_path("subject", "A group's name or a machine's id.", &text),
        "digest": in_path("digest", "Its SHA-256, in hex.", &text),
        "file": in_path("file", "The file's name.", &text),
        "verb": in_path("verb", "What to do.", answers.subschema_for::<RolloutVerb>().as_value()),
        "idempotencyKey": {
            "name": "Idempotency-Key",
            "in": "header",
            "description": "A write is applied once for each key, on whichever leader. Send the same key when you repeat it.",
            "schema": {"type": "string", "maxLength": MAX_REQUEST_ID_LENGTH},
        },
    });
    let responses = json!({
        "Accepted": {
            "description": "The command is stored.",
            "content": {JSON: {"schema": answers.subschema_for::<Accepted>()}},
        },
        "Refusal": {
            "description": "A status of 400 or above. After a 503, a write may have been stored: repeat it with the same key.",
            "headers": {"Retry-After": {"description": "With 503: the seconds to wait.", "schema": {"type": "integer", "minimum": 0}}},
            "content": {JSON: {"schema": answers.subschema_for::<ErrorBody>()}},
        },
    });
    let mut schemas = answers.take_definitions(false);
    for schema in schemas.values_mut() {
        let schema: &mut Schema = schema.try_into().unwrap();
        RecursiveTransform(simplify).transform(schema);
        RecursiveTransform(allow_new_fields).transform(schema);
    }
    // The API passes a backup on as it is, so it has no type for one.
    let backup = json!({
        "type": "object",
        "required": ["format", "content"],
        "properties": {
            "format": {"type": "integer", "minimum": 0, "description": "The version of the stored format."},
            "content": {"type": "object", "description": "The store. Keep it as it is."},
        },
    });
    schemas.insert("Backup".into(), backup);

    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Reeve",
            "version": "1",
            "description": "Every host serves this API, and passes on to the leader what it cannot answer itself. \
                Later versions may add fields to responses. A stream (`application/x-ndjson`) has one value of its \
                schema a line, and empty lines while it has nothing to say.",
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "paths": paths,
        "components": {
            "securitySchemes": {
                "fullToken": {"type": "http", "scheme": "bearer", "description": "REEVE_TOKEN, the file `token` in the state directory, or a named token with the role admin."},
                "operateRole": {"type": "http", "scheme": "bearer", "description": "A named token with the role operate."},
                "readRole": {"type": "http", "scheme": "bearer", "description": "A named token with the role read."},
                "readToken": {"type": "http", "scheme": "bearer", "description": "REEVE_READ_TOKEN."},
            },
            "requestBodies": {"GroupFile": {
                "required": true,
                "description": "A group file as it was saved. `group.schema.json` in the manual describes it.",
                "content": {"application/toml": {"schema": text}, JSON: {"schema": {"type": "object"}}},
            }},
            "parameters": parameters,
            "responses": responses,
            "schemas": schemas,
        },
    })
}

/// Later versions may add fields to an answer, whatever serde does when it reads the same type.
fn allow_new_fields(schema: &mut Schema) {
    schema.remove("default");
    if schema.get("additionalProperties") == Some(&json!(false)) {
        schema.remove("additionalProperties");
    }
}

fn request_schema<T: JsonSchema>() -> Value {
    let mut schema =
        T::json_schema(&mut SchemaSettings::default().with(|it| it.inline_subschemas = true).into());
    RecursiveTransform(simplify).transform(&mut schema);
    schema.into()
}

fn component(kind: &str, name: &str) -> Value {
    json!({"$ref": format!("#/components/{kind}/{name}")})
}

struct Api {
    paths: Value,
    answers: SchemaGenerator,
}

struct Operation<'a> {
    value: &'a mut Value,
    answers: &'a mut SchemaGenerator,
}

impl Api {
    fn add(&mut self, route: &str, tokens: Tokens, id: &str, summary: &str) -> Operation<'_> {
        let (method, path) = route.split_once(' ').unwrap();
        let value = &mut self.paths[path][method.to_lowercase()];
        *value = json!({
            "operationId": id,
            "summary": summary,
            "security": tokens.iter().map(|token| json!({*token: []})).collect::<Value>(),
            "responses": {"default": component("responses", "Refusal")},
        });
        let names = path.split(['{', '}']).skip(1).step_by(2);
        let operation = Operation { value, answers: &mut self.answers };
        names.map(|name| component("parameters", name)).fold(operation, Operation::parameter)
    }

    /// A write, which is stored before it is answered.
    fn command(&mut self, route: &str, id: &str, summary: &str) -> Operation<'_> {
        self.write(route, FULL, id, summary)
    }

    /// A write that the role `operate` allows too.
    fn operation(&mut self, route: &str, id: &str, summary: &str) -> Operation<'_> {
        self.write(route, OPERATE, id, summary)
    }

    fn write(&mut self, route: &str, tokens: Tokens, id: &str, summary: &str) -> Operation<'_> {
        let operation = self.add(route, tokens, id, summary);
        operation.value["responses"]["200"] = component("responses", "Accepted");
        operation.parameter(component("parameters", "idempotencyKey"))
    }
}

impl Operation<'_> {
    fn parameter(self, parameter: Value) -> Self {
        match &mut self.value["parameters"] {
            Value::Array(all) => all.push(parameter),
            none => *none = json!([parameter]),
        }
        self
    }

    fn query<T: JsonSchema>(mut self) -> Self {
        for (name, schema) in request_schema::<T>()["properties"].as_object_mut().unwrap() {
            let description = schema.as_object_mut().unwrap().remove("description").expect("a doc comment");
            self = self.parameter(
                json!({"name": name, "in": "query", "description": description, "schema": schema}),
            );
        }
        self
    }

    fn body<T: JsonSchema>(self) {
        let schema = request_schema::<T>();
        let required = schema.get("required").is_some();
        self.value["requestBody"] = json!({"required": required, "content": {JSON: {"schema": schema}}});
    }

    fn group_file(self) -> Self {
        self.value["requestBody"] = component("requestBodies", "GroupFile");
        self.query::<FileParameters>()
    }

    fn content(self, description: &str, content: Value) -> Self {
        self.value["responses"]["200"] = json!({"description": description, "content": content});
        self
    }

    fn answer<T: JsonSchema>(self, description: &str) -> Self {
        let schema = self.answers.subschema_for::<T>();
        self.content(description, json!({JSON: {"schema": schema}}))
    }

    fn stream<T: JsonSchema>(self) {
        self.value["responses"]["200"]["content"][JSON_LINES] =
            json!({"schema": self.answers.subschema_for::<T>()});
    }
}
