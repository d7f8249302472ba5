//! The checks of form that every answer gets, through the WIT or as JSON. Whether it may be done is
//! for the guard to say.

use std::time::Duration;

use reeve_model::effect::{Effect, MAX_EFFECTS};
use reeve_model::input::{MAX_NESTING, from_table};
use reeve_model::policy::{Answer, FailureKind, MAX_POLICY_STATE, PolicyFailure, Reply};
use reeve_model::time::MAX_DURATION;
use serde_json::Value;

use crate::limits::{MAX_EFFECT_REQUEST, MAX_NAME};
use crate::text::one_line;

pub type Checked<T> = Result<T, PolicyFailure>;

pub fn invalid(message: String) -> PolicyFailure {
    PolicyFailure::new(FailureKind::InvalidAnswer, one_line(&message))
}

fn check_limit(what: &str, amount: usize, unit: &str, limit: usize) -> Checked<()> {
    match amount > limit {
        true => Err(PolicyFailure::new(
            FailureKind::Limit,
            format!("{what} has {amount} {unit}; the limit is {limit}"),
        )),
        false => Ok(()),
    }
}

fn span(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds).min(MAX_DURATION)
}

/// The value ends up inside a stored record, which could not be read back if it nested too deep.
fn json(what: &str, text: &str, limit: usize) -> Checked<Value> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(table) => 1 + table.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    check_limit(what, text.len(), "bytes", limit)?;
    let value =
        serde_json::from_str(text).map_err(|error| invalid(format!("{what} is not JSON: {error}")))?;
    check_limit(what, depth(&value), "levels", MAX_NESTING)?;
    Ok(value)
}

pub fn name<T: From<String>>(name: String) -> Checked<T> {
    check_limit("a name in its answer", name.len(), "bytes", MAX_NAME).map(|()| name.into())
}

pub fn names<T: From<String>>(names: Vec<String>) -> Checked<Vec<T>> {
    names.into_iter().map(name).collect()
}

/// `state` is JSON text, and `wake_after` is in milliseconds.
pub fn reply(answer: Answer, message: &str, state: Option<&str>, wake_after: Option<u64>) -> Checked<Reply> {
    Ok(Reply {
        answer,
        message: one_line(message),
        state: state.map(|state| json("its state", state, MAX_POLICY_STATE)).transpose()?,
        wake_after: wake_after.map(span),
    })
}

pub fn effects<T>(given: Vec<T>, read: impl Fn(T) -> Checked<Effect>) -> Checked<Vec<Effect>> {
    check_limit("its answer", given.len(), "effects", MAX_EFFECTS)?;
    given.into_iter().map(read).collect()
}

/// `request` is JSON text, and `timeout` is in milliseconds.
pub fn effect(kind: String, request: &str, timeout: Option<u64>) -> Checked<Effect> {
    let kind: String = name(kind)?;
    let details = json("an effect's request", request, MAX_EFFECT_REQUEST)?;
    let request = from_table(&[(kind.clone(), details)].into_iter().collect())
        .map_err(|error| invalid(format!("the effect `{kind}` cannot be run: {error}")))?;
    Ok(Effect { request, timeout: timeout.map(span) })
}
