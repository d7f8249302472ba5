//! The `process` backend: each machine is a process in a session of its own, which outlives the host.
//!
//! All that is known of a machine is in the state directory, so any host can take it over. Nothing
//! is synced to disk: a loss of power ends the processes too.

mod dirs;
mod group;
mod location;
mod logs;
mod machines;
mod ports;
mod records;
mod spec;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use reeve_model::Table;
use reeve_model::ids::{ClusterName, Location, MachineId};
use reeve_model::log::LogPage;
use reeve_model::policy::MachineType;
use reeve_model::ports::backend::{
    Backend, BackendError, BackendEvent, Handle, Instance, Launch, Marks, Offer,
};
use reeve_model::stop::DEFAULT_GRACE_PERIOD;
use tokio::sync::Semaphore;

use self::dirs::Dirs;
use self::machines::Machines;
use self::spec::ProcessSpec;
pub use self::spec::machine_schema;
use crate::os::child;
use crate::os::files::unblock;

/// Exits are reported as they happen, so listing is only a safety net.
const POLL_INTERVAL: Duration = Duration::from_secs(30);
/// The most calls that run at once. A burst of launches must leave threads for the lease.
const MAX_CALLS: usize = 16;

const NO_ADOPTION: &str = "the process backend cannot adopt: Reeve has neither the output nor the session \
    of a process that it did not start. Stop the process, and let the group launch its own";

const IN_ANOTHER_NAMESPACE: &str = "machines of this state directory run in another pid namespace, where this host \
    cannot see them. Run the host in that namespace, or end those processes";

/// Runs machines as processes on this computer.
pub struct ProcessBackend {
    machines: Arc<Machines>,
    stop_grace: Duration,
    calls: Semaphore,
}

impl ProcessBackend {
    /// Touches nothing in `state_dir` until it is used. Raises the host's limit on open files.
    pub fn new(state_dir: impl AsRef<Path>) -> Self {
        child::raise_file_limit();
        let state_dir = state_dir.as_ref();
        // A child records itself after it has moved to the machine's directory.
        let state_dir = std::path::absolute(state_dir).unwrap_or_else(|_| state_dir.to_owned());
        let machines = Arc::new(Machines::new(&state_dir));
        Self { machines, stop_grace: DEFAULT_GRACE_PERIOD, calls: Semaphore::new(MAX_CALLS) }
    }

    /// Changes the grace period of machines whose table gives none.
    pub fn with_stop_grace(self, stop_grace: Duration) -> Self {
        Self { stop_grace, ..self }
    }

    /// Does work that depends on seeing the machines' processes.
    async fn call<T: Send + 'static>(
        &self,
        action: &str,
        work: impl FnOnce(&Arc<Machines>) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BackendError> {
        self.call_anywhere(action, |machines| match machines.are_in_another_namespace()? {
            true => Err(io::Error::other(IN_ANOTHER_NAMESPACE)),
            false => work(machines),
        })
        .await
    }

    async fn call_anywhere<T: Send + 'static>(
        &self,
        action: &str,
        work: impl FnOnce(&Arc<Machines>) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BackendError> {
        let _turn = self.calls.acquire().await;
        self.machines.keep_tidy();
        let machines = self.machines.clone();
        let result = unblock(move || work(&machines)).await;
        result.map_err(|error| BackendError::Unknown(format!("cannot {action}: {error}")))
    }
}

/// Ids become file names, and may come from a store that someone has edited.
fn checked(id: &MachineId) -> Result<MachineId, BackendError> {
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    match !id.as_str().is_empty() && id.as_str().chars().all(plain) {
        true => Ok(id.clone()),
        false => Err(BackendError::Refused(format!("{id:?} is not a machine id"))),
    }
}

#[async_trait]
impl Backend for ProcessBackend {
    async fn location(&self) -> Result<Location, BackendError> {
        self.call_anywhere("name the state directory", |machines| {
            let place = location::describe(&machines.state_dir)?;
            let view = if machines.are_in_another_namespace()? { ", from another pid namespace" } else { "" };
            Ok(format!("{place}{view}").into())
        })
        .await
    }

    async fn validate(&self, machine: &Table, base_dir: &Path) -> Result<(), BackendError> {
        let (spec, base) = (ProcessSpec::read(machine)?, base_dir.to_owned());
        self.call_anywhere("check the command", move |machines| {
            Ok(spec.check_files(&Dirs { state: &machines.state_dir, base: &base }))
        })
        .await?
    }

    async fn offer(&self, machine: &Table) -> Result<Offer, BackendError> {
        ProcessSpec::read(machine)?;
        let only = MachineType { name: Offer::DEFAULT_TYPE.into(), ..MachineType::default() };
        Ok(Offer { types: vec![only], subnets: Vec::new() })
    }

    async fn create(&self, launch: &Launch) -> Result<Instance, BackendError> {
        checked(&launch.marks.machine)?;
        let (marks, stop) = (launch.marks.clone(), ProcessSpec::read(&launch.machine)?.stop());
        self.call("record a new process", move |machines| machines.create(marks, stop)).await
    }

    async fn start(&self, handle: &Handle, launch: &Launch) -> Result<Instance, BackendError> {
        let (id, launch) = (checked(&handle.machine)?, launch.clone());
        self.call("start a process", move |machines| machines.start(&id, &launch)).await?
    }

    async fn list(&self, cluster: &ClusterName) -> Result<Vec<Instance>, BackendError> {
        let cluster = cluster.clone();
        self.call("list processes", move |machines| machines.list(&cluster)).await
    }

    async fn inspect(&self, handle: &Handle) -> Result<Option<Instance>, BackendError> {
        let id = checked(&handle.machine)?;
        self.call("inspect a process", move |machines| machines.inspect(&id)).await
    }

    async fn terminate(&self, handle: &Handle) -> Result<(), BackendError> {
        let (id, grace) = (checked(&handle.machine)?, self.stop_grace);
        self.call("stop a process", move |machines| machines.terminate(&id, grace)).await
    }

    async fn find(&self, _reference: &str) -> Result<Instance, BackendError> {
        Err(BackendError::Refused(NO_ADOPTION.into()))
    }

    async fn mark(&self, handle: &Handle, marks: Option<&Marks>) -> Result<(), BackendError> {
        if marks.is_some() {
            return Err(BackendError::Refused(NO_ADOPTION.into()));
        }
        let id = checked(&handle.machine)?;
        self.call("release a process", move |machines| machines.release(&id)).await
    }

    async fn log_tail(&self, handle: &Handle) -> Result<String, BackendError> {
        let id = checked(&handle.machine)?;
        self.call("read a log", move |machines| machines.logs.tail(&id)).await
    }

    async fn read_log(&self, handle: &Handle, after: Option<&str>) -> Result<LogPage, BackendError> {
        let (id, after) = (checked(&handle.machine)?, after.and_then(|offset| offset.parse().ok()));
        self.call("read a log", move |machines| machines.logs.page(&id, after)).await
    }

    fn events(&self, cluster: &ClusterName) -> BoxStream<'static, BackendEvent> {
        let state = (self.machines.clone(), self.machines.subscribe(), cluster.clone());
        let changes = stream::unfold(state, |(machines, mut changes, cluster)| async move {
            let event = loop {
                match changes.recv().await {
                    Ok((owner, event)) if owner == cluster || owner.as_str().is_empty() => break event,
                    Ok(_) => {}
                    Err(_) => break BackendEvent::Relist,
                }
            };
            Some((event, (machines, changes, cluster)))
        });
        // A machine is watched from when it is first seen, so hints are complete after a listing.
        stream::iter([BackendEvent::Relist]).chain(changes).boxed()
    }

    fn poll_interval(&self) -> Duration {
        POLL_INTERVAL
    }
}
