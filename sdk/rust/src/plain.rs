//! The kinds that are asked in the JSON of plain policies. `docs/plain-policy.schema.json` describes it.

use serde::de::DeserializeOwned;

use crate::*;

/// Adds a lifecycle policy's part to the answer.
pub fn lifecycle<P: Lifecycle>(question: &Value, answer: &mut Value) {
    let act = match question["call"].as_str() {
        Some("describe") => return add_kind(answer, "lifecycle"),
        Some("validate") => return answer["lifecycle"] = P::applies(&settings(question)).into(),
        Some("arrive") => P::arrive,
        Some("depart") => P::depart,
        _ => return,
    };
    let event = LifecycleEvent {
        context: context(question),
        id: read(&question["id"]),
        reason: read(&question["reason"]),
        started_at: read(&question["started_at"]),
        machine: subject(&question["machine"]),
    };
    let results: Vec<_> = items(&question["results"]).map(effect_result).collect();
    let step = act(&event, &settings(question), &results);
    let word = match step.verdict {
        Progress::Done => "done",
        Progress::Pending(_) => "pending",
        Progress::Failed => "failed",
    };
    *answer = reply(word, &step);
    answer["effects"] = step.effects().iter().cloned().map(effect).collect();
}

/// Adds a rollout policy's part to the answer.
pub fn rollout<P: Rollout>(question: &Value, answer: &mut Value) {
    match question["call"].as_str() {
        Some("describe") => return add_kind(answer, "rollout"),
        Some("judge") => {}
        _ => return,
    }
    let sampling = |it: &Value| Sampling { interval: span(&it["interval"]), window: span(&it["window"]) };
    let mut canaries = Canaries {
        context: context(question),
        previous_revision: read(&question["previous_revision"]),
        started_at: read(&question["started_at"]),
        machines: read(&question["canaries"]),
        ..Canaries::default()
    };
    canaries.sampling.extend(entries(&question["sampling"]).map(|(name, it)| (name.clone(), sampling(it))));
    let ruling = P::judge(&canaries, &settings(question));
    let word = match ruling.verdict {
        Judgement::Hold => "hold",
        Judgement::Promote => "promote",
        Judgement::Abort => "abort",
    };
    *answer = reply(word, &ruling);
}

fn add_kind(answer: &mut Value, kind: &str) {
    answer["kinds"] = items(&answer["kinds"]).cloned().chain([kind.into()]).collect();
}

fn reply<V>(word: &str, reply: &Reply<V>) -> Value {
    let mut answer = json!({"answer": word, "message": reply.message, "wake_after": reply.wake_after.map(Duration::as_millis)});
    reply.state.iter().for_each(|state| answer["state"] = state.clone());
    answer
}

fn effect(effect: Effect) -> Value {
    let (kind, request) = lower::request(effect.request);
    json!({kind: request, "timeout": effect.timeout.map(Duration::as_millis)})
}

fn settings<S: DeserializeOwned>(question: &Value) -> S {
    settings::parse(&question["settings"].to_string())
        .unwrap_or_else(|error| panic!("invalid settings: {error}"))
}

fn read<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).expect("the host sends what its schema says")
}

fn word<T: for<'a> From<&'a str>>(value: &Value) -> T {
    value.as_str().unwrap_or_default().into()
}

fn span(value: &Value) -> Duration {
    Duration::from_millis(read(value))
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn context(question: &Value) -> Context {
    let group = &question["group"];
    let signal = |(name, it): (&String, &Value)| Signal {
        name: name.clone(),
        value: read(&it["value"]),
        age: span(&it["age"]),
        error: read(&it["error"]),
    };
    Context {
        now: read(&question["now"]),
        state: Some(question["state"].to_string()),
        group: Group {
            name: read(&group["name"]),
            backend: read(&group["backend"]),
            revision: read(&group["revision"]),
            target: read(&group["target"]),
            min: read(&group["min"]),
            max: read(&group["max"]),
            machines: read(&group["machines"]),
            ready: read(&group["ready"]),
            ..Group::default()
        },
        signals: entries(&question["signals"]).map(signal).collect(),
        ..Context::default()
    }
}

fn subject(it: &Value) -> Subject {
    Subject {
        id: read(&it["id"]),
        backend_id: read(&it["backend_id"]),
        member: read(&it["member"]),
        revision: read(&it["revision"]),
        machine_type: read(&it["machine_type"]),
        ip: read(&it["ip"]),
        port: read(&it["port"]),
        launched_at: read(&it["launched_at"]),
        ready: read(&it["ready"]),
        labels: read(&it["labels"]),
        node: it["node"].is_object().then(|| node(&it["node"])),
        ..Subject::default()
    }
}

fn node(it: &Value) -> Node {
    Node {
        id: read(&it["id"]),
        hostname: read(&it["hostname"]),
        role: word(&it["role"]),
        availability: word(&it["availability"]),
        platform: read(&it["platform"]),
        capacity: read(&it["capacity"]),
        labels: read(&it["labels"]),
        engine_labels: read(&it["engine_labels"]),
        tasks: items(&it["tasks"]).map(task).collect(),
        idle_since: read(&it["idle_since"]),
        ..Node::default()
    }
}

fn task(it: &Value) -> Task {
    Task {
        id: read(&it["id"]),
        service: read(&it["service"]),
        global: read(&it["global"]),
        created_at: read(&it["created_at"]),
        reservations: read(&it["reservations"]),
        constraints: read(&it["constraints"]),
        platforms: read(&it["platforms"]),
        max_per_node: read(&it["max_per_node"]),
        host_ports: read(&it["host_ports"]),
        labels: read(&it["labels"]),
        message: read(&it["message"]),
        ..Task::default()
    }
}

fn effect_result(it: &Value) -> EffectResult {
    let outcome = it["error"].as_str().map_or_else(|| Ok(it.to_string()), |error| Err(error.to_owned()));
    lift::effect_result(bindings::update::EffectResult { kind: read(&it["kind"]), outcome })
}
