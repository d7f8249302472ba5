//! A machine's life, from its record to the removal of its remains.
//!
//! Methods block, and run on tokio's blocking threads. Whoever sees a machine watches it from then
//! on, and finishes stopping it if another host began to.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::Mutex;
use reeve_model::ids::{BackendId, ClusterName, MachineId};
use reeve_model::ports::backend::{
    BackendError, BackendEvent, EndedBy, Instance, InstanceState, Launch, Marks, Provenance,
};
use reeve_model::stop::GracePeriod;
use rustix::process::{Pid, Signal};
use tokio::sync::broadcast;

use super::dirs::{self, Dirs};
use super::group::ProcessGroup;
use super::logs::Logs;
use super::ports::Ports;
use super::records::{Metadata, Records, Stage, Stop};
use super::spec::{ADDRESS, ProcessSpec};
use crate::os::files::{self, unblock};
use crate::os::identity::{Identity, Stat};
use crate::os::{child, clock, namespace};

/// Events that a slow reader may fall behind by before it is told to list again.
const EVENT_BACKLOG: usize = 1024;
/// How often logs are checked against their size limit.
const CLEANUP_INTERVAL: Duration = Duration::from_secs(5);
/// How old a half-made record or port claim must be to count as left by a host that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// What a background task does for a machine.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TaskKind {
    Watch,
    Stop,
}

pub struct Machines {
    pub state_dir: PathBuf,
    records: Records,
    ports: Ports,
    pub logs: Logs,
    tasks: Mutex<HashSet<(MachineId, TaskKind)>>,
    changes: broadcast::Sender<(ClusterName, BackendEvent)>,
    cleanup_started: Once,
}

impl Machines {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            records: Records::new(state_dir),
            ports: Ports::new(state_dir),
            logs: Logs::new(state_dir),
            tasks: Mutex::default(),
            changes: broadcast::Sender::new(EVENT_BACKLOG),
            cleanup_started: Once::new(),
        }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<(ClusterName, BackendEvent)> {
        self.changes.subscribe()
    }

    /// Whether machines run where this host cannot see them, and would take them for gone.
    pub fn are_in_another_namespace(&self) -> io::Result<bool> {
        namespace::is_another_occupied(&self.records.namespaces)
    }

    pub fn create(self: &Arc<Self>, marks: Marks, stop: Stop) -> io::Result<Instance> {
        let id = marks.machine.clone();
        if let Some(existing) = self.inspect(&id)? {
            return Ok(existing);
        }
        let metadata = Metadata { marks, port: self.ports.claim(&id)?, created_at: clock::wall(), stop };
        let added = self.records.add(&metadata);
        if !matches!(added, Ok(true)) {
            self.ports.release(metadata.port)?;
        }
        added?;
        self.inspect(&id)?.ok_or_else(|| io::Error::other(format!("{id} was removed as it was made")))
    }

    pub fn start(
        self: &Arc<Self>,
        id: &MachineId,
        launch: &Launch,
    ) -> io::Result<Result<Instance, BackendError>> {
        if let Some((metadata, Stage::Created)) = self.read(id)?
            && let Err(refusal) = self.spawn(&metadata, launch)?
        {
            // If another host's child made the claim meanwhile, the machine is running after all.
            self.records.advance(id, Stage::Created, Stage::Cancelled)?;
            if !self.is_running(id)? {
                self.records.set_exit_reason(id, &refusal.to_string());
                return Ok(Err(refusal));
            }
        }
        let gone = || BackendError::Refused(format!("{id} has been terminated, or was never created"));
        Ok(self.inspect(id)?.ok_or_else(gone))
    }

    fn spawn(self: &Arc<Self>, metadata: &Metadata, launch: &Launch) -> io::Result<Result<(), BackendError>> {
        let id = &metadata.marks.machine;
        let spec = match ProcessSpec::read(&launch.machine) {
            Ok(spec) => spec,
            Err(invalid) => return Ok(Err(invalid)),
        };
        let dirs = Dirs { state: &self.state_dir, base: &launch.base_dir };
        let refusal = |error: io::Error| {
            BackendError::Refused(launch.values.redact(&spec.cannot_run(dirs.base, &error)))
        };
        let mut command = match spec.command(metadata, &launch.values, &dirs, self.records.claim(id)?) {
            Ok(command) => command,
            Err(error) => return Ok(Err(refusal(error))),
        };
        let log = self.logs.open(id)?;
        command.stdin(namespace::occupy(&self.records.namespaces)?).stdout(log.try_clone()?).stderr(log);
        match command.spawn() {
            Ok(child) => self.watch_child(&metadata.marks, child)?,
            Err(error) if child::lost_claim(&error) => {
                if self.records.stage(id)?.is_none() {
                    self.logs.retire(id)?;
                    dirs::remove_if_empty(&self.state_dir, id);
                }
            }
            Err(error) => return Ok(Err(refusal(error))),
        }
        Ok(Ok(()))
    }

    pub fn list(self: &Arc<Self>, cluster: &ClusterName) -> io::Result<Vec<Instance>> {
        let mut instances = Vec::new();
        for id in self.records.ids()? {
            let found = match self.read_folder(&id) {
                // Its group asks for it by id, and is told then.
                Err(error) if error.kind() == ErrorKind::InvalidData => None,
                found => found?,
            };
            match found.filter(|(metadata, _)| metadata.marks.cluster == *cluster) {
                Some((metadata, stage)) if metadata.marks.machine == id => {
                    instances.push(self.observe(metadata, stage)?)
                }
                Some((metadata, stage)) => {
                    let state =
                        if self.is_running(&id)? { InstanceState::Running } else { InstanceState::Ended };
                    instances.push(Instance { state, ..instance(metadata, stage) });
                }
                None => {}
            }
        }
        Ok(instances)
    }

    pub fn inspect(self: &Arc<Self>, id: &MachineId) -> io::Result<Option<Instance>> {
        self.read(id)?.map(|(metadata, stage)| self.observe(metadata, stage)).transpose()
    }

    pub fn terminate(self: &Arc<Self>, id: &MachineId, default_grace: Duration) -> io::Result<()> {
        // Each turn moves the machine a stage on, or finds that another host has.
        while let Some((metadata, stage)) = self.read(id)? {
            match stage {
                Stage::Created => drop(self.records.advance(id, stage, Stage::Cancelled)?),
                Stage::Cancelled | Stage::Rebooted(_) => self.forget(id)?,
                Stage::Started(leader) => {
                    let group = self.group(id, leader);
                    let signal =
                        metadata.stop.signal.and_then(Signal::from_named_raw).unwrap_or(Signal::TERM);
                    let grace = metadata.stop.grace_period.map_or(default_grace, GracePeriod::get);
                    let stopping = Stage::Stopping(leader, clock::since_boot() + grace);
                    if group.running()?.is_empty() {
                        self.forget(id)?;
                    } else if self.records.advance(id, stage, stopping)? {
                        // Recorded first, because the machine may be this very host. Many programs
                        // take a second signal as a demand to skip their clean-up, so there is one.
                        group.signal(&[signal, Signal::CONT])?;
                    }
                }
                Stage::Stopping(..) => return self.observe(metadata, stage).map(drop),
            }
        }
        Ok(())
    }

    /// Removes all that is left of an ended machine, but for its log and the files that it made.
    fn forget(&self, id: &MachineId) -> io::Result<()> {
        dirs::remove_if_empty(&self.state_dir, id);
        self.release(id)?;
        self.logs.retire(id)
    }

    /// Removes the record, and leaves any process alone, in its directory. Its log goes on being trimmed.
    pub fn release(&self, id: &MachineId) -> io::Result<()> {
        let metadata = self.records.remove(id)?;
        metadata.map_or(Ok(()), |metadata| self.ports.release(metadata.port))
    }

    /// A folder that holds another machine's record is a copy, and stands for no machine.
    fn read(&self, id: &MachineId) -> io::Result<Option<(Metadata, Stage)>> {
        Ok(self.read_folder(id)?.filter(|(metadata, _)| metadata.marks.machine == *id))
    }

    fn read_folder(&self, id: &MachineId) -> io::Result<Option<(Metadata, Stage)>> {
        match self.records.metadata(id) {
            // A loss of power can leave the file empty, and then its process is gone as well.
            Err(error) if error.kind() == ErrorKind::InvalidData && !self.is_running(id)? => {
                tracing::warn!("removing the record of a machine that is not running: {error}");
                self.forget(id).map(|()| None)
            }
            // It has lost its marks, and no more: its token names its process, and a claim its port.
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                let marks = Marks { machine: id.clone(), ..Marks::default() };
                let port = self.ports.claimed_by(id)?.ok_or(error)?;
                Ok(self.records.stage(id)?.map(|stage| {
                    (Metadata { marks, port, created_at: clock::wall(), stop: Stop::default() }, stage)
                }))
            }
            metadata => Ok(metadata?.zip(self.records.stage(id)?)),
        }
    }

    fn is_running(&self, id: &MachineId) -> io::Result<bool> {
        match self.records.stage(id)? {
            Some(Stage::Started(process) | Stage::Stopping(process, _)) => process.is_running(),
            _ => Ok(false),
        }
    }

    fn group(&self, id: &MachineId, leader: Identity) -> ProcessGroup {
        ProcessGroup { leader, machine: id.clone(), log: self.logs.path(id) }
    }

    /// Describes a machine, and takes on what remains to be done for it.
    fn observe(self: &Arc<Self>, metadata: Metadata, stage: Stage) -> io::Result<Instance> {
        let id = &metadata.marks.machine;
        let ended = |fallback: &str| {
            (InstanceState::Ended, self.records.exit_reason(id).unwrap_or_else(|| fallback.to_owned()))
        };
        let (state, detail) = match stage {
            Stage::Created => (InstanceState::Created, String::new()),
            Stage::Cancelled => ended("never started"),
            Stage::Rebooted(_) => ended("the computer was restarted"),
            Stage::Started(process) if process.is_running()? => {
                self.watch(&metadata.marks, process, None);
                (InstanceState::Running, String::new())
            }
            Stage::Started(process) => {
                let status = process.open()?.and_then(|zombie| zombie.exit_status());
                ended(&status.map_or("exited, with a status that no host saw".into(), describe))
            }
            Stage::Stopping(process, deadline) => {
                self.finish_stopping(&metadata.marks, process, deadline);
                (InstanceState::Stopping, "told to stop".into())
            }
        };
        let killed = [Signal::KILL, Signal::TERM]
            .iter()
            .any(|it| detail == describe(ExitStatus::from_raw(it.as_raw())));
        Ok(Instance {
            provenance: Provenance::LaunchToken,
            state,
            detail,
            ended_by: if killed { EndedBy::Operator } else { EndedBy::Itself },
            ..instance(metadata, stage)
        })
    }

    fn watch_child(self: &Arc<Self>, marks: &Marks, child: Child) -> io::Result<()> {
        // Until it is reaped, the pid is the child's.
        let stat = Stat::of(Pid::from_child(&child))?.ok_or(ErrorKind::NotFound)?;
        self.watch(marks, stat.identity, Some(child));
        Ok(())
    }

    /// Notes and announces the end of a process. Only the watcher that was given `child` reaps it.
    fn watch(self: &Arc<Self>, marks: &Marks, process: Identity, child: Option<Child>) {
        let task = (marks.machine.clone(), TaskKind::Watch);
        if !self.tasks.lock().insert(task.clone()) && child.is_none() {
            return;
        }
        let (machines, marks) = (self.clone(), marks.clone());
        tokio::spawn(async move {
            // Noted before it is reaped, so that the status can be had at every instant.
            if let Some(status) = process.ended().await {
                machines.records.set_exit_reason(&marks.machine, &describe(status));
            }
            if let Some(mut child) = child {
                let _ = child.try_wait();
            }
            machines.tasks.lock().remove(&task);
            machines.notify_changed(marks, process);
        });
    }

    fn finish_stopping(self: &Arc<Self>, marks: &Marks, leader: Identity, deadline: Duration) {
        let task = (marks.machine.clone(), TaskKind::Stop);
        if !self.tasks.lock().insert(task.clone()) {
            return;
        }
        let (machines, marks) = (self.clone(), marks.clone());
        tokio::spawn(async move {
            let (remover, id) = (machines.clone(), marks.machine.clone());
            let stopped = async {
                machines.group(&id, leader).wait_or_kill(deadline).await?;
                unblock(move || remover.forget(&id)).await
            };
            let stopped = stopped.await;
            machines.tasks.lock().remove(&task);
            match stopped {
                Ok(()) => machines.notify_changed(marks, leader),
                // The next look at the machine tries again.
                Err(error) => tracing::warn!("cannot finish stopping {}: {error}", marks.machine),
            }
        });
    }

    fn notify_changed(&self, marks: Marks, process: Identity) {
        let group = Some(marks.group).filter(|group| !group.as_str().is_empty());
        let event = BackendEvent::Changed { backend_id: backend_id(process), group };
        // It is no fault if nobody is listening.
        let _ = self.changes.send((marks.cluster, event));
    }

    /// Keeps the state directory within bounds for as long as the backend is in use. A released process
    /// may be logging while no machine is left.
    pub fn keep_tidy(self: &Arc<Self>) {
        self.cleanup_started.call_once(|| self.start_cleanup());
    }

    fn start_cleanup(self: &Arc<Self>) {
        let machines = Arc::downgrade(self);
        tokio::spawn(async move {
            let mut next_sweep = Duration::ZERO;
            while let Some(machines) = machines.upgrade() {
                let sweep = clock::since_boot() >= next_sweep;
                if sweep {
                    next_sweep = clock::since_boot() + ABANDONED_AFTER;
                }
                let clean_up = move || {
                    machines.logs.trim()?;
                    if sweep { machines.sweep() } else { Ok(()) }
                };
                if let Err(error) = unblock(clean_up).await {
                    tracing::warn!("cannot tidy the state directory: {error}");
                }
                tokio::time::sleep(CLEANUP_INTERVAL).await;
            }
        });
    }

    /// Removes what hosts left behind when they died between two steps.
    fn sweep(&self) -> io::Result<()> {
        let abandoned = |path: &Path| files::is_older(path, ABANDONED_AFTER);
        for name in files::names_in(&self.records.scratch)? {
            let path = self.records.scratch.join(name);
            if abandoned(&path) {
                files::remove_dir(&path)?;
            }
        }
        for (path, owner) in self.ports.claims()? {
            if abandoned(&path) && !self.records.dir_of(&owner).try_exists()? {
                files::remove(&path)?;
            }
        }
        Ok(())
    }
}

/// What a record says by itself.
fn instance(metadata: Metadata, stage: Stage) -> Instance {
    Instance {
        backend_id: stage.process().map(backend_id),
        marks: Some(metadata.marks).filter(|marks| !marks.cluster.as_str().is_empty()),
        launched_at: metadata.created_at,
        ip: Some(ADDRESS.into()),
        port: Some(metadata.port),
        ..Instance::default()
    }
}

fn backend_id(process: Identity) -> BackendId {
    process.pid.as_raw_nonzero().to_string().into()
}

fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("killed by signal {signal}"),
        None => format!("exited with code {}", status.code().unwrap_or_default()),
    }
}
