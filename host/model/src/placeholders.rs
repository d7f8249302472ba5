//! `{{reeve.NAME}}` in commands, URLs and machine specs. All other text passes through.
//!
//! Text is rendered once, left to right, so a value that looks like a placeholder stays a value.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::redact::redact;
use crate::{Labels, Table};

const PREFIX: &str = "reeve.";

/// Every placeholder but `secret.NAME`.
pub const NAMES: &[&str] = &[
    "machine",
    "group",
    "member",
    "revision",
    "ip",
    "port",
    "exe",
    "swarm_token",
    "swarm_manager",
    "swarm_managers",
];

/// How much of a malformed placeholder an error quotes.
const QUOTED_CHARACTERS: usize = 80;

/// All but the characters that mean nothing special anywhere in a URL.
pub(crate) const URL_SPECIAL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlaceholderError {
    #[error("{{{{reeve.{0}}}}} is not a placeholder: use one of {names} or secret.NAME", names = NAMES.join(", "))]
    Unknown(String),
    #[error(
        "{0:?} is not a placeholder: write {{{{reeve.NAME}}}} or {{{{reeve.secret.NAME}}}}, \
         with only letters, digits, `-`, `_` and `.` in NAME"
    )]
    Malformed(String),
    #[error("{{{{reeve.{0}}}}} has no value here")]
    Unset(String),
    #[error(
        "the value of {{{{reeve.{0}}}}} has a line break or control character, which a header cannot hold"
    )]
    NotOneLine(String),
}

/// The values of placeholders, by name. Secrets are under `secret.NAME`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Values(BTreeMap<String, String>);

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Values {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Fills in each placeholder as it is.
    pub fn render(&self, text: &str) -> Result<String, PlaceholderError> {
        self.render_with(text, |_, value| Ok(value.to_owned()))
    }

    /// Fills in a URL. Values are percent-encoded, so none can add a segment or a parameter.
    pub fn render_url(&self, text: &str) -> Result<String, PlaceholderError> {
        self.render_with(text, |_, value| Ok(utf8_percent_encode(value, URL_SPECIAL).to_string()))
    }

    /// Fills in a header's value. No value can start another header.
    pub fn render_header(&self, text: &str) -> Result<String, PlaceholderError> {
        self.render_with(text, |name, value| match value.contains(char::is_control) {
            true => Err(PlaceholderError::NotOneLine(name.to_owned())),
            false => Ok(value.to_owned()),
        })
    }

    /// Fills in every string of a JSON value. Keys stay as they are.
    pub fn render_json(&self, value: &Value) -> Result<Value, PlaceholderError> {
        Ok(match value {
            Value::String(text) => self.render(text)?.into(),
            Value::Array(items) => {
                items.iter().map(|item| self.render_json(item)).collect::<Result<_, _>>()?
            }
            Value::Object(table) => self.render_table(table)?.into(),
            other => other.clone(),
        })
    }

    pub fn render_table(&self, table: &Table) -> Result<Table, PlaceholderError> {
        table.iter().map(|(key, value)| Ok((key.clone(), self.render_json(value)?))).collect()
    }

    /// Its secrets and its join token.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.as_str())
    }

    /// Hides its secrets in `text`.
    pub fn redact(&self, text: &str) -> String {
        redact(self.secrets(), text)
    }

    fn render_with(
        &self,
        text: &str,
        encode: impl Fn(&str, &str) -> Result<String, PlaceholderError>,
    ) -> Result<String, PlaceholderError> {
        let mut rendered = String::with_capacity(text.len());
        let mut rest = text;
        while let Some((before, name, after)) = next_placeholder(rest) {
            check_name(name)?;
            let value = self.get(name).ok_or_else(|| PlaceholderError::Unset(name.to_owned()))?;
            rendered += before;
            rendered += &encode(name, value)?;
            rest = after;
        }
        Ok(rendered + rest)
    }
}

/// Whether a placeholder stands for a secret or the Swarm's join token.
pub fn is_secret(name: &str) -> bool {
    name == "swarm_token" || secret_name(name).is_some()
}

/// `NAME`, for the placeholder `secret.NAME`. It is always a plain file name.
pub fn secret_name(placeholder: &str) -> Option<&str> {
    placeholder.strip_prefix("secret.").filter(|name| !name.is_empty() && !name.starts_with('.'))
}

pub fn check_name(name: &str) -> Result<(), PlaceholderError> {
    match NAMES.contains(&name) || secret_name(name).is_some() {
        true => Ok(()),
        false => Err(PlaceholderError::Unknown(name.to_owned())),
    }
}

/// Refuses text in which something begins like a placeholder and is none. Text is checked where it
/// enters: a stored revision is rendered as it is, so that it always launches the same machine.
pub fn check(text: &str) -> Result<(), PlaceholderError> {
    text.match_indices('{').map(|(start, _)| &text[start..]).try_for_each(|from| {
        let word = from.strip_prefix("{{").and_then(|inside| inside.trim_start().get(..PREFIX.len()));
        match placeholder_at(from) {
            Some((name, _)) => check_name(name),
            None if word.is_some_and(|word| word.eq_ignore_ascii_case(PREFIX)) => {
                let written = from.split_inclusive("}}").next().unwrap_or(from);
                Err(PlaceholderError::Malformed(written.chars().take(QUOTED_CHARACTERS).collect()))
            }
            None => Ok(()),
        }
    })
}

/// As [`check`], for all strings of a JSON value.
pub fn check_json(value: &Value) -> Result<(), PlaceholderError> {
    match value {
        Value::String(text) => check(text),
        Value::Array(items) => items.iter().try_for_each(check_json),
        Value::Object(table) => table.values().try_for_each(check_json),
        _ => Ok(()),
    }
}

/// Fills in each `{{reeve.var.NAME}}`, and leaves all other placeholders.
pub fn fill_variables(text: &str, values: &Labels) -> Result<String, String> {
    let (mut filled, mut rest, mut others) = (String::new(), text, Vec::new());
    while let Some((before, name, after)) = next_placeholder(rest) {
        match name.strip_prefix("var.") {
            Some(variable) => {
                let unset = || format!("{{{{reeve.{name}}}}} has no value: give --var {variable}=VALUE");
                filled += before;
                filled += values.get(variable).ok_or_else(unset)?;
            }
            None => {
                filled += &rest[..rest.len() - after.len()];
                others.push(name);
            }
        }
        rest = after;
    }
    filled += rest;
    // A value may come from a branch's name, and must not be able to ask for a secret.
    match names_in(&filled).eq(others) {
        true => Ok(filled),
        false => Err("the value of a --var would make a placeholder here, which it may not".into()),
    }
}

/// The names of the placeholders in `text`, known or not.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let (_, name, after) = next_placeholder(rest)?;
        rest = after;
        Some(name)
    })
}

/// The names of the placeholders in all strings of a JSON value.
pub fn names_in_json(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => names_in(text).collect(),
        Value::Array(items) => items.iter().flat_map(names_in_json).collect(),
        Value::Object(table) => table.values().flat_map(names_in_json).collect(),
        _ => Vec::new(),
    }
}

/// Splits `text` around its first placeholder.
fn next_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(start, _)| {
        let (name, after) = placeholder_at(&text[start..])?;
        Some((&text[..start], name, after))
    })
}

/// The name of the placeholder that `text` begins with, and what follows it. Spaces inside the
/// braces are allowed.
fn placeholder_at(text: &str) -> Option<(&str, &str)> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let inside = text.strip_prefix("{{")?.trim_start_matches(' ').strip_prefix(PREFIX)?;
    let (name, after) = inside.split_at(inside.find(|c| !in_name(c))?);
    Some((name, after.trim_start_matches(' ').strip_prefix("}}")?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values() -> Values {
        let mut values = Values::default();
        values.set("port", 80);
        values.set("secret.key", "a/b&\"{{reeve.port}}\n");
        values
    }

    #[test]
    fn other_braces_pass_through() {
        let text = "{{.Node.ID}} {{{reeve.port}}} {{ reeve.port }} {{reeve.port";
        assert_eq!(values().render(text).unwrap(), "{{.Node.ID}} {80} 80 {{reeve.port");
    }

    #[test]
    fn a_value_stays_one_value() {
        let values = values();
        assert_eq!(values.render("{{reeve.secret.key}}").unwrap(), "a/b&\"{{reeve.port}}\n");
        assert_eq!(
            values.render_url("/{{reeve.secret.key}}").unwrap(),
            "/a%2Fb%26%22%7B%7Breeve.port%7D%7D%0A"
        );
        assert!(matches!(values.render_header("{{reeve.secret.key}}"), Err(PlaceholderError::NotOneLine(_))));
    }

    #[test]
    fn mistyped_and_missing_names_are_errors() {
        assert_eq!(values().render("{{reeve.prot}}"), Err(PlaceholderError::Unknown("prot".into())));
        assert_eq!(
            values().render("{{reeve.secret...}}"),
            Err(PlaceholderError::Unknown("secret...".into()))
        );
        assert_eq!(values().render("{{reeve.ip}}"), Err(PlaceholderError::Unset("ip".into())));
    }

    #[test]
    fn what_begins_like_a_placeholder_must_be_one() {
        for written in [
            "{{reeve.secret.prod/db}}",
            "{{reeve.secret.my key}}",
            "{{reeve.secret.clé}}",
            "{{ reeve.port | int }}",
            "{{Reeve.port}}",
            "{{\treeve.port}}",
            "{{reeve.port}",
            "{{reeve.port",
        ] {
            let text = format!("{{{{reeve.ip}}}}:{written}");
            assert_eq!(check(&text), Err(PlaceholderError::Malformed(written.into())));
            assert_eq!(values().render(written).unwrap(), written, "a stored revision must still launch");
        }
        assert_eq!(check("{{.Node.ID}} {{{reeve.port}}} {{ reeve.secret.a-b.c }} {{reeves}} {{éééé"), Ok(()));
    }

    #[test]
    fn secrets_are_redacted_in_every_form_they_are_sent_in() {
        let values = values();
        let text = "{{reeve.secret.key}}";
        let in_json = values.render_json(&text.into()).unwrap().to_string();
        let echoed = [values.render(text).unwrap(), values.render_url(text).unwrap(), in_json].join(" 80 ");
        assert_eq!(values.redact(&echoed), "[secret] 80 [secret] 80 \"[secret]\"");
    }

    proptest! {
        #[test]
        fn text_without_a_placeholder_is_unchanged(text in r"(\{|\}|reeve\.|port| |é|\PC){0,24}") {
            let rendered = values().render(&text);
            if names_in(&text).next().is_none() {
                prop_assert_eq!(rendered, Ok(text));
            }
        }
    }
}
