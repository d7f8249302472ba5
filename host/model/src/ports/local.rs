//! What a leader does from its own computer: probes, effects, secrets, signals and the journal.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::Labels;
use crate::effect::{Exec, ExecOutput, Grants, Http, HttpOutput};
use crate::ids::{Epoch, GroupName};
use crate::placeholders::Values;
use crate::policy::Decision;
use crate::spec::{Check, SignalSpec};

/// One machine's health check.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub check: Check,
    /// For an `http` check, with their placeholders still in them.
    pub headers: Labels,
    /// For the check's placeholders. `machine` is always set.
    pub values: Values,
    pub interval: Duration,
    pub timeout: Duration,
    /// The group's base directory, in which an `exec` check runs.
    pub base_dir: Arc<Path>,
    /// A proxy may accept a `tcp` check's connection, and then close it for lack of a server.
    pub proxied: bool,
}

/// What one probe found. The text has its secrets redacted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProbeResult {
    Passed,
    /// The machine failed its check, with this output.
    Failed(String),
    /// The host could not make the probe, for this reason. That says nothing about the machine.
    Unknown(String),
}

pub trait Prober: Send + Sync {
    /// Probes for as long as the stream is held. It yields the first result and each that differs
    /// from the one before.
    fn watch(&self, probe: Probe) -> BoxStream<'static, ProbeResult>;
}

/// What an `exec` or `http` effect runs with.
#[derive(Clone, Debug)]
pub struct EffectContext {
    /// The same each time that this effect is run, on any leader.
    pub key: String,
    pub epoch: Epoch,
    pub timeout: Duration,
    /// For the request's placeholders, secrets included.
    pub values: Values,
    pub grants: Grants,
    /// The group's base directory, in which a command runs.
    pub base_dir: Arc<Path>,
    /// If the host is killed, its command is too, and does not run on until its timeout.
    pub ends_with_host: bool,
}

/// Runs effects. Output and errors come back capped, with secrets redacted. Dropping the future
/// ends the command or request.
#[async_trait]
pub trait Effects: Send + Sync {
    async fn exec(&self, exec: &Exec, context: &EffectContext) -> Result<ExecOutput, String>;

    /// A redirect is an error, so that no handler takes the answer of another page for consent.
    async fn http(&self, http: &Http, context: &EffectContext) -> Result<HttpOutput, String>;
}

#[async_trait]
pub trait Secrets: Send + Sync {
    /// The present value of `secret.NAME`, or why there is none.
    async fn read(&self, name: &str) -> Result<String, String>;

    /// The values of all that can be read, for hiding them.
    async fn all(&self) -> Result<Vec<String>, String>;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub value: f64,
    /// Why the value may cover only a part of what was asked for.
    pub partial: Option<String>,
}

impl From<f64> for Reading {
    fn from(value: f64) -> Self {
        Self { value, partial: None }
    }
}

#[async_trait]
pub trait Signals: Send + Sync {
    /// Reads one finite number. No result, several results and NaN are all errors.
    async fn read(&self, signal: &SignalSpec, values: &Values) -> Result<Reading, String>;
}

/// This host's record of policy calls, within a size limit.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Never blocks or fails: what does not fit is dropped.
    fn record(&self, decision: Decision);

    /// The newest `limit` decisions, oldest first.
    async fn read(&self, group: Option<&GroupName>, limit: usize) -> Result<Vec<Decision>, String>;
}
