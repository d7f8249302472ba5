//! A group's `[machine]` table: its revision, and how two versions of it differ.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::ids::{MemberName, Revision};
use crate::input::parse_size;
use crate::stop::StopSignal;
use crate::time::DurationText;
use crate::{Labels, Table};

/// Bytes of the digest that make up a revision.
const REVISION_BYTES: usize = 6;

/// What a group's machines are made from, as the user wrote it: no default is ever filled in, so
/// a new default rolls nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Template {
    pub machine: Table,
    /// The `[member.NAME]` tables.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub overrides: BTreeMap<MemberName, Table>,
}

/// A field that differs between two versions of `[machine]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    /// A dotted path, such as `env.RELEASE`. An array is one field.
    pub field: String,
    /// Any value; null if the field is new.
    pub before: Option<Value>,
    /// Any value; null if the field is removed.
    pub after: Option<Value>,
}

impl Template {
    pub fn revision(&self) -> Revision {
        let mut content = serde_json::json!([self.machine, self.overrides]);
        content.sort_all_objects();
        hex::encode(&Sha256::digest(content.to_string())[..REVISION_BYTES]).into()
    }

    /// Whether both make the same machines, however they are spelled.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        let mut members = self.overrides.keys().chain(other.overrides.keys()).map(Some).chain([None]);
        members.all(|member| changes(&self.for_member(member), &other.for_member(member)).is_empty())
    }

    /// `[machine]` with one member's overrides laid over it.
    pub fn for_member(&self, member: Option<&MemberName>) -> Table {
        let mut table = self.machine.clone();
        if let Some(overrides) = member.and_then(|name| self.overrides.get(name)) {
            overlay(&mut table, overrides);
        }
        table
    }
}

/// Lays `top` over `base`. Tables merge key by key; anything else is replaced.
pub fn overlay(base: &mut Table, top: &Table) {
    for (key, value) in top {
        match (base.get_mut(key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => overlay(below, above),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

/// The fields that differ in more than their spelling, in the order of their paths.
pub fn changes(before: &Table, after: &Table) -> Vec<Change> {
    let mut found = Vec::new();
    collect_changes("", before, after, &mut found);
    found
}

fn collect_changes(prefix: &str, before: &Table, after: &Table, found: &mut Vec<Change>) {
    let empty = Table::new();
    for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let field = format!("{prefix}{key}");
        let (old, new) = (before.get(key), after.get(key));
        let tables = [old, new].map(|value| value.map_or(Some(&empty), Value::as_object));
        // A network's table says that the container joins it, even if it is empty.
        let joins_or_leaves = prefix == "networks." && old.is_some() != new.is_some();
        if let ([Some(old), Some(new)], false) = (tables, joins_or_leaves) {
            collect_changes(&format!("{field}."), old, new, found);
        } else if old != new && canonical(&field, old) != canonical(&field, new) {
            found.push(Change { field, before: old.cloned(), after: new.cloned() });
        }
    }
}

/// One form for all spellings of a field's value. It is `None` for what leaving the field out means.
fn canonical(field: &str, value: Option<&Value>) -> Option<Value> {
    let without = |text: &str, suffix| Value::from(text.strip_suffix(suffix).unwrap_or(text));
    let each_without = |items: &[Value], suffix| {
        items.iter().map(|item| item.as_str().map_or(item.clone(), |text| without(text, suffix))).collect()
    };
    Some(match (field, value?) {
        ("memory" | "disk_size" | "shm_size", Value::String(size)) => {
            parse_size(size).map_or_else(|_| size.as_str().into(), Value::from)
        }
        (
            "stop_grace_period"
            | "healthcheck.interval"
            | "healthcheck.timeout"
            | "healthcheck.start_period"
            | "healthcheck.start_interval",
            span,
        ) => DurationText::deserialize(span).map_or_else(|_| span.clone(), |it| serde_json::json!(it)),
        ("stop_signal", signal) => {
            let text = signal.as_str().map_or_else(|| signal.to_string(), str::to_owned);
            text.parse::<StopSignal>().map_or(text, |it| it.to_string()).into()
        }
        ("healthcheck.test", Value::String(script)) => ["CMD-SHELL", script].as_slice().into(),
        ("image", Value::String(image)) => {
            let name = image.strip_prefix("docker.io/").unwrap_or(image);
            without(name.strip_prefix("library/").unwrap_or(name), ":latest")
        }
        ("dir", Value::String(dir)) if dir != "/" => without(dir, "/"),
        ("network", Value::String(name)) if name == "default" || name == "bridge" => return None,
        ("spot" | "remove_volumes" | "read_only" | "healthcheck.disable", Value::Bool(false)) => return None,
        (
            "ports" | "mounts" | "subnets" | "security_groups" | "networks" | "cap_add" | "cap_drop",
            Value::Array(items),
        ) if items.is_empty() => {
            return None;
        }
        ("ports", Value::Array(ports)) => each_without(ports, "/tcp"),
        ("mounts", Value::Array(mounts)) => sorted(each_without(mounts, ":rw")),
        ("subnets" | "security_groups" | "cap_add" | "cap_drop", names) => sorted(names.clone()),
        (_, value) => value.clone(),
    })
}

fn sorted(mut list: Value) -> Value {
    list.as_array_mut().into_iter().for_each(|items| items.sort_by_cached_key(Value::to_string));
    list
}

/// Whether a `[machine]` table asks for Spot instances.
pub fn is_spot(machine: &Table) -> bool {
    machine.get("spot").is_some_and(|spot| *spot == true)
}

/// The EC2 tag that a changed field is, if it is one.
pub fn tag_of(field: &str) -> Option<&str> {
    field.strip_prefix("tags.")
}

/// The labels (Docker) or tags (EC2) that a `[machine]` table gives its machines.
pub fn labels(machine: &Table) -> Labels {
    let tables = ["labels", "tags"].into_iter().filter_map(|key| machine.get(key)?.as_object());
    tables.flatten().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(text: &str) -> Table {
        serde_json::from_str(text).unwrap()
    }

    #[test]
    fn key_order_does_not_make_a_revision() {
        let revision = |text| Template { machine: table(text), ..Default::default() }.revision();
        assert_eq!(revision(r#"{"a":1,"b":{"c":1,"d":2}}"#), revision(r#"{"b":{"d":2,"c":1},"a":1}"#));
        assert_ne!(revision(r#"{"a":1}"#), revision(r#"{"a":2}"#));
    }

    #[test]
    fn changes_name_the_leaves_of_tables_and_whole_arrays() {
        let before = table(r#"{"command":["a","b"],"dir":"x"}"#);
        let after = table(r#"{"command":["a","c"],"dir":"x","env":{"A":"1","B":"2"}}"#);
        let fields: Vec<_> = changes(&before, &after).into_iter().map(|change| change.field).collect();
        assert_eq!(fields, ["command", "env.A", "env.B"]);
    }

    #[test]
    fn another_spelling_is_no_change_and_another_value_is() {
        for (before, same, other) in [
            (r#"{"memory":"64MiB"}"#, r#"{"memory":"64m"}"#, r#"{"memory":"64MB"}"#),
            (r#"{"stop_signal":3}"#, r#"{"stop_signal":"quit"}"#, r#"{"stop_signal":"SIGINT"}"#),
            (r#"{"stop_grace_period":"90s"}"#, r#"{"stop_grace_period":"1m30s"}"#, r#"{}"#),
            (r#"{"healthcheck":{"test":"ls"}}"#, r#"{"healthcheck":{"test":["CMD-SHELL","ls"]}}"#, r#"{}"#),
            (r#"{"networks":{"a":{}}}"#, r#"{"networks":{"a":{}}}"#, r#"{"networks":{"a":{},"b":{}}}"#),
            (r#"{"disk_size":"1TiB"}"#, r#"{"disk_size":"1024 GiB"}"#, r#"{}"#),
            (
                r#"{"image":"nginx"}"#,
                r#"{"image":"docker.io/library/nginx:latest"}"#,
                r#"{"image":"nginx:1"}"#,
            ),
            (r#"{"ports":["80","81"]}"#, r#"{"ports":["80/tcp","81"]}"#, r#"{"ports":["81","80"]}"#),
            (r#"{"mounts":["a:/a","b:/b"]}"#, r#"{"mounts":["b:/b:rw","a:/a"]}"#, r#"{"mounts":["a:/a"]}"#),
            (r#"{"subnets":["a","b"]}"#, r#"{"subnets":["b","a"]}"#, r#"{"subnets":["a"]}"#),
            (r#"{}"#, r#"{"spot":false,"ports":[],"env":{},"network":"bridge"}"#, r#"{"spot":true}"#),
            (r#"{"env":{"memory":"1k"}}"#, r#"{"env":{"memory":"1k"}}"#, r#"{"env":{"memory":"1KiB"}}"#),
        ] {
            assert_eq!(changes(&table(before), &table(same)), [], "{same}");
            assert_eq!(changes(&table(before), &table(other)).len(), 1, "{other}");
        }
    }

    #[test]
    fn a_member_overrides_single_keys_of_a_table() {
        let template = Template {
            machine: table(r#"{"env":{"A":"1","B":"2"}}"#),
            overrides: [("a".into(), table(r#"{"env":{"B":"3"}}"#))].into(),
        };
        assert_eq!(template.for_member(Some(&"a".into())), table(r#"{"env":{"A":"1","B":"3"}}"#));
        assert_eq!(template.for_member(Some(&"b".into())), template.machine);
    }
}
