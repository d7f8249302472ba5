//! Reeve's vocabulary: the types that every other crate shares, and the ports through which the
//! controller reaches the world. Nothing here does I/O or names a runtime or a client library.

pub mod control;
pub mod credential;
pub mod effect;
pub mod event;
pub mod exclusive;
pub mod ids;
pub mod input;
pub mod log;
pub mod notify;
pub mod order;
pub mod placeholders;
pub mod policy;
pub mod ports;
pub mod redact;
pub mod serving;
pub mod spec;
pub mod status;
pub mod stop;
pub mod template;
pub mod time;
pub mod token;
pub mod urls;

use std::collections::BTreeMap;
use std::error::Error;

// So that `words!` finds the derive by one path, in this crate and in those that lack it.
extern crate self as reeve_model;
#[doc(hidden)]
pub use schemars;

/// Names and values, in the order of their names.
pub type Labels = BTreeMap<String, String>;

/// A JSON object.
pub type Table = serde_json::Map<String, serde_json::Value>;

/// Whether a value can be left out when serialising, because reading it back gives the same.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The innermost cause of an error. The outer ones mostly name the layers of a client library.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&cause| cause.source()).last().unwrap_or(error).to_string()
}
