//! What is wrong with a file, where, and what was probably meant.

use std::fmt::{self, Display};

use serde::de::{Expected, Unexpected};
use serde::{Deserialize, Serialize};

/// How much of a key or message is shown. Both may quote the file, which may be anything.
const MAX_SHOWN_CHARACTERS: usize = 1000;

/// A position in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub(super) fn of(text: &str, offset: usize) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Self { line: before.matches('\n').count() + 1, column: line.chars().count() + 1 }
    }
}

/// Shown as `web.toml:7:1: health.intervl: unknown key `intervl`; did you mean `interval`?`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputError {
    pub file: String,
    pub place: Option<Place>,
    /// A dotted path, such as `machine.command[0]`.
    pub key: Option<String>,
    pub message: String,
}

impl InputError {
    pub(super) fn new(file: &str, place: Option<Place>, error: KeyError) -> Self {
        let key = error.key.as_deref().filter(|key| !key.is_empty()).map(printable);
        Self { file: printable(file), place, key, message: printable(&error.message) }
    }
}

impl Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(Place { line, column }) = self.place {
            write!(f, ":{line}:{column}")?;
        }
        if let Some(key) = &self.key {
            write!(f, ": {key}")?;
        }
        write!(f, ": {}", self.message)
    }
}

impl std::error::Error for InputError {}

fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (count, character) in text.chars().enumerate() {
        match character {
            _ if count == MAX_SHOWN_CHARACTERS => return shown + "…",
            _ if character.is_control() => shown.extend(character.escape_debug()),
            _ => shown.push(character),
        }
    }
    shown
}

/// An error that knows its key, but not yet its file.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct KeyError {
    pub key: Option<String>,
    pub message: String,
}

impl KeyError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { key: None, message: message.into() }
    }

    pub fn at(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: Some(key.into()), message: message.into() }
    }

    /// The same error, seen from the table or list that holds its value under `step`.
    pub fn under(self, step: &str) -> Self {
        let key = match self.key {
            None => step.to_owned(),
            Some(rest) if rest.starts_with('[') => format!("{step}{rest}"),
            Some(rest) => format!("{step}.{rest}"),
        };
        Self::at(key, self.message)
    }
}

impl serde::de::Error for KeyError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Map => "a table".to_owned(),
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Unit => "null".to_owned(),
            other => other.to_string(),
        };
        Self::new(format!("expected {expected}, found {found}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("unknown value `{word}`; {}", advice(word, known)))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let meant_for_people: Vec<_> = known.iter().copied().filter(|key| !key.starts_with('$')).collect();
        Self::new(format!("unknown key `{key}`; {}", advice(key, &meant_for_people)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("the key `{key}` is missing"))
    }
}

/// What to write in place of `word`.
pub(super) fn advice(word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None if known.is_empty() => "remove it".to_owned(),
        None => format!("use one of {}", known.join(", ")),
    }
}

/// Adds the likeliest key to serde's own list of those it expected, as policies in Rust give it.
pub(super) fn with_suggestion(message: String) -> String {
    let (_, list) = message.split_once("unknown field ").unwrap_or_default();
    let mut quoted = list.split('`').skip(1).step_by(2);
    match quoted.next().and_then(|word| closest(word, quoted)) {
        Some(meant) => format!("{message}; did you mean `{meant}`?"),
        None => message,
    }
}

/// The known word for which `word` is likeliest to be a slip, if any is close.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let word = plain(word);
    let typos = |candidate: &str| {
        let candidate = plain(candidate);
        let (shorter, longer) = (word.len().min(candidate.len()), word.len().max(candidate.len()));
        if shorter >= 3 && (candidate.contains(&word) || word.starts_with(&candidate)) {
            return Some(longer - shorter);
        }
        let allowed = longer.div_ceil(4).min(shorter / 2);
        // The distance costs the product of the lengths, and the word may be megabytes long.
        (longer - shorter <= allowed)
            .then(|| strsim::osa_distance(&word, &candidate))
            .filter(|distance| *distance <= allowed)
    };
    let near = known.into_iter().filter_map(|candidate| Some((typos(candidate)?, candidate)));
    near.min().map(|(_, candidate)| candidate)
}
