//! Machines that start and end at once, and cost as little as they can.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::{Mutex, MutexGuard};
use reeve_model::Table;
use reeve_model::ids::{BackendId, ClusterName, GroupName, Location, MachineId, Revision};
use reeve_model::ports::backend::{
    Backend, BackendError, BackendEvent, Handle, Instance, Launch, Marks, Offer, Provenance,
};
use reeve_model::ports::local::{Probe, ProbeResult, Prober};
use reeve_model::time::Timestamp;
use tokio::sync::Notify;

use super::meters::Meters;

/// As for Docker.
const POLL_INTERVAL: Duration = Duration::from_secs(10);

pub struct Machines {
    fleet: Mutex<Fleet>,
    relist: Arc<Notify>,
    meters: Arc<Meters>,
}

#[derive(Default)]
struct Fleet {
    /// By their number, which counts launches.
    running: BTreeMap<u32, Machine>,
    numbers: BTreeMap<MachineId, u32>,
    launches: u32,
    /// The image of each revision.
    images: BTreeMap<Revision, String>,
    /// All marks but the machine's own id, which the machines of a group's revision share.
    marks: BTreeMap<(GroupName, Revision), Arc<Marks>>,
}

struct Machine {
    id: MachineId,
    backend_id: BackendId,
    marks: Arc<Marks>,
    launched_at: Timestamp,
}

impl Fleet {
    fn find(&self, id: &MachineId) -> Option<Instance> {
        self.running.get_key_value(self.numbers.get(id)?).map(describe)
    }
}

fn describe((number, machine): (&u32, &Machine)) -> Instance {
    Instance {
        backend_id: Some(machine.backend_id.clone()),
        marks: Some(Marks { machine: machine.id.clone(), ..Marks::clone(&machine.marks) }),
        provenance: Provenance::LaunchToken,
        launched_at: machine.launched_at,
        ip: Some(Ipv4Addr::from_bits(0x0a00_0000 + number).to_string().into()),
        ..Instance::default()
    }
}

impl Machines {
    pub fn new(meters: Arc<Meters>) -> Self {
        Self { fleet: Mutex::default(), relist: Arc::default(), meters }
    }

    pub fn ask_for_listing(&self) {
        self.relist.notify_one();
    }

    pub fn pick(&self) -> Option<MachineId> {
        fastrand::choice(self.fleet.lock().numbers.keys()).cloned()
    }

    pub fn runs(&self, machine: &str) -> bool {
        self.fleet.lock().numbers.contains_key(machine)
    }

    pub fn releases(&self) -> Vec<(String, usize)> {
        let (fleet, mut counts) = (self.fleet.lock(), BTreeMap::new());
        for machine in fleet.running.values() {
            *counts.entry(fleet.images[&machine.marks.revision].clone()).or_default() += 1;
        }
        counts.into_iter().collect()
    }

    fn called(&self) -> MutexGuard<'_, Fleet> {
        self.meters.add(|totals| totals.backend_calls += 1);
        self.fleet.lock()
    }
}

#[async_trait]
impl Backend for Machines {
    async fn location(&self) -> Result<Location, BackendError> {
        drop(self.called());
        Ok("the benchmark's memory".into())
    }

    async fn validate(&self, _: &Table, _: &Path) -> Result<(), BackendError> {
        drop(self.called());
        Ok(())
    }

    async fn offer(&self, _: &Table) -> Result<Offer, BackendError> {
        drop(self.called());
        Ok(Offer::default())
    }

    async fn create(&self, launch: &Launch) -> Result<Instance, BackendError> {
        let (fleet, marks) = (&mut *self.called(), &launch.marks);
        if !fleet.numbers.contains_key(&marks.machine) {
            let launched_at = Timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as _);
            fleet.launches += 1;
            fleet.numbers.insert(marks.machine.clone(), fleet.launches);
            let shared = fleet.marks.entry((marks.group.clone(), marks.revision.clone()));
            let machine = Machine {
                id: marks.machine.clone(),
                backend_id: format!("i-{:017x}", fleet.launches).into(),
                marks: shared.or_insert_with(|| marks.clone().into()).clone(),
                launched_at,
            };
            fleet.running.insert(fleet.launches, machine);
            fleet
                .images
                .entry(marks.revision.clone())
                .or_insert_with(|| launch.machine["image"].as_str().unwrap().into());
        }
        Ok(fleet.find(&marks.machine).unwrap())
    }

    async fn start(&self, handle: &Handle, _: &Launch) -> Result<Instance, BackendError> {
        self.called().find(&handle.machine).ok_or_else(|| BackendError::Refused("it is gone".into()))
    }

    async fn list(&self, _: &ClusterName) -> Result<Vec<Instance>, BackendError> {
        Ok(self.called().running.iter().map(describe).collect())
    }

    async fn inspect(&self, handle: &Handle) -> Result<Option<Instance>, BackendError> {
        Ok(self.called().find(&handle.machine))
    }

    async fn terminate(&self, handle: &Handle) -> Result<(), BackendError> {
        let fleet = &mut *self.called();
        fleet.numbers.remove(&handle.machine).map(|number| fleet.running.remove(&number));
        Ok(())
    }

    async fn find(&self, reference: &str) -> Result<Instance, BackendError> {
        self.called().find(&reference.into()).ok_or_else(|| BackendError::Refused("there is none".into()))
    }

    async fn mark(&self, _: &Handle, _: Option<&Marks>) -> Result<(), BackendError> {
        drop(self.called());
        Ok(())
    }

    async fn log_tail(&self, _: &Handle) -> Result<String, BackendError> {
        drop(self.called());
        Ok(String::new())
    }

    fn events(&self, _: &ClusterName) -> BoxStream<'static, BackendEvent> {
        let next = |relist: Arc<Notify>| async move {
            relist.notified().await;
            Some((BackendEvent::Relist, relist))
        };
        stream::unfold(self.relist.clone(), next).boxed()
    }

    fn poll_interval(&self) -> Duration {
        POLL_INTERVAL
    }
}

/// Health checks that pass at once, and are never sent. `real-fleet` shows what real ones cost.
pub struct Passing;

impl Prober for Passing {
    fn watch(&self, _: Probe) -> BoxStream<'static, ProbeResult> {
        stream::iter([ProbeResult::Passed]).chain(stream::pending()).boxed()
    }
}
