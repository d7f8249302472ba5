//! What came of a call, as one flat table: the form in which cases expect it and differences show it.

use reeve_model::Table;
use reeve_model::policy::{Answer, Call, Called, Progress, Question, Stance, Verdict};
use reeve_model::time::format_duration;
use serde::Serialize;
use serde_json::{Value, json};

use crate::output::Tone;

/// Every key that an outcome may have. `log` is added only where it is wanted.
pub const KEYS: &[&str] = &[
    "answer",
    "message",
    "state",
    "wake_after",
    "error",
    "log",
    "claims",
    "effects",
    "queue",
    "own_machine",
    "successor",
    "overdue",
    "rotate",
    "target",
    "at_least",
    "launch",
    "activate",
    "park",
    "close",
    "terminate",
    "parking",
    "claimed",
    "unplaceable",
];

/// A proposal's fields are those that the next policy would see, so also after `keep`.
pub fn flatten(call: &Call, called: &Called) -> Table {
    let reply = match &called.result {
        Ok(reply) => reply,
        Err(failure) => return table(json!({ "error": failure.to_string() })),
    };
    let mut flat = match (&call.question, &reply.answer) {
        (Question::Order { proposal, .. }, Answer::Order(verdict)) => decided(proposal, verdict),
        (Question::Expire { proposal, .. }, Answer::Expire(verdict)) => decided(proposal, verdict),
        (Question::Scale { proposal, .. }, Answer::Scale(verdict)) => decided(proposal, verdict),
        (_, Answer::Assess(Stance::Claim(fields))) => table(json!({ "answer": "claim", "claims": fields })),
        (_, Answer::Assess(stance)) => table(json!({ "answer": stance })),
        (_, Answer::Handle(Progress::Pending(effects))) => {
            table(json!({ "answer": "pending", "effects": effects }))
        }
        (_, Answer::Handle(progress)) => table(json!({ "answer": progress })),
        (_, Answer::Judge(judgement)) => table(json!({ "answer": judgement })),
        (_, other) => table(json!({ "answer": other })),
    };
    let notes = [
        ("message", Some(json!(reply.message))),
        ("state", reply.state.clone().or_else(|| call.state.clone())),
        ("wake_after", reply.wake_after.map(|span| json!(format_duration(span)))),
    ];
    flat.extend(notes.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    flat.retain(|_, value| !is_nothing(value));
    flat
}

fn decided<P: Serialize>(before: &P, verdict: &Verdict<P>) -> Table {
    let (word, proposal) = match verdict {
        Verdict::Keep => ("keep", before),
        Verdict::Amend(after) => ("amend", after),
        Verdict::Pending => ("pending", before),
    };
    let mut flat = table(json!(proposal));
    flat.insert("answer".into(), word.into());
    flat
}

/// The entries of a JSON object. Anything else has none.
pub fn table(value: Value) -> Table {
    match value {
        Value::Object(table) => table,
        _ => Table::new(),
    }
}

/// TOML has no null, so an empty text, list or table stands for the lack of a value.
pub fn is_nothing(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(table) => table.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Both outcomes a key a line, with `-` and `+` on the keys for which `differs` holds.
pub fn diff(before: &Table, after: &Table, differs: impl Fn(&str) -> bool) -> Vec<(Tone, String)> {
    let mut lines = Vec::new();
    for key in KEYS {
        let line = |table: &Table| table.get(*key).map(|value| format!("{key} = {}", inline(value)));
        if differs(key) {
            let or_none = |line: Option<String>| line.unwrap_or_else(|| format!("no {key}"));
            lines.push((Tone::Bad, format!("- {}", or_none(line(before)))));
            lines.push((Tone::Good, format!("+ {}", or_none(line(after)))));
        } else if let Some(line) = line(after) {
            lines.push((Tone::Plain, format!("  {line}")));
        }
    }
    lines
}

/// A value as inline TOML, ready to be pasted into a case.
fn inline(value: &Value) -> String {
    let bare =
        |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(table) if !table.is_empty() => {
            let entry = |(key, value): (&String, &Value)| match bare(key) {
                true => format!("{key} = {}", inline(value)),
                false => format!("{} = {}", json!(key), inline(value)),
            };
            format!("{{ {} }}", table.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
