//! Reading what people write: group files, sidecars and the values in them.
//!
//! Bytes become text (`text`), text becomes a tree that remembers where each key stands and how
//! each number was spelled (`tree`), and the tree becomes a type (`deserializer`). TOML and JSON
//! meet in the tree, so they give the same values and the same errors.

mod deserializer;
mod error;
mod group;
mod outcome;
pub mod schema;
mod size;
mod text;
mod tree;

use error::KeyError;
pub use error::{InputError, Place, closest};
pub use group::{ExecTable, GroupTable, include_user_data, parse_group, set_variables};
pub use outcome::scripted_outcome;
use serde::de::DeserializeOwned;
pub use size::parse_size;
pub use text::{MAX_FILE_SIZE, decode, decode_secret};
pub use tree::MAX_NESTING;
use tree::{Document, Node};

use crate::Table;
use crate::ports::backend::BackendError;

/// Reads a TOML or JSON file. Give `T` `deny_unknown_fields` to have mistyped keys caught.
///
/// A number or boolean is accepted where text is wanted, as it was spelled, and the reverse.
pub fn parse<T: DeserializeOwned>(file_name: &str, bytes: &[u8]) -> Result<T, InputError> {
    let document = Document::read(file_name, bytes)?;
    deserializer::read(&document.root).map_err(|error| document.explain(error))
}

/// Gives a place to a refusal that came after the file was read: that of `dotted_key`, or of as
/// much of it as the file has.
///
/// A policy refuses its settings in text alone, which names the bad key before a colon. Where
/// `message` names a key of that table in this way, the place is that key's.
pub fn locate(file_name: &str, bytes: &[u8], dotted_key: &str, message: impl Into<String>) -> InputError {
    let error = KeyError::at(dotted_key, error::with_suggestion(message.into()));
    match Document::read(file_name, bytes) {
        Ok(document) => document.explain_closely(error),
        Err(_) => InputError::new(file_name, None, error),
    }
}

/// Reads a `[machine]` table, as forgivingly as [`parse`] reads a file.
pub fn from_table<T: DeserializeOwned>(table: &Table) -> Result<T, BackendError> {
    deserializer::read(&Node::from_table(table))
        .map_err(|KeyError { key, message }| BackendError::Invalid { key, message })
}

#[cfg(test)]
mod tests;
