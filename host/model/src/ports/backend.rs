//! Where machines come from.
//!
//! A backend cannot check an epoch, so a deposed leader's call may arrive late. Every call here is
//! therefore safe to repeat, and to make after the machine has gone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::ids::{
    Address, BackendId, ClusterName, GroupName, ImageId, Location, MachineId, MemberName, Revision, StoreId,
    TypeName,
};
use crate::log::LogPage;
use crate::placeholders::Values;
use crate::policy::MachineType;
use crate::spec::Provider;
use crate::time::Timestamp;
use crate::{Labels, Table};

/// Labels and tags with this prefix are Reeve's own; a spec may not set them.
pub const RESERVED_PREFIX: &str = "reeve.";

/// What ties a machine to its cluster. Set at launch, and never changed by a spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub cluster: ClusterName,
    pub store: StoreId,
    pub group: GroupName,
    pub member: Option<MemberName>,
    pub machine: MachineId,
    /// The revision at launch. After an in-place update only the store knows the present one.
    pub revision: Revision,
}

impl Marks {
    pub const CLUSTER: &str = "reeve.cluster";
    pub const STORE: &str = "reeve.store";
    pub const GROUP: &str = "reeve.group";
    pub const MEMBER: &str = "reeve.member";
    pub const MACHINE: &str = "reeve.machine";
    pub const REVISION: &str = "reeve.revision";

    /// The marks as container labels or instance tags.
    pub fn to_labels(&self) -> Labels {
        let always = [
            (Self::CLUSTER, self.cluster.as_str()),
            (Self::STORE, self.store.as_str()),
            (Self::GROUP, self.group.as_str()),
            (Self::MACHINE, self.machine.as_str()),
            (Self::REVISION, self.revision.as_str()),
        ];
        let member = self.member.as_ref().map(|member| (Self::MEMBER, member.as_str()));
        always.into_iter().chain(member).map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// Reads marks back through `label`, unless some are missing.
    pub fn from_labels<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(Self {
            cluster: label(Self::CLUSTER)?.into(),
            store: label(Self::STORE)?.into(),
            group: label(Self::GROUP)?.into(),
            member: label(Self::MEMBER).map(Into::into),
            machine: label(Self::MACHINE)?.into(),
            revision: label(Self::REVISION)?.into(),
        })
    }

    /// The variables that a process or container gets.
    pub fn environment(&self) -> [(&'static str, &str); 3] {
        let member = self.member.as_ref().map_or("", MemberName::as_str);
        [
            ("REEVE_MACHINE_ID", self.machine.as_str()),
            ("REEVE_GROUP", self.group.as_str()),
            ("REEVE_MEMBER", member),
        ]
    }
}

/// Where and as what a machine is launched. Backends without a choice leave both empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_type: Option<TypeName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subnet: Option<String>,
    /// It is not a Spot instance, even if its table asks for one.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub on_demand: bool,
}

/// The choices that a `[machine]` table leaves open.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    /// In order of preference. A backend without types offers one, named [`Offer::DEFAULT_TYPE`].
    pub types: Vec<MachineType>,
    /// Machines are spread over these.
    pub subnets: Vec<String>,
}

impl Offer {
    pub const DEFAULT_TYPE: &str = "default";
}

/// One attempt to launch one machine. `marks.machine` identifies the attempt.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub marks: Marks,
    /// The `[machine]` table, with its placeholders still in it.
    pub machine: Table,
    /// Values for the placeholders, secrets included, but for `ip` and `port`, which are the
    /// backend's to add. They must not be written anywhere but into the machine.
    pub values: Values,
    pub placement: Placement,
    /// The group's base directory, from which the table's relative paths start.
    pub base_dir: PathBuf,
    /// The image that earlier machines of the revision got. A name that has moved since is not followed.
    pub image: Option<ImageId>,
    /// No host has made a call for this attempt before.
    pub is_first_call: bool,
}

/// Names one machine to its backend.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Handle {
    pub machine: MachineId,
    /// The backend's full id. It is missing before a process has started, and if a launch was never answered.
    pub backend_id: Option<BackendId>,
    /// How long the caller has known this id, by its monotonic clock. Where reads are eventually
    /// consistent, "not found" means gone only once this is long enough.
    pub known_for: Duration,
    /// Set if Reeve did not launch it, so that it may lack the marks for `machine`.
    pub adopted: Option<Fingerprint>,
}

/// Tells a machine from a later one that has its id. A backend that never reuses an id gives the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint {
    /// A digest of its launch, or 0 if the backend does not say when that was.
    pub launch: u32,
    pub labels: u32,
}

impl Fingerprint {
    /// Labels can be edited, so they count only where nothing better is known.
    pub fn matches(self, other: Self) -> bool {
        if self.launch == 0 || other.launch == 0 {
            self.labels == other.labels
        } else {
            self.launch == other.launch
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstanceState {
    /// Made, and waiting for [`Backend::start`].
    Created,
    /// On its way to running with no further call.
    Starting,
    #[default]
    Running,
    /// Not running, though it could again: a stopped instance, a paused container.
    Stopped,
    /// On its way out, though it may still be running.
    Stopping,
    /// It has ended for good. Its remains may be there until [`Backend::terminate`].
    Ended,
}

/// What shows that [`Backend::create`] made a machine for the id in its marks. Marks get copied,
/// with an image or by a tool that clones a machine, so they prove nothing by themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provenance {
    /// Nothing does.
    #[default]
    Unproven,
    /// It has the name that `create` gives. Only one machine has that at a time, but a tool that
    /// recreates a machine may take the name over.
    Name,
    /// The backend itself recorded the id with the launch, and no copy inherits that record.
    LaunchToken,
    /// It has been released, by a backend that cannot take its marks off.
    Released,
}

/// Why a machine has ended, or is ending. Only the first says anything against its revision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EndedBy {
    #[default]
    Itself,
    /// A signal, or someone's call to the backend.
    Operator,
    /// The cloud took it back, or its hardware failed.
    Cloud,
    /// The cloud accepted its launch, and then found no room for it.
    NoCapacity,
}

/// What a container's own HEALTHCHECK has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerHealth {
    /// It has neither passed, nor failed often enough.
    Starting,
    Healthy,
    Unhealthy,
}

/// What only a read of one container shows of a HEALTHCHECK that is not passing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckDetails {
    /// What its last run printed, which may hold secrets.
    pub output: String,
    /// How long after the container's start the first run that counts may end.
    pub first_result_within: Duration,
}

/// A machine as its backend shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    pub backend_id: Option<BackendId>,
    /// `None` for a machine that Reeve did not launch.
    pub marks: Option<Marks>,
    pub provenance: Provenance,
    pub state: InstanceState,
    /// Why it is in that state, such as `exited with code 3`.
    pub detail: String,
    /// Set for a running container that has a HEALTHCHECK.
    pub health: Option<ContainerHealth>,
    pub check: Option<Box<CheckDetails>>,
    pub ended_by: EndedBy,
    /// Its first launch, whatever stops and starts came after.
    pub launched_at: Timestamp,
    pub ip: Option<Address>,
    pub port: Option<u16>,
    /// `ip` and `port` are those of a proxy, which accepts connections even if the machine does not.
    pub proxied: bool,
    pub placement: Placement,
    /// What it was launched from, where a table's `image` can come to name something else.
    pub image: Option<ImageId>,
    pub fingerprint: Fingerprint,
}

/// A backend's word that it is going to end a machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub backend_id: BackendId,
    /// The earliest time at which it will. `None` if it has begun.
    pub not_before: Option<Timestamp>,
    pub detail: String,
}

/// A hint that something changed. It proves nothing: the controller reads again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BackendEvent {
    /// The machine with this id, which may be anyone's.
    Changed { backend_id: BackendId, group: Option<GroupName> },
    /// Events may have been missed.
    Relist,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BackendError {
    /// The spec can never work. `key` is the dotted path of the bad key within `[machine]`.
    #[error("{message}")]
    Invalid { key: Option<String>, message: String },
    /// Nothing was done, and this attempt is over: a missing image or permission, a quota.
    #[error("{0}")]
    Refused(String),
    /// As `Refused`, but another type or subnet may do.
    #[error("{0}")]
    NoCapacity(String),
    /// The call may or may not have had its effect: a timeout, a lost reply, throttling, an
    /// unreachable service. The same call is made again.
    #[error("{0}")]
    Unknown(String),
}

/// The error that refuses the value at `key`.
pub fn invalid(key: impl Into<String>, message: impl ToString) -> BackendError {
    BackendError::Invalid { key: Some(key.into()), message: message.to_string() }
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// Names the engine, the account and region, or the directory in which this host looks for
    /// machines, in words for an operator. It is stored, and compared as text: all hosts that look
    /// in one place give the same, in every release, and two places never do.
    async fn location(&self) -> Result<Location, BackendError>;

    /// Checks a `[machine]` table as far as can be known without launching. Its relative paths
    /// start from `base_dir`.
    async fn validate(&self, machine: &Table, base_dir: &Path) -> Result<(), BackendError>;

    async fn offer(&self, machine: &Table) -> Result<Offer, BackendError>;

    /// Makes the machine, or returns the one that an earlier call made for `marks.machine`.
    /// Processes and containers are left `Created`, so that nothing runs before it is recorded.
    async fn create(&self, launch: &Launch) -> Result<Instance, BackendError>;

    /// Starts a `Created` machine, and returns any other as it is: no machine starts twice.
    /// One that has been terminated, or was never created, is `Refused`.
    async fn start(&self, handle: &Handle, launch: &Launch) -> Result<Instance, BackendError>;

    /// Every machine that has this cluster's name in its marks, whatever its store or state.
    /// A listing that is known to be incomplete is an error.
    async fn list(&self, cluster: &ClusterName) -> Result<Vec<Instance>, BackendError>;

    /// Reads one machine. `None` is a promise that it is gone; if unsure, `Unknown`. A handle without
    /// a backend's id never names a machine whose provenance is `Unproven`, here or in any call.
    async fn inspect(&self, handle: &Handle) -> Result<Option<Instance>, BackendError>;

    /// Ends the machine and removes its remains, but no data that its table did not say may go. On
    /// success it is gone or `Stopping`, which is also the result for one that had gone before.
    async fn terminate(&self, handle: &Handle) -> Result<(), BackendError>;

    /// Finds a machine by the id or name that an operator typed, in order to adopt it.
    async fn find(&self, reference: &str) -> Result<Instance, BackendError>;

    /// Writes an adopted machine's marks, or clears a released one's. Where marks cannot be changed,
    /// a released machine shows [`Provenance::Released`].
    async fn mark(&self, handle: &Handle, marks: Option<&Marks>) -> Result<(), BackendError>;

    /// Sets some of a machine's tags, and removes those whose value is `None`.
    async fn retag(&self, _: &Handle, _: &BTreeMap<String, Option<String>>) -> Result<(), BackendError> {
        Err(BackendError::Refused("this backend cannot change a machine's tags".into()))
    }

    /// All notices for the machines that this backend has lately listed or launched. `None` from a
    /// backend that never gives any.
    async fn notices(&self) -> Option<Result<Vec<Notice>, BackendError>> {
        None
    }

    /// The last lines of the machine's output, also after it has ended.
    async fn log_tail(&self, handle: &Handle) -> Result<String, BackendError>;

    /// The end of the machine's output, or the lines that follow the cursor of an earlier page.
    /// A cursor comes from a user, and may be anything.
    async fn read_log(&self, handle: &Handle, after: Option<&str>) -> Result<LogPage, BackendError> {
        Ok(LogPage::of_tail(&self.log_tail(handle).await?, after))
    }

    /// Hints about this backend's machines, for as long as the stream is held. It never ends.
    fn events(&self, cluster: &ClusterName) -> BoxStream<'static, BackendEvent>;

    /// How often to list while nothing is expected to change.
    fn poll_interval(&self) -> Duration;

    /// How often to list while a machine starts or stops, or listing fails.
    fn eager_poll_interval(&self) -> Duration {
        self.poll_interval().min(Duration::from_secs(2))
    }
}

/// The `exec` backend, of which there is one for each provider.
pub trait Providers: Send + Sync {
    /// The provider's relative paths start from `base_dir`.
    fn connect(&self, provider: &Provider, base_dir: &Path) -> Arc<dyn Backend>;
}
