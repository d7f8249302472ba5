//! The short forms that cases may use, written out as the model has them.

use reeve_model::Table;
use reeve_model::input::parse_size;
use reeve_model::time::{Timestamp, parse_duration};
use serde_json::{Value, json};

use super::KeyError;

const NANO_CPUS: f64 = 1e9;

/// Tables whose keys are the user's own, so that an `age` in one is no short form.
const VERBATIM: [&str; 7] = ["settings", "state", "signals", "changes", "labels", "engine_labels", "generic"];

/// Replaces spans before `now` with times, `cpus` with `nano_cpus` and sizes with bytes.
pub fn expand(scene: &mut Table, now: Timestamp) -> Result<(), KeyError> {
    expand_table(scene, "", now)
}

fn expand_table(table: &mut Table, parent: &str, now: Timestamp) -> Result<(), KeyError> {
    for (key, mut value) in std::mem::take(table) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let ago = || parse_duration(&text).map(|span| json!(now.minus(span)));
        let (name, expanded) = match (parent, key.as_str()) {
            ("", "elapsed") => ("started_at", ago()),
            ("machine" | "machines", "age") => ("launched_at", ago()),
            ("tasks" | "pending", "age") => ("created_at", ago()),
            ("node", "idle") => ("idle_since", ago()),
            ("capacity" | "reservations", "cpus") => ("nano_cpus", nano_cpus(&text)),
            ("capacity" | "reservations", "memory") if value.is_string() => {
                ("memory", parse_size(&text).map(Value::from))
            }
            (_, name) if VERBATIM.contains(&name) => (name, Ok(value)),
            (_, name) => {
                expand_value(&mut value, name, now).map_err(|error| error.under(name))?;
                (name, Ok(value))
            }
        };
        table.insert(name.to_owned(), expanded.map_err(|why| KeyError::new(&key, why))?);
    }
    Ok(())
}

fn expand_value(value: &mut Value, key: &str, now: Timestamp) -> Result<(), KeyError> {
    match value {
        Value::Object(table) => expand_table(table, key, now),
        Value::Array(items) => items.iter_mut().enumerate().try_for_each(|(index, item)| {
            expand_value(item, key, now).map_err(|error| error.under(&format!("[{index}]")))
        }),
        _ => Ok(()),
    }
}

fn nano_cpus(text: &str) -> Result<Value, String> {
    let cpus = text.parse::<f64>().ok().filter(|cpus| cpus.is_finite() && *cpus >= 0.0);
    cpus.map(|cpus| json!((cpus * NANO_CPUS).round() as u64))
        .ok_or_else(|| format!("{text:?} is not a number of CPUs such as 2 or 0.5"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::authoring::outcome::table;

    #[test]
    fn short_forms_are_expanded_only_where_they_have_a_meaning() {
        let mut scene = table(json!({
            "settings": { "machine": { "age": "1s" } },
            "machines": [{ "age": "2s", "labels": { "age": "old" },
                           "node": { "capacity": { "cpus": 0.5, "memory": "1KiB" } } }],
        }));
        expand(&mut scene, Timestamp(5000)).unwrap();
        let expected = json!({
            "settings": { "machine": { "age": "1s" } },
            "machines": [{ "launched_at": Timestamp(3000), "labels": { "age": "old" },
                           "node": { "capacity": { "nano_cpus": 500_000_000, "memory": 1024 } } }],
        });
        assert_eq!(Value::Object(scene), expected);
    }

    #[test]
    fn a_bad_age_is_named_by_its_path() {
        let mut scene = table(json!({ "machines": [{}, { "age": 25 }] }));
        let error = expand(&mut scene, Timestamp(0)).unwrap_err();
        assert_eq!(error.key, "machines[1].age");
        assert!(error.message.contains("no unit"));
    }
}
