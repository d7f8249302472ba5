//! The `[machine]` table of the `exec` backend. Only `settings` makes a revision, so the other keys
//! move to the group's spec.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::under;
use crate::Table;
use crate::input::deserializer;
use crate::input::error::KeyError;
use crate::input::schema::Arguments;
use crate::input::tree::Node;
use crate::placeholders::{names_in, names_in_json, secret_name};
use crate::spec::Provider;
use crate::template::Template;
use crate::time::{DurationText, format_duration};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(20 * 60);

const SETTINGS: &str = "settings";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecTable {
    /// The provider. It is run with one more argument: create, list or delete.
    #[schemars(with = "Arguments")]
    command: Vec<String>,
    /// Given to every call. Changing it rolls nothing.
    #[serde(default)]
    connection: Table,
    /// Given to create. Changing it rolls the group.
    #[serde(default, rename = "settings")]
    _settings: Table,
    /// How long one call may take.
    #[schemars(extend("default" = DurationText(DEFAULT_TIMEOUT)))]
    timeout: Option<DurationText>,
}

pub(super) fn take(template: &mut Template) -> Result<Provider, KeyError> {
    for (member, table) in &template.overrides {
        if let Some(key) = table.keys().find(|key| *key != SETTINGS) {
            let message = "the members of a group share its provider, so they can differ only in `settings`";
            return Err(KeyError::at(format!("member.{member}.{key}"), message));
        }
    }
    let provider = deserializer::read(&Node::from_table(&template.machine)).and_then(ExecTable::check);
    template.machine.retain(|key, _| key == SETTINGS);
    provider.map_err(under("machine"))
}

impl ExecTable {
    fn check(self) -> Result<Provider, KeyError> {
        let Self { command, connection, timeout, .. } = self;
        let timeout = timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
        if command.first().is_none_or(String::is_empty) {
            return Err(KeyError::at("command", r#"name a program, as in command = ["./my-provider"]"#));
        }
        if command.iter().any(|word| names_in(word).next().is_some()) {
            return Err(KeyError::at("command", "it can hold no placeholder: pass secrets in `connection`"));
        }
        if let Some(name) = connection.values().flat_map(names_in_json).find(|it| secret_name(it).is_none()) {
            let message = format!(
                "{{{{reeve.{name}}}}} has no value in a call for no one machine: move it to `settings`"
            );
            return Err(KeyError::at("connection", message));
        }
        if timeout.is_zero() || timeout > LONGEST_TIMEOUT {
            let message = format!("it must be above zero, and at most {}", format_duration(LONGEST_TIMEOUT));
            return Err(KeyError::at("timeout", message));
        }
        Ok(Provider { command, connection, timeout })
    }
}
