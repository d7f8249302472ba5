//! What a case expects: some of an outcome's keys, and nothing about the rest.

use reeve_model::Table;
use reeve_model::input::closest;
use reeve_model::time::{format_duration, parse_duration};
use serde_json::Value;

use super::KeyError;
use crate::authoring::outcome::{self, KEYS, is_nothing};
use crate::output::Tone;

/// Keys that hold prose, of which a case need quote only a part.
const PROSE: [&str; 3] = ["message", "error", "log"];

pub struct Expectation(Table);

impl Expectation {
    pub fn read(mut table: Table) -> Result<Self, KeyError> {
        if table.is_empty() {
            return Err(KeyError::new("", "say what to expect, such as `expect = { answer = \"keep\" }`"));
        }
        if let Some(key) = table.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let advice = match closest(key, KEYS.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("use one of {}", KEYS.join(", ")),
            };
            return Err(KeyError::new(format!("expect.{key}"), format!("unknown key `{key}`; {advice}")));
        }
        if let Some(Value::String(text)) = table.get_mut("wake_after").filter(|value| !is_nothing(value)) {
            *text =
                format_duration(parse_duration(text).map_err(|why| KeyError::new("expect.wake_after", why))?);
        }
        Ok(Self(table))
    }

    /// A diff against `actual`, or `None` if it is as expected. A failed call never is, unless the
    /// case names its error.
    pub fn differences(&self, mut actual: Table, log: &str) -> Option<Vec<(Tone, String)>> {
        if self.0.contains_key("log") {
            actual.insert("log".into(), log.into());
        }
        let differs = |key: &str| match (self.0.get(key), actual.get(key).unwrap_or(&Value::Null)) {
            (None, found) => key == "error" && !found.is_null(),
            (Some(Value::String(part)), Value::String(text)) if PROSE.contains(&key) && !part.is_empty() => {
                !text.contains(part)
            }
            (Some(expected), found) => !fits(expected, found),
        };
        KEYS.iter().any(|key| differs(key)).then(|| outcome::diff(&self.0, &actual, differs))
    }
}

/// Tables may have more keys than are expected. Lists must have the same items in the same order.
fn fits(expected: &Value, found: &Value) -> bool {
    match (expected, found) {
        (Value::Object(expected), Value::Object(found)) if !expected.is_empty() => {
            // Or else `{ drain = {} }` would fit any effect.
            let lacks = |value: &Value| !value.is_object() && is_nothing(value);
            expected
                .iter()
                .all(|(key, value)| found.get(key).map_or(lacks(value), |found| fits(value, found)))
        }
        (Value::Array(expected), Value::Array(found)) => {
            expected.len() == found.len() && expected.iter().zip(found).all(|(one, other)| fits(one, other))
        }
        (Value::Number(expected), Value::Number(found)) if expected.is_f64() || found.is_f64() => {
            expected.as_f64() == found.as_f64()
        }
        (expected, Value::Null) => is_nothing(expected),
        _ => expected == found,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::authoring::outcome::table;

    fn passes(expected: Value, actual: Value) -> bool {
        Expectation::read(table(expected)).unwrap().differences(table(actual), "a line\n").is_none()
    }

    #[test]
    fn only_what_is_named_must_match() {
        let actual = json!({
            "answer": "pending", "message": "asking the service", "wake_after": "1m30s",
            "effects": [{ "http": { "url": "http://a/", "json": { "n": 1 } } }],
        });
        for expected in [
            json!({ "message": "the service", "log": "line", "wake_after": "90s", "state": {} }),
            json!({ "effects": [{ "http": { "json": { "n": 1.0 }, "body": "" } }] }),
        ] {
            assert!(passes(expected.clone(), actual.clone()), "{expected}");
        }
        for expected in [
            json!({ "answer": "pend" }),
            json!({ "effects": [] }),
            json!({ "effects": [{ "drain": {} }] }),
            json!({ "effects": [{ "http": { "url": "http://" } }] }),
            json!({ "message": "" }),
            json!({ "error": "trap" }),
        ] {
            assert!(!passes(expected.clone(), actual.clone()), "{expected}");
        }
    }

    #[test]
    fn a_failed_call_does_not_pass_for_an_empty_answer() {
        let trapped = json!({ "error": "trap: index out of range" });
        assert!(!passes(json!({ "rotate": [] }), trapped.clone()));
        assert!(passes(json!({ "error": "out of range" }), trapped));
    }

    #[test]
    fn an_expectation_that_could_not_fail_is_refused() {
        assert!(Expectation::read(Table::new()).is_err());
        let mistyped = Expectation::read(table(json!({ "rotat": [] }))).err().unwrap();
        assert!(mistyped.message.contains("did you mean `rotate`"));
    }
}
