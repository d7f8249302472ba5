//! `[machine]` and `[member.NAME]`: what holds for them whatever the backend.

use std::collections::BTreeMap;

use serde_json::Value;

use super::under;
use crate::Table;
use crate::ids::MemberName;
use crate::input::error::{KeyError, advice, closest};
use crate::input::tree::{Content, Node};
use crate::placeholders::{self, PlaceholderError, Values};
use crate::ports::backend::RESERVED_PREFIX;
use crate::template::Template;

/// The keys under which everything is text, so that `8080` and `"8080"` make one revision.
const TEXT_KEYS: &[&str] = &["env", "labels", "tags", "command", "entrypoint", "user", "ports"];

/// Gives one form to what can be written in several. To TOML, `com.example.tier = 1` without quotes
/// is nested tables, but among labels it can only mean one key.
pub(super) fn normalise(root: &mut Node) -> Result<(), KeyError> {
    fn text_keys(name: &str, table: &mut Node) -> Result<(), KeyError> {
        for (key, node) in table.entries_mut().filter(|(key, _)| TEXT_KEYS.contains(key)) {
            node.stringify();
            node.flatten().map_err(|error| error.under(key).under(name))?;
        }
        Ok(())
    }
    root.entries_mut().try_for_each(|(key, node)| match key {
        "machine" | "swarm" => text_keys(key, node),
        "member" => {
            node.entries_mut().try_for_each(|(name, table)| text_keys(name, table)).map_err(under(key))
        }
        _ => Ok(()),
    })
}

pub(super) fn check_placeholders(node: &Node) -> Result<(), KeyError> {
    match &node.content {
        Content::Text(text) => placeholders::check(text).map_err(|error| {
            let meant = match &error {
                PlaceholderError::Unknown(name) => closest(name, placeholders::NAMES.iter().copied()),
                _ => None,
            };
            KeyError::new(match meant {
                Some(meant) => format!("{error}; did you mean {{{{reeve.{meant}}}}}?"),
                None => error.to_string(),
            })
        }),
        Content::List(items) => (items.iter().enumerate()).try_for_each(|(index, item)| {
            check_placeholders(item).map_err(|it| it.under(&format!("[{index}]")))
        }),
        Content::Table(entries) => {
            entries.iter().try_for_each(|(key, value)| check_placeholders(value).map_err(under(key)))
        }
        _ => Ok(()),
    }
}

pub(super) fn template(
    machine: Table,
    overrides: BTreeMap<MemberName, Table>,
    members: &[MemberName],
) -> Result<Template, KeyError> {
    let mut template =
        Template { machine: checked(machine).map_err(under("machine"))?, ..Template::default() };
    let mut names: Vec<_> = members.iter().map(MemberName::as_str).collect();
    names.sort_unstable();
    for (name, table) in overrides {
        let key = format!("member.{name}");
        if names.binary_search(&name.as_str()).is_err() {
            let advice = advice(name.as_str(), &names);
            return Err(KeyError::at(key, format!("`{name}` is not in `members`; {advice}")));
        }
        let table = checked(table).map_err(under(&key))?;
        // An empty table changes no machine, so it must not change the revision.
        if !table.is_empty() {
            template.overrides.insert(name, table);
        }
    }
    Ok(template)
}

fn checked(mut table: Table) -> Result<Table, KeyError> {
    // JSON's way to leave a key out.
    table.retain(|_, value| !value.is_null());
    for inner in table.values_mut().filter_map(Value::as_object_mut) {
        inner.retain(|_, value| !value.is_null());
    }
    for (key, value) in &mut table {
        if let Some(plain) = plain_form(key, value) {
            *value = plain;
        }
    }
    // Before placeholders are filled in, so that no value can become two words.
    if let Some(Value::String(line)) = table.get("entrypoint") {
        let mut unspaced = Values::default();
        placeholders::names_in(line).for_each(|name| unspaced.set(name, format!("{{{{reeve.{name}}}}}")));
        let line = unspaced.render(line).map_err(|error| KeyError::at("entrypoint", error.to_string()))?;
        let words = shlex::split(&line).ok_or_else(|| KeyError::at("entrypoint", "a quote is not closed"))?;
        table["entrypoint"] = words.into();
    }
    for key in ["labels", "tags"] {
        if let Some(labels) = table.get(key).and_then(|value| value.as_object()) {
            check_labels(labels.keys()).map_err(under(key))?;
        }
    }
    Ok(table)
}

/// For the keys that are not text, so that `2`, `2.0` and `"2"` make one revision. What cannot be
/// read is left for the backend to refuse.
fn plain_form(key: &str, value: &Value) -> Option<Value> {
    match key {
        "cpus" => {
            let cpus = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
            // A whole float is shown without its fraction, and so is read back as an integer.
            cpus.to_string().parse().ok().map(Value::Number)
        }
        "spot" | "read_only" | "init" => value.as_str()?.parse().ok().map(Value::Bool),
        _ => None,
    }
}

pub(super) fn check_labels<'a>(mut keys: impl Iterator<Item = &'a String>) -> Result<(), KeyError> {
    match keys.find(|key| key.starts_with(RESERVED_PREFIX)) {
        Some(key) => Err(KeyError::at(
            key,
            format!(
                "`{key}` is reserved, like every key that starts with `{RESERVED_PREFIX}`: choose another"
            ),
        )),
        None => Ok(()),
    }
}
