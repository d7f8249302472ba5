//! What the server and the client agree on: headers, limits, and the bodies that the model lacks.

use std::time::Duration;

use axum::http::HeaderName;
use reeve_model::control::StatusQuery;
use reeve_model::ids::{Digest, GroupName, HostId, PolicyName, Revision};
use reeve_model::ports::coordinator::Leader;
use reeve_model::token::{Scope, TokenRole};
use reeve_model::words;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::error::ErrorBody;
pub use crate::server::{MachinePage, MachineParameters, Sample, TargetGroup, TokenInfo};

/// Names one write, however often it is sent.
pub const REQUEST_ID: HeaderName = HeaderName::from_static("idempotency-key");
/// The host for which a request is meant. Any other refuses it.
pub const FOR_HOST: HeaderName = HeaderName::from_static("reeve-for-host");
/// The host that passed a request on. Such a request is never passed on again.
pub const FORWARDED_BY: HeaderName = HeaderName::from_static("reeve-forwarded-by");

/// The IP address from which that host got the request.
pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("reeve-forwarded-for");
/// How often Prometheus polls, in seconds.
pub const REFRESH_INTERVAL: HeaderName = HeaderName::from_static("x-prometheus-refresh-interval-seconds");

pub const JSON: &str = "application/json";
/// The media type of streams: one JSON value a line.
pub const JSON_LINES: &str = "application/x-ndjson";

/// A stream with nothing to say sends an empty line this often.
pub const HEARTBEAT: Duration = Duration::from_secs(2);

/// The largest body of any request but a restore or an installation.
pub const MAX_REQUEST_SIZE: usize = reeve_model::input::MAX_FILE_SIZE;
/// Room for the largest module in base64, and a sidecar.
pub const MAX_INSTALL_SIZE: usize = 96 << 20;
/// A host makes no backup that it would not restore.
pub const MAX_BACKUP_SIZE: usize = 2 << 30;
pub const MAX_REQUEST_ID_LENGTH: usize = 128;
pub const DEFAULT_DECISIONS: usize = 1000;

/// Asks for the status of all groups, which is short whatever their size.
pub const WITHOUT_MACHINES: StatusQuery = StatusQuery::brief(None);

/// What a host says of itself. It is never forwarded, so it is there without a leader.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HostInfo {
    pub id: HostId,
    pub url: String,
    pub version: String,
    pub leader: Option<Leader>,
    /// Why it knows no leader.
    pub leaderless: Option<String>,
    /// What keeps it from working with its peers.
    pub problem: Option<String>,
}

words! {
    /// What can be done to a rollout without saying more.
    RolloutVerb {
        Pause = "pause",
        Resume = "resume",
        Promote = "promote",
        Undo = "undo",
        Retry = "retry",
        Restart = "restart",
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub size: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    pub policy: PolicyName,
}

/// A part that is left out stays as the cluster has it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Install {
    /// The component or plain module, in base64.
    pub module: Option<String>,
    /// The text of the sidecar.
    pub sidecar: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Adopt {
    /// The backend's ids or names for them.
    pub backend_ids: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    /// Override protection, deferrals, a pause and a halt, but not the budget.
    #[serde(default)]
    pub force: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileParameters {
    /// The name by which errors refer to the file.
    pub file: Option<String>,
    /// Leave a group that exists as it is. It has no effect on a plan.
    pub bootstrap: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusParameters {
    /// Only this group.
    pub group: Option<GroupName>,
    /// Whether to list machines.
    #[schemars(extend("default" = true))]
    pub machines: Option<bool>,
    /// List at most this many of each group's disruptions and machines, those that are not ready first.
    pub limit: Option<usize>,
    /// Send it again after each change.
    pub watch: Option<bool>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EventParameters {
    /// Only this group.
    pub group: Option<GroupName>,
    /// Go on with each new event.
    pub follow: Option<bool>,
    /// Only those of this last span of time, such as `10m`.
    pub since: Option<String>,
    /// Only those after this one, as `EPOCH.SEQUENCE`.
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogParameters {
    /// The `cursor` of an earlier answer. Without it, the answer has the end of the log.
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RolloutParameters {
    /// With `undo`: refuse unless it leads to this revision, the `undo_target` of a status.
    pub to: Option<Revision>,
}

/// The caller makes the secret, so that a request can be repeated and no host ever answers with one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    pub name: String,
    pub role: TokenRole,
    /// The groups to which it is limited.
    #[serde(default)]
    pub groups: Scope,
    /// How long it lasts, such as `90d`.
    pub expires: Option<String>,
    /// The SHA-256 of the secret, in lower-case hex. The secret is `reeve_` and 32 random bytes in hex.
    pub sha256: Digest,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscoveryParameters {
    /// Only these groups, with commas between them.
    pub group: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecisionParameters {
    /// Only this group.
    pub group: Option<GroupName>,
    /// How many to give at most.
    #[schemars(extend("default" = DEFAULT_DECISIONS))]
    pub limit: Option<usize>,
}

/// `BYTES` bytes from the operating system's generator, in hex: a token or an id.
pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system gives random numbers");
    hex::encode(bytes)
}

pub fn new_request_id() -> String {
    random_hex::<16>()
}
