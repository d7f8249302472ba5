//! The backends. `process` and `docker` behave like containers: created, then started, with events.
//! `ec2` and `exec` have no events, and reads that lag. `ec2` also has types, subnets and notices.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use reeve_controller::Rule;
use reeve_model::ids::{BackendId, ClusterName, GroupName, ImageId, Location, MachineId, TypeName};
use reeve_model::policy::{MachineType, Resources};
use reeve_model::ports::backend::{
    Backend, BackendError, BackendEvent, EndedBy, Handle, Instance, InstanceState, Launch, Marks, Notice,
    Offer, Placement, Provenance, Providers, RESERVED_PREFIX,
};
use reeve_model::spec::{BackendKind, Provider};
use reeve_model::{Table, template};

use super::machines::{is_cloud, release_of};
use super::{Behaviour, Call, Fault, Flaw, Link, Listeners, Machine, Span, World, millis};
use crate::referee::{Action, Invariant};

/// How long an id must have been known before EC2's "not found" is believed.
const CONSISTENT_AFTER: Duration = Duration::from_secs(300);
/// How long the id and the client token of a machine that has gone are remembered.
const MEMORY: Duration = Duration::from_secs(3600);
/// The keys of `[machine]`. Every fake backend accepts those of all the real ones.
const KEYS: &str = "command env dir image labels ports mounts network cpus memory remove_volumes types subnets \
                    security_groups instance_profile launch_template disk_size user_data user_data_file \
                    user_data_base64 tags spot settings user entrypoint working_dir hostname stop_signal \
                    stop_grace_period healthcheck networks cap_add cap_drop gpus read_only init ulimits \
                    shm_size logging";
/// How long an instance is pending.
const PENDING: Span = millis(200, 2000);

pub struct Cloud {
    pub behaviour: BTreeMap<GroupName, Behaviour>,
    /// By release.
    pub flaws: BTreeMap<String, Flaw>,
    /// A type that is not here has no nominal capacity, and its nodes have the Swarm's default.
    pub capacities: BTreeMap<TypeName, Resources>,
    /// Where launches fail for lack of capacity.
    pub sold_out: BTreeSet<Placement>,
    /// Whether that goes for every Spot launch.
    pub spot_sold_out: bool,
    /// Where launches are refused.
    pub refusing: BTreeSet<Placement>,
    /// Where launches are accepted, and then end for lack of capacity.
    pub overbooked: BTreeSet<Placement>,
    /// While a subnet is down, its instances cannot be read, and nothing can be listed.
    pub zone_down: Option<String>,
    /// What a table's `image` stands for. Any other name stands for itself.
    pub images: BTreeMap<String, ImageId>,
    /// How long reads lack a new instance.
    pub read_lag: Span,
    pub instance_poll_interval: Duration,
    pub container_poll_interval: Duration,
    /// Addresses for the next machines, in place of unused ones.
    pub next_addresses: VecDeque<String>,
    /// What every machine has printed.
    pub log: String,
    /// How many machines there have ever been.
    pub made: u32,
    /// Rises whenever a machine changes.
    pub changes: u64,
    /// The groups whose checks all fail.
    pub(super) outages: BTreeSet<GroupName>,
    pub(super) machines: BTreeMap<BackendId, Machine>,
    pub(super) by_mark: BTreeMap<MachineId, BackendId>,
    pub(super) listeners: Listeners<BackendEvent>,
    gone: BTreeSet<MachineId>,
    gone_since: VecDeque<(Duration, MachineId)>,
    last_table: Arc<Table>,
    last_listings: BTreeMap<BackendKind, Vec<Instance>>,
}

impl Default for Cloud {
    fn default() -> Self {
        Self {
            behaviour: BTreeMap::new(),
            flaws: BTreeMap::new(),
            capacities: BTreeMap::new(),
            sold_out: BTreeSet::new(),
            spot_sold_out: false,
            refusing: BTreeSet::new(),
            overbooked: BTreeSet::new(),
            zone_down: None,
            images: BTreeMap::new(),
            read_lag: millis(0, 3000),
            instance_poll_interval: Duration::from_secs(10),
            container_poll_interval: Duration::from_secs(30),
            next_addresses: VecDeque::new(),
            log: String::new(),
            made: 0,
            changes: 0,
            outages: BTreeSet::new(),
            machines: BTreeMap::new(),
            by_mark: BTreeMap::new(),
            listeners: Listeners::default(),
            gone: BTreeSet::new(),
            gone_since: VecDeque::new(),
            last_table: Arc::default(),
            last_listings: BTreeMap::new(),
        }
    }
}

impl Cloud {
    pub(super) fn forget(&mut self, now: Duration, machine: MachineId) {
        self.gone.insert(machine.clone());
        self.gone_since.push_back((now, machine));
        while let Some((_, old)) = self.gone_since.pop_front_if(|(since, _)| *since + MEMORY < now) {
            self.gone.remove(&old);
        }
    }

    /// The machine that Reeve knows by this id.
    pub fn marked(&self, machine: &str) -> Option<&Machine> {
        self.machines.get(self.by_mark.get(machine)?)
    }

    fn held_by(&self, handle: &Handle) -> Option<&Machine> {
        match &handle.backend_id {
            Some(id) => self.machines.get(id),
            None => self.marked(handle.machine.as_str()),
        }
    }

    /// One machine as a read shows it.
    fn read(&self, kind: BackendKind, handle: &Handle) -> Result<Option<&Machine>, BackendError> {
        let settled =
            !is_cloud(kind) || handle.known_for >= CONSISTENT_AFTER || self.gone.contains(&handle.machine);
        match self.held_by(handle) {
            Some(machine) if !machine.hidden => Ok(Some(machine)),
            None if settled => Ok(None),
            _ => Err(BackendError::Unknown(format!("{} is not found, but may be new", handle.machine))),
        }
    }
}

impl World {
    fn create(&mut self, kind: BackendKind, launch: Launch, refuse: bool) -> Result<Instance, BackendError> {
        let Launch { marks, machine: table, mut placement, image, .. } = launch;
        if let Some(machine) = self.cloud.marked(marks.machine.as_str()) {
            return Ok(machine.instance.clone());
        }
        if release_of(&table).and_then(|it| self.cloud.flaws.get(it)) == Some(&Flaw::NeverLaunches) {
            return Err(BackendError::Unknown("the registry does not answer".into()));
        }
        let repeated = self.cloud.gone.contains(&marks.machine);
        let is_spot = template::is_spot(&table) && !placement.on_demand;
        placement.on_demand = false;
        let is_down = placement.subnet.is_some() && placement.subnet == self.cloud.zone_down;
        let refusal =
            if self.cloud.sold_out.contains(&placement) || is_down || (is_spot && self.cloud.spot_sold_out) {
                Some(BackendError::NoCapacity("InsufficientInstanceCapacity".into()))
            } else if repeated && kind == BackendKind::Ec2 {
                Some(BackendError::Refused("IdempotentInstanceTerminated".into()))
            } else {
                (refuse || self.cloud.refusing.contains(&placement))
                    .then(|| BackendError::Refused("the quota is used up".into()))
            };
        if let Some(refusal) = refusal {
            self.note(format_args!("create {} is refused: {refusal}", marks.machine));
            self.judge_refusal(&marks);
            return Err(refusal);
        }
        if *self.cloud.last_table != table {
            self.cloud.last_table = Arc::new(table);
        }
        let name = marks.machine.clone();
        let state = if is_cloud(kind) { InstanceState::Starting } else { InstanceState::Created };
        let provenance = if is_cloud(kind) { Provenance::LaunchToken } else { Provenance::Name };
        let named = self.cloud.last_table.get("image").and_then(|name| name.as_str());
        let image =
            image.or(named.map(|name| self.cloud.images.get(name).cloned().unwrap_or_else(|| name.into())));
        let is_overbooked = self.cloud.overbooked.contains(&placement);
        placement.on_demand = kind == BackendKind::Ec2 && !is_spot;
        let instance =
            Instance { marks: Some(marks), provenance, state, placement, image, ..Instance::default() };
        let id = self.add_machine(kind, instance, self.cloud.last_table.clone(), true);
        let release = self.cloud.machines[&id].release().unwrap_or("none").to_owned();
        self.note(format_args!("create {name} makes {id}, of release {release}"));
        self.judge_creation(&id, repeated);
        if is_cloud(kind) {
            self.launch_instance(id.clone());
        }
        if is_overbooked {
            let id = id.clone();
            self.after(*PENDING.start() / 2, move |world| world.reclaim(id, EndedBy::NoCapacity));
        }
        Ok(self.cloud.machines[&id].instance.clone())
    }

    fn launch_instance(&mut self, id: BackendId) {
        self.judge_launch(&id);
        self.hide(id.clone(), self.cloud.read_lag.clone());
        self.sometime(PENDING, move |world| {
            if world.machine(&id).is_some_and(Machine::is_live) {
                world.boot(id);
            }
        });
    }

    /// Keeps a machine out of the backend's reads for a while.
    pub fn hide(&mut self, id: BackendId, span: Span) {
        let set = move |world: &mut World, hidden| world.machine_mut(&id).map(|it| it.hidden = hidden);
        set(self, true);
        self.sometime(span, move |world| _ = set(world, false));
    }

    fn start(&mut self, handle: &Handle) -> Result<Instance, BackendError> {
        let missing = || BackendError::Refused(format!("{} does not exist", handle.machine));
        let machine = self.cloud.held_by(handle).ok_or_else(missing)?;
        let id = machine.id.clone();
        if machine.instance.state == InstanceState::Created {
            self.boot(id.clone());
            self.judge_launch(&id);
        }
        Ok(self.cloud.machines[&id].instance.clone())
    }

    fn list(&mut self, kind: BackendKind, cluster: &ClusterName, fault: Option<Fault>) -> Vec<Instance> {
        let shown = |it: &&Machine| {
            it.kind == kind && !it.hidden && it.marks().is_some_and(|marks| marks.cluster == *cluster)
        };
        let mut listing: Vec<_> = self.machines().filter(shown).map(|it| it.instance.clone()).collect();
        let earlier = match self.faults.holds(Fault::Stale) {
            true => self.cloud.last_listings.insert(kind, listing.clone()),
            false => self.cloud.last_listings.remove(&kind),
        };
        match fault {
            Some(Fault::Stale) => listing = earlier.unwrap_or(listing),
            Some(Fault::Partial) => listing.retain(|_| self.random.bool()),
            Some(Fault::Empty) => listing.clear(),
            _ => {}
        }
        listing
    }

    fn mark(&mut self, id: &BackendId, marks: Option<Marks>) {
        let Some(machine) = self.cloud.machines.get_mut(id) else { return };
        if let Some(marks) = &marks {
            self.cloud.by_mark.insert(marks.machine.clone(), id.clone());
        }
        if marks.is_none() && matches!(machine.instance.provenance, Provenance::Name | Provenance::Released) {
            machine.instance.provenance = Provenance::Released;
        } else {
            (machine.instance.marks, machine.instance.provenance) = (marks, Provenance::Unproven);
        }
        self.review(id);
    }
}

pub(crate) struct FakeBackend {
    pub link: Link,
    pub kind: BackendKind,
}

impl Providers for Link {
    fn connect(&self, _: &Provider, _: &Path) -> Arc<dyn Backend> {
        Arc::new(FakeBackend { link: self.clone(), kind: BackendKind::Exec })
    }
}

fn zone_is_down() -> BackendError {
    BackendError::Unknown("a zone is down".into())
}

impl FakeBackend {
    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        land: impl FnOnce(&mut World, BackendKind, Option<Fault>) -> Result<T, BackendError> + Send + 'static,
    ) -> Result<T, BackendError> {
        let kind = self.kind;
        self.link.call(call, BackendError::Unknown, move |world, fault| land(world, kind, fault)).await
    }

    fn looks_elsewhere(&self) -> bool {
        self.link.world.lock().hosts[self.link.host.0].looks_elsewhere
    }

    /// Shows the referee what this host sets out to do, whether or not the call arrives.
    fn attempt(&self, handle: &Handle, action: Action) {
        let mut world = self.link.world.lock();
        if let Some(id) = world.cloud.held_by(handle).map(|machine| machine.id.clone()) {
            world.judge_attempt(self.link.host, &id, action);
        }
    }
}

fn strings<'a>(table: &'a Table, key: &str) -> impl Iterator<Item = &'a str> {
    table.get(key).and_then(|list| list.as_array()).into_iter().flatten().filter_map(|item| item.as_str())
}

#[async_trait]
impl Backend for FakeBackend {
    async fn location(&self) -> Result<Location, BackendError> {
        let place = if self.looks_elsewhere() { "another place" } else { "the simulated world" };
        self.call(Call::Describe, move |_, _, _| Ok(place.into())).await
    }

    async fn validate(&self, machine: &Table, _: &Path) -> Result<(), BackendError> {
        if let Some(key) = machine.keys().find(|key| !KEYS.split(' ').any(|known| known == *key)) {
            let message = format!("no backend has a key named {key}");
            return Err(BackendError::Invalid { key: Some(key.clone()), message });
        }
        let table = if self.kind == BackendKind::Ec2 { "tags" } else { "labels" };
        if let Some(key) = template::labels(machine).into_keys().find(|key| key.starts_with(RESERVED_PREFIX))
        {
            let message = format!("{key} is reserved: keys that start with {RESERVED_PREFIX} are Reeve's");
            return Err(BackendError::Invalid { key: Some(format!("{table}.{key}")), message });
        }
        self.call(Call::Describe, |_, _, _| Ok(())).await
    }

    async fn offer(&self, machine: &Table) -> Result<Offer, BackendError> {
        let mut names: Vec<TypeName> = strings(machine, "types").map(Into::into).collect();
        if names.is_empty() {
            names.push(Offer::DEFAULT_TYPE.into());
        }
        let subnets = strings(machine, "subnets").map(Into::into).collect();
        self.call(Call::Describe, move |world, _, _| {
            let describe = |name| {
                let capacity = world.cloud.capacities.get(&name).cloned();
                MachineType { name, capacity, ..MachineType::default() }
            };
            Ok(Offer { types: names.into_iter().map(describe).collect(), subnets })
        })
        .await
    }

    async fn create(&self, launch: &Launch) -> Result<Instance, BackendError> {
        self.link.world.lock().judge_record(&launch.marks.machine, Invariant::Intent);
        let launch = launch.clone();
        self.call(Call::Create, |world, kind, fault| {
            world.create(kind, launch, fault == Some(Fault::Refusal))
        })
        .await
    }

    async fn start(&self, handle: &Handle, _: &Launch) -> Result<Instance, BackendError> {
        self.attempt(handle, Action::Touch);
        let handle = handle.clone();
        self.call(Call::Start, move |world, _, _| world.start(&handle)).await
    }

    async fn list(&self, cluster: &ClusterName) -> Result<Vec<Instance>, BackendError> {
        let (cluster, elsewhere) = (cluster.clone(), self.looks_elsewhere());
        self.call(Call::List, move |world, kind, fault| {
            if kind == BackendKind::Ec2 && world.cloud.zone_down.is_some() {
                return Err(zone_is_down());
            }
            Ok(if elsewhere { Vec::new() } else { world.list(kind, &cluster, fault) })
        })
        .await
    }

    async fn inspect(&self, handle: &Handle) -> Result<Option<Instance>, BackendError> {
        let (handle, elsewhere) = (handle.clone(), self.looks_elsewhere());
        self.call(Call::Inspect, move |world, kind, _| {
            if elsewhere {
                return Ok(None);
            }
            match world.cloud.read(kind, &handle)? {
                Some(machine) if world.is_unreadable(machine) => Err(zone_is_down()),
                found => Ok(found.map(|machine| machine.instance.clone())),
            }
        })
        .await
    }

    async fn terminate(&self, handle: &Handle) -> Result<(), BackendError> {
        self.link.world.lock().judge_record(&handle.machine, Invariant::Guard(Rule::Ownership));
        self.attempt(handle, Action::Terminate);
        let handle = handle.clone();
        self.call(Call::Terminate, move |world, kind, _| {
            if let Some(id) = world.cloud.read(kind, &handle)?.map(|machine| machine.id.clone()) {
                world.note(format_args!("terminate {} reaches {id}", handle.machine));
                world.judge_action(&id, Action::Terminate);
                world.stop(id);
            }
            Ok(())
        })
        .await
    }

    async fn find(&self, reference: &str) -> Result<Instance, BackendError> {
        let id = BackendId::from(reference);
        self.call(Call::Inspect, move |world, kind, _| {
            let found = world.machine(&id).filter(|machine| machine.kind == kind);
            let missing = || BackendError::Refused(format!("there is no machine {id}"));
            found.map(|machine| machine.instance.clone()).ok_or_else(missing)
        })
        .await
    }

    async fn mark(&self, handle: &Handle, marks: Option<&Marks>) -> Result<(), BackendError> {
        self.attempt(handle, Action::Touch);
        let (handle, marks) = (handle.clone(), marks.cloned());
        self.call(Call::Mark, move |world, kind, _| {
            if let Some(id) = world.cloud.read(kind, &handle)?.map(|machine| machine.id.clone()) {
                world.mark(&id, marks);
            }
            Ok(())
        })
        .await
    }

    async fn retag(
        &self,
        handle: &Handle,
        tags: &BTreeMap<String, Option<String>>,
    ) -> Result<(), BackendError> {
        self.attempt(handle, Action::Touch);
        let (handle, changes) = (handle.clone(), tags.clone());
        self.call(Call::Mark, move |world, kind, _| {
            let id = world.cloud.read(kind, &handle)?.map(|machine| machine.id.clone());
            if let Some(machine) = id.and_then(|id| world.machine_mut(&id)) {
                let mut tags = template::labels(&machine.table);
                tags.retain(|key, _| !changes.contains_key(key));
                tags.extend(changes.into_iter().filter_map(|(key, value)| Some((key, value?))));
                let table = Arc::make_mut(&mut machine.table);
                table.remove("tags");
                table.extend((!tags.is_empty()).then(|| ("tags".into(), serde_json::json!(tags))));
            }
            Ok(())
        })
        .await
    }

    async fn notices(&self) -> Option<Result<Vec<Notice>, BackendError>> {
        let given = || self.link.world.lock().machines().filter_map(|it| it.notice.clone()).collect();
        (self.kind == BackendKind::Ec2).then(|| Ok(if self.looks_elsewhere() { Vec::new() } else { given() }))
    }

    async fn log_tail(&self, handle: &Handle) -> Result<String, BackendError> {
        let log = format!("{}the log of {}", self.link.world.lock().cloud.log, handle.machine);
        self.call(Call::Describe, |_, _, _| Ok(log)).await
    }

    fn events(&self, _: &ClusterName) -> BoxStream<'static, BackendEvent> {
        match self.kind {
            BackendKind::Ec2 | BackendKind::Exec => stream::pending().boxed(),
            _ if self.looks_elsewhere() => stream::pending().boxed(),
            _ => self.link.world.lock().cloud.listeners.add(),
        }
    }

    fn poll_interval(&self) -> Duration {
        let cloud = &self.link.world.lock().cloud;
        match self.kind {
            BackendKind::Ec2 | BackendKind::Exec => cloud.instance_poll_interval,
            _ => cloud.container_poll_interval,
        }
    }
}
