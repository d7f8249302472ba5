//! What a module says of itself.

use std::time::Duration;

use reeve_model::is_default;
use reeve_model::policy::{Kind, OnFailure, Scope};
use reeve_model::time::duration;
use serde::{Deserialize, Serialize};

use crate::limits::MAX_TIMEOUT;
use crate::text::one_line;

/// Far more grants or signals than any policy has use for.
const MAX_NAMES: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub version: String,
    pub description: String,
    pub kinds: Vec<Kind>,
    pub priority: i32,
    pub serial: bool,
    #[serde(with = "duration")]
    pub timeout: Duration,
    pub on_failure: OnFailure,
    pub scope: Scope,
    /// The effects for which it asks a grant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signals: Vec<String>,
}

impl Manifest {
    /// Within the limits, and safe to show.
    pub(crate) fn sanitized(mut self) -> Self {
        let names = |names: &[String]| names.iter().take(MAX_NAMES).map(|name| one_line(name)).collect();
        self.kinds.sort();
        self.kinds.dedup();
        Self {
            version: one_line(&self.version),
            description: one_line(&self.description),
            timeout: self.timeout.clamp(Duration::from_millis(1), MAX_TIMEOUT),
            needs: names(&self.needs),
            signals: names(&self.signals),
            ..self
        }
    }
}
