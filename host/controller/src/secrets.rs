//! The secrets that this host has filled in, so that none shows in what comes back.

use std::collections::VecDeque;

use parking_lot::Mutex;
use reeve_model::placeholders::Values;
use reeve_model::redact::{SHORTEST_PART, redact};
use serde_json::Value;

/// How many values are remembered. A machine can print one long after its file has changed.
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct KnownSecrets(Mutex<VecDeque<String>>);

impl KnownSecrets {
    pub fn remember(&self, values: &Values) {
        let mut known = self.0.lock();
        for secret in values.secrets() {
            known.retain(|it| it != secret);
            known.push_front(secret.to_owned());
        }
        known.truncate(REMEMBERED);
    }

    pub fn hide(&self, text: &mut String) {
        self.hide_from(0, text);
    }

    /// For output that a policy reads, in which a short secret of another's would be any word or number.
    pub fn hide_in_output(&self, output: &mut Value) {
        match output {
            Value::String(text) => self.hide_from(SHORTEST_PART, text),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.hide_in_output(field)),
            _ => {}
        }
    }

    fn hide_from(&self, length: usize, text: &mut String) {
        if !text.is_empty() {
            *text = redact(self.0.lock().iter().map(String::as_str).filter(|it| it.len() >= length), text);
        }
    }
}
