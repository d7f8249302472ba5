//! The format of a record: its content, in an envelope that names the format's version.

use reeve_model::ports::coordinator::{Record, StoreError};
use reeve_model::spec::{ContainerCheck, Health};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::state::{GroupRecord, KnownRevision};

/// A record has the oldest format that can hold it, so that an older host reads all that it can.
pub const FIRST_FORMAT: u32 = 1;
/// The newest that this version reads. It adds the `exec` backend, a check's `headers`, `container = true`,
/// `after` and restarts.
const FORMAT: u32 = 2;

pub fn format_of(record: &GroupRecord) -> u32 {
    let is_new = |health: &Health| !health.headers.is_empty() || health.container == ContainerCheck::Required;
    let mut checks = record.revisions().values().map(KnownRevision::in_force).chain([&record.spec().health]);
    let has_new_keys = record.spec().provider.is_some() || !record.spec().after.is_empty();
    if has_new_keys || record.is_restarting() || checks.any(is_new) { 2 } else { FIRST_FORMAT }
}

#[derive(Serialize, Deserialize)]
pub struct Envelope<T> {
    pub format: u32,
    pub content: T,
}

pub fn encode(content: &impl Serialize) -> String {
    encode_as(FIRST_FORMAT, content)
}

pub fn encode_as(format: u32, content: &impl Serialize) -> String {
    serde_json::to_string(&Envelope { format, content }).expect("records have only text keys")
}

/// Reads a record. `what` names it in an error.
pub fn decode<T: DeserializeOwned>(what: &str, text: &str) -> Result<T, StoreError> {
    let damaged = |error: serde_json::Error| match text {
        "" => StoreError::Damaged(format!("{what} is damaged")),
        _ => StoreError::Damaged(format!("{what} is damaged ({error})")),
    };
    let Format { format } = serde_json::from_str(text).map_err(damaged)?;
    if format > FORMAT {
        let message = format!(
            "{what} is from a newer Reeve: it has format {format}, and this version reads only up to format {FORMAT}, so upgrade it"
        );
        return Err(StoreError::Damaged(message));
    }
    serde_json::from_str::<Envelope<T>>(text).map(|envelope| envelope.content).map_err(damaged)
}

#[derive(Deserialize)]
struct Format {
    format: u32,
}

pub fn decode_record<T: DeserializeOwned>(record: &Record) -> Result<T, StoreError> {
    decode(&format!("the store's record {}", record.key), &record.value)
}

/// Reads a record that can be done without. It is `None` if it is damaged, and an error if it is
/// from a newer Reeve, which can read it.
pub fn salvage<T: DeserializeOwned>(record: &Record) -> Result<Option<T>, StoreError> {
    let is_newer = || serde_json::from_str(&record.value).is_ok_and(|Format { format }| format > FORMAT);
    match decode_record(record) {
        Err(_) if !is_newer() => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Machine;

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let error = decode::<Machine>("the record", r#"{"format":3,"anything":[]}"#).unwrap_err();
        assert!(error.to_string().contains("format 3"), "{error}");
    }

    #[test]
    fn unknown_fields_are_kept() {
        let mut stored: serde_json::Value = serde_json::from_str(&encode(&Machine::default())).unwrap();
        stored["content"]["colour"] = "red".into();
        let machine: Machine = decode("the record", &stored.to_string()).unwrap();
        assert_eq!(serde_json::from_str::<serde_json::Value>(&encode(&machine)).unwrap(), stored);
    }
}
