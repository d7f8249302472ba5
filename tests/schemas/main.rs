//! Generates the published schemas from the types, and fails if a committed copy is stale.
//!
//! The host embeds the committed `openapi.json`, so none of this is in the binary. The `operate`
//! suite holds both files against the parser, the router and a real host's answers.

#[cfg(feature = "ec2")]
mod group;
mod openapi;
mod plain;

use std::{env, fs};

use reeve_support::workspace_dir;
use schemars::Schema;
use serde_json::{Value, json};

const REWRITE: &str = "REEVE_WRITE_SCHEMAS=1 cargo test --workspace --features reeve/ec2 --test schemas";
/// Nested values that fit in this many columns stay on one line.
const WIDTH: usize = 140;

#[test]
fn the_api_description_is_current() {
    assert_current("host/api/openapi.json", &openapi::generate());
}

#[test]
fn the_schema_of_plain_policies_is_current() {
    assert_current("docs/plain-policy.schema.json", &plain::generate());
}

#[test]
#[cfg(feature = "ec2")]
fn the_group_schema_is_current() {
    assert_current("docs/group.schema.json", &group::generate());
}

fn assert_current(name: &str, generated: &Value) {
    let (path, text) = (workspace_dir().join(name), format_json(generated, "", 0) + "\n");
    if fs::read_to_string(&path).is_ok_and(|committed| committed.lines().eq(text.lines())) {
        return;
    }
    assert!(env::var_os("REEVE_WRITE_SCHEMAS").is_some(), "{name} is stale. Rewrite it with:\n{REWRITE}");
    fs::write(path, text).unwrap();
}

/// Takes a third of the lines that serde's pretty form does. `column` is where the value starts.
fn format_json(value: &Value, indent: &str, column: usize) -> String {
    let (open, close, items): (_, _, Vec<_>) = match value {
        Value::Array(items) => ('[', ']', items.iter().map(|item| (String::new(), item)).collect()),
        Value::Object(map) => {
            ('{', '}', map.iter().map(|(key, it)| (format!("{}: ", json!(key)), it)).collect())
        }
        _ => return value.to_string(),
    };
    let is_flat = items.iter().all(|(_, item)| !item.is_array() && !item.is_object());
    let inner = format!("{indent}  ");
    let format =
        |(key, item): &(String, &Value)| key.clone() + &format_json(item, &inner, inner.len() + key.len());
    let items: Vec<_> = items.iter().map(format).collect();
    let line = format!("{open}{}{close}", items.join(", "));
    if is_flat || (column + line.len() <= WIDTH && !line.contains('\n')) {
        return line;
    }
    format!("{open}\n{inner}{}\n{indent}{close}", items.join(&format!(",\n{inner}")))
}

/// For what comes from TOML or a query, or is an answer of the API.
fn simplify(schema: &mut Schema) {
    tidy(schema);
    let Some(schema) = schema.as_object_mut() else { return };
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    properties.filter(|(key, _)| !required.contains(&json!(key))).for_each(|(_, it)| forbid_null(it));
}

/// Takes out of one schema what `schemars` says about Rust rather than about JSON.
fn tidy(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, value| match key.as_str() {
        "format" => value == "date-time",
        "additionalProperties" => value != true,
        "default" => ![json!(null), json!(""), json!([]), json!({})].contains(value),
        _ => true,
    });
    // A `words!` enum lists its words, so all that `oneOf` adds is their doc comments.
    let variants = if schema.contains_key("enum") { schema.remove("oneOf") } else { None };
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
        for variant in variants.iter().flat_map(Value::as_array).flatten() {
            if let (Some(word), Some(meaning)) = (variant["const"].as_str(), variant["description"].as_str())
            {
                *description += &format!("\n- `{word}`: {}", meaning.replace('\n', " "));
            }
        }
    }
}

/// An `Option` that may be left out is left out: neither TOML nor a query has a null.
fn forbid_null(property: &mut Value) {
    let Some(property) = property.as_object_mut() else { return };
    if property.get("anyOf").is_some_and(|choices| choices[1] == json!({"type": "null"})) {
        let inner = property.remove("anyOf").unwrap()[0].take();
        for (key, value) in inner.as_object().unwrap() {
            property.entry(key).or_insert(value.clone());
        }
    }
    if let Some(Value::Array(words)) = property.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if let Some(Value::Array(types)) = property.get_mut("type") {
        types.retain(|name| name != "null");
        if types.len() == 1 {
            property["type"] = types.remove(0);
        }
    }
}
