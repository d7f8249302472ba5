//! A TOML or JSON file as a tree that knows where its keys stand and how its numbers were spelled.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Number, Value};
use toml::de::{DeTable, DeValue};

use super::error::{InputError, KeyError, Place};
use super::text::{MAX_FILE_SIZE, decode};
use crate::Table;

/// How deep tables and lists may nest.
pub const MAX_NESTING: usize = 32;

/// The longest path of tables that is read as part of a dotted key.
const MAX_PREFIX: usize = 256;

/// How many of a message's first parts may be a key: the host may put one before the policy's own.
const MAX_HEADINGS: usize = 2;

const FENCE_HINT: &str = "; remove the ``` lines that came with it from a page";

pub(super) struct Document<'a> {
    file_name: &'a str,
    pub text: String,
    pub is_json: bool,
    pub root: Node,
}

pub(super) struct Node {
    /// Where its key starts, or the value itself if it is in a list.
    offset: usize,
    value: Range<usize>,
    pub content: Content,
}

pub(super) enum Content {
    Null,
    Boolean(bool),
    /// With its spelling, unless that was lost before it came here.
    Number(Number, Option<String>),
    Text(String),
    List(Vec<Node>),
    /// In the order of the file.
    Table(Vec<(String, Node)>),
}

/// Why text is not a tree, and at which offset.
struct Malformed(usize, String);

impl<'a> Document<'a> {
    pub fn read(file_name: &'a str, bytes: &[u8]) -> Result<Self, InputError> {
        let refuse = |message: String| InputError::new(file_name, None, KeyError::new(message));
        if bytes.len() > MAX_FILE_SIZE {
            return Err(refuse(format!("the file is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20)));
        }
        let text = decode(bytes).map_err(refuse)?.into_owned();
        let is_json = text.trim_start().starts_with('{') || file_name.to_lowercase().ends_with(".json");
        match if is_json { json_root(&text) } else { toml_root(&text) } {
            Ok(root) => Ok(Self { file_name, text, is_json, root }),
            Err(Malformed(offset, message)) => {
                Err(InputError::new(file_name, Some(Place::of(&text, offset)), KeyError::new(message)))
            }
        }
    }

    pub fn explain(&self, error: KeyError) -> InputError {
        let found = error.key.as_deref().and_then(|key| self.root.nearest(key));
        InputError::new(self.file_name, found.map(|(_, node)| Place::of(&self.text, node.offset)), error)
    }

    /// As `explain`, but at a key below the error's if its message names one before a colon.
    pub fn explain_closely(&self, error: KeyError) -> InputError {
        let table = error.key.as_deref().and_then(|key| self.root.nearest(key));
        let table = table.filter(|(left_over, _)| *left_over == 0);
        let named = table.and_then(|(_, table)| {
            let (headings, _) = error.message.rsplit_once(": ")?;
            headings.split(": ").take(MAX_HEADINGS).find_map(|heading| table.nearest(heading))
        });
        match named {
            Some((_, node)) => {
                InputError::new(self.file_name, Some(Place::of(&self.text, node.offset)), error)
            }
            None => self.explain(error),
        }
    }
}

impl Node {
    pub fn from_table(table: &Table) -> Self {
        let entries = table.iter().map(|(key, value)| (key.clone(), Self::from_value(value)));
        Self { offset: 0, value: 0..0, content: Content::Table(entries.collect()) }
    }

    fn from_value(value: &Value) -> Self {
        let content = match value {
            Value::Null => Content::Null,
            Value::Bool(value) => Content::Boolean(*value),
            Value::Number(number) => {
                Content::Number(number.clone(), (!number.is_f64()).then(|| number.to_string()))
            }
            Value::String(text) => Content::Text(text.clone()),
            Value::Array(items) => Content::List(items.iter().map(Self::from_value).collect()),
            Value::Object(table) => return Self::from_table(table),
        };
        Self { offset: 0, value: 0..0, content }
    }

    /// Where its key and its value stand in the text.
    pub fn span(&self) -> Range<usize> {
        self.offset..self.value.end
    }

    pub fn value_span(&self) -> Range<usize> {
        self.value.clone()
    }

    /// The entries of a table. Anything else has none.
    pub fn entries(&self) -> &[(String, Node)] {
        match &self.content {
            Content::Table(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// Text as it is, and a number or boolean as it was spelled.
    pub fn as_text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) | Content::Number(_, Some(text)) => Some(text),
            Content::Boolean(value) => Some(if *value { "true" } else { "false" }),
            _ => None,
        }
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = (&str, &mut Node)> {
        let entries = match &mut self.content {
            Content::Table(entries) => entries.as_mut_slice(),
            _ => &mut [],
        };
        entries.iter_mut().map(|(key, node)| (key.as_str(), node))
    }

    /// Turns every number and boolean in here into text.
    pub fn stringify(&mut self) {
        if let Some(text) = self.as_text() {
            self.content = Content::Text(text.to_owned());
        } else if let Content::List(items) = &mut self.content {
            items.iter_mut().for_each(Self::stringify);
        } else {
            self.entries_mut().for_each(|(_, node)| node.stringify());
        }
    }

    /// Replaces the tables in this table with their entries, under dotted keys.
    pub fn flatten(&mut self) -> Result<(), KeyError> {
        fn gather(prefix: &str, entries: Vec<(String, Node)>, flat: &mut Vec<(String, Node)>) {
            for (key, node) in entries {
                match node.content {
                    // Each entry gets a copy of the prefix, so a long one could fill the memory.
                    Content::Table(inner) if !inner.is_empty() && prefix.len() + key.len() < MAX_PREFIX => {
                        gather(&format!("{prefix}{key}."), inner, flat);
                    }
                    _ => flat.push((format!("{prefix}{key}"), node)),
                }
            }
        }
        let Content::Table(entries) = &mut self.content else { return Ok(()) };
        gather("", std::mem::take(entries), entries);
        let mut seen = BTreeSet::new();
        match entries.iter().find(|(key, _)| !seen.insert(key)) {
            Some((key, _)) => Err(KeyError::at(key, format!("the key `{key}` is given twice"))),
            None => Ok(()),
        }
    }

    /// The node below this one that matches most of `path`, and how much is left over. Keys may
    /// have dots of their own, as labels do, so each key that fits is tried.
    fn nearest(&self, path: &str) -> Option<(usize, &Node)> {
        fn descend<'a>(node: &'a Node, rest: &str) -> (usize, &'a Node) {
            node.nearest(rest.strip_prefix('.').unwrap_or(rest)).unwrap_or((rest.len(), node))
        }
        match &self.content {
            Content::Table(entries) => (entries.iter())
                .filter_map(|(key, node)| Some((node, path.strip_prefix(key.as_str())?)))
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .map(|(node, rest)| descend(node, rest))
                .min_by_key(|(left_over, _)| *left_over),
            Content::List(items) => {
                let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
                Some(descend(items.get(index.parse::<usize>().ok()?)?, rest))
            }
            _ => None,
        }
    }
}

fn check_depth(depth: usize, offset: usize) -> Result<(), Malformed> {
    match depth > MAX_NESTING {
        true => {
            Err(Malformed(offset, format!("tables and lists nest deeper than the limit of {MAX_NESTING}")))
        }
        false => Ok(()),
    }
}

/// A number that JSON cannot hold stays text, which is right wherever text is wanted and is
/// refused wherever a number is.
fn number(value: Option<Number>, spelling: String) -> Content {
    match value {
        Some(value) => Content::Number(value, Some(spelling)),
        None => Content::Text(spelling),
    }
}

fn toml_root(text: &str) -> Result<Node, Malformed> {
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = text.lines().nth(Place::of(text, offset).line - 1).unwrap_or_default();
        Malformed(offset, format!("not valid TOML: {}{}", error.message(), syntax_hint(line)))
    })?;
    Ok(Node { offset: 0, value: 0..text.len(), content: toml_table(text, table.get_ref(), 0)? })
}

/// The fix for the typos that people most often make on a line of TOML.
fn syntax_hint(line: &str) -> &'static str {
    let value = line.split_once('=').map(|(_, value)| value.trim_start());
    match value {
        _ if line.trim_start().starts_with("```") => FENCE_HINT,
        _ if line.trim_start().starts_with(['/', ';']) => "; a comment starts with #, and JSON has none",
        _ if line.contains(['“', '”', '‘', '’']) => "; use straight quotes",
        _ if line.contains('\u{A0}') => "; replace the no-break space with a plain one",
        None if line.contains(':') => "; write `key = value`",
        Some(value) if value.starts_with(|c: char| c.is_ascii_digit()) => {
            "; a value with a unit needs quotes, as in \"90s\" or \"25%\""
        }
        _ => "",
    }
}

fn toml_table(text: &str, table: &DeTable<'_>, depth: usize) -> Result<Content, Malformed> {
    let entries = table.iter().map(|(key, value)| {
        Ok((key.get_ref().to_string(), toml_node(text, value, key.span().start, depth + 1)?))
    });
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(|(_, node)| node.offset);
    Ok(Content::Table(entries))
}

fn toml_node(
    text: &str,
    value: &toml::Spanned<DeValue<'_>>,
    offset: usize,
    depth: usize,
) -> Result<Node, Malformed> {
    check_depth(depth, offset)?;
    let spelling = || text.get(value.span()).unwrap_or_default().replace('_', "");
    let content = match value.get_ref() {
        DeValue::String(text) => Content::Text(text.to_string()),
        DeValue::Boolean(value) => Content::Boolean(*value),
        DeValue::Datetime(_) => Content::Text(spelling()),
        DeValue::Float(float) => number(float.as_str().parse().ok().and_then(Number::from_f64), spelling()),
        DeValue::Integer(integer) => {
            let value = i128::from_str_radix(integer.as_str(), integer.radix());
            number(value.ok().and_then(Number::from_i128), spelling())
        }
        DeValue::Array(items) => Content::List(
            items
                .iter()
                .map(|item| toml_node(text, item, item.span().start, depth + 1))
                .collect::<Result<_, _>>()?,
        ),
        DeValue::Table(table) => toml_table(text, table, depth)?,
    };
    Ok(Node { offset, value: value.span(), content })
}

fn json_root(text: &str) -> Result<Node, Malformed> {
    let raw = serde_json::from_str(text).map_err(|error| malformed_json(text, 0, &error))?;
    json_node(text, raw, 0, 0)
}

/// `error` came of reading `part`, which starts at `start` in the file.
fn malformed_json(part: &str, start: usize, error: &serde_json::Error) -> Malformed {
    let lines_before: usize =
        part.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let offset = part.floor_char_boundary(lines_before + error.column().saturating_sub(1));
    let hint = match part.split_at(offset) {
        (_, rest) if rest.starts_with("```") => FENCE_HINT,
        (_, rest) if rest.starts_with(['/', '#']) => "; JSON has no comments",
        (before, rest) if rest.starts_with(['}', ']']) && before.trim_end().ends_with(',') => {
            "; remove the comma before this"
        }
        _ => "",
    };
    Malformed(start + offset, format!("not valid JSON: {cause}{hint}"))
}

/// Reads one level at a time: a raw value is a slice of `text`, and so knows its offset.
fn json_node(text: &str, raw: &RawValue, offset: usize, depth: usize) -> Result<Node, Malformed> {
    check_depth(depth, offset)?;
    let start_of = |raw: &RawValue| raw.get().as_ptr().addr() - text.as_ptr().addr();
    let malformed = |raw: &RawValue, error| malformed_json(raw.get(), start_of(raw), &error);
    let string =
        |raw: &RawValue| serde_json::from_str::<String>(raw.get()).map_err(|error| malformed(raw, error));
    let content = match raw.get().as_bytes() {
        [b'{', ..] => {
            let mut reader = serde_json::Deserializer::from_str(raw.get());
            let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
            for (raw_key, value) in
                reader.deserialize_map(RawEntries).map_err(|error| malformed(raw, error))?
            {
                let key = string(raw_key)?;
                if !seen.insert(key.clone()) {
                    return Err(Malformed(start_of(raw_key), format!("the key `{key}` is given twice")));
                }
                entries.push((key, json_node(text, value, start_of(raw_key), depth + 1)?));
            }
            Content::Table(entries)
        }
        [b'[', ..] => {
            let items: Vec<&RawValue> =
                serde_json::from_str(raw.get()).map_err(|error| malformed(raw, error))?;
            let nodes = items.into_iter().map(|item| json_node(text, item, start_of(item), depth + 1));
            Content::List(nodes.collect::<Result<_, _>>()?)
        }
        [b'"', ..] => Content::Text(string(raw)?),
        b"null" => Content::Null,
        b"true" => Content::Boolean(true),
        b"false" => Content::Boolean(false),
        _ => number(raw.get().parse().ok(), raw.get().to_owned()),
    };
    Ok(Node { offset, value: start_of(raw)..start_of(raw) + raw.get().len(), content })
}

struct RawEntries;

impl<'de> Visitor<'de> for RawEntries {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
