//! The `exec` backend: machines from any program that can create, list and delete them.

mod program;
mod protocol;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use reeve_model::ids::{BackendId, ClusterName, Location, MachineId};
use reeve_model::placeholders::names_in_json;
use reeve_model::policy::MachineType;
use reeve_model::ports::backend::{
    Backend, BackendError, BackendEvent, Fingerprint, Handle, Instance, InstanceState, Launch, Marks, Offer,
    Provenance, Providers, invalid,
};
use reeve_model::ports::local::Secrets;
use reeve_model::spec::Provider;
use reeve_model::{Labels, Table, input};
use serde::Deserialize;
use serde_json::json;

use self::program::{Call, Program};
use self::protocol::{Created, Listed, Listing};
use crate::os::clock;

const POLL_INTERVAL: Duration = Duration::from_secs(5);
const EAGER_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The longest pause between listings that a provider can ask for.
const LONGEST_POLL_INTERVAL: Duration = Duration::from_secs(300);
/// How long a new machine may be missing from listings.
pub const VISIBILITY_DELAY: Duration = Duration::from_secs(30);
/// How long a deleted machine may stay in listings. After that, the call has had no effect.
const DELETION_DELAY: Duration = Duration::from_secs(15);
/// For how long it is remembered that a machine was listed.
const MEMORY: Duration = Duration::from_secs(600);

/// Gives all groups with one provider the same backend.
pub struct ExecProviders {
    secrets: Arc<dyn Secrets>,
    connected: Mutex<Vec<(Provider, PathBuf, Weak<ExecBackend>)>>,
}

impl ExecProviders {
    pub fn new(secrets: Arc<dyn Secrets>) -> Self {
        Self { secrets, connected: Mutex::default() }
    }
}

impl Providers for ExecProviders {
    fn connect(&self, provider: &Provider, base_dir: &Path) -> Arc<dyn Backend> {
        let mut connected = self.connected.lock();
        connected.retain(|(.., backend)| backend.strong_count() > 0);
        let same = connected.iter().filter(|(known, dir, _)| known == provider && dir == base_dir);
        same.filter_map(|(.., backend)| backend.upgrade()).next().unwrap_or_else(|| {
            let backend = Arc::new(ExecBackend::new(provider, base_dir, self.secrets.clone()));
            connected.push((provider.clone(), base_dir.to_owned(), Arc::downgrade(&backend)));
            backend
        })
    }
}

pub struct ExecBackend {
    program: Program,
    /// When each machine was last listed.
    seen: Mutex<HashMap<MachineId, Instant>>,
    deleted: Mutex<HashMap<(BackendId, Fingerprint), Instant>>,
    /// The last listing of all the provider's machines, and when it began.
    everything: tokio::sync::Mutex<Option<(Instant, SharedListing)>>,
    /// The pause between listings that the provider has asked for.
    poll_interval: Mutex<Option<Duration>>,
}

type SharedListing = Result<Arc<[Listed]>, BackendError>;

/// What is left of `[machine]` once the provider's keys have moved to the group's spec.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    #[serde(default, rename = "settings")]
    _settings: Table,
}

impl ExecBackend {
    pub fn new(provider: &Provider, base_dir: &Path, secrets: Arc<dyn Secrets>) -> Self {
        Self {
            program: Program::new(provider.clone(), base_dir.to_owned(), secrets),
            seen: Mutex::default(),
            deleted: Mutex::default(),
            everything: tokio::sync::Mutex::default(),
            poll_interval: Mutex::default(),
        }
    }

    /// Has the provider delete this id, with no check of whose machine it is.
    pub async fn delete(&self, id: &BackendId) -> Result<(), BackendError> {
        self.program.call(Call::Delete, json!({"id": id}), &Default::default()).await.map(drop)
    }

    /// What the provider lists for these labels. It may be more than was asked for.
    async fn read(&self, labels: Labels) -> Result<Vec<Listed>, BackendError> {
        let listing: Listing =
            self.program.ask(Call::List, json!({"labels": labels}), &Default::default()).await?;
        *self.poll_interval.lock() = listing
            .poll_interval
            .map(|millis| Duration::from_millis(millis).clamp(EAGER_POLL_INTERVAL, LONGEST_POLL_INTERVAL));
        // Pages can shift, so one machine may come twice.
        let by_id: BTreeMap<_, _> = listing.machines.into_iter().map(|it| (it.id.0.clone(), it)).collect();
        let now = Instant::now();
        self.seen.lock().extend(by_id.values().filter_map(Listed::machine).map(|it| (it.into(), now)));
        Ok(by_id.into_values().collect())
    }

    /// A listing of all machines that began after this was called. Callers that wait together share it.
    async fn read_everything(&self) -> SharedListing {
        let asked = Instant::now();
        let mut last = self.everything.lock().await;
        match &*last {
            Some((began, listing)) if *began >= asked => listing.clone(),
            _ => last.insert((Instant::now(), self.read(Labels::new()).await.map(Into::into))).1.clone(),
        }
    }

    /// The machine that the handle names. A provider may give an id to another machine once it is
    /// free, so the id alone is never trusted.
    async fn look_up(&self, handle: &Handle) -> Result<Option<Instance>, BackendError> {
        let has_id = |it: &&Listed| handle.backend_id.as_ref() == Some(&it.id.0);
        if let Some(adopted) = handle.adopted {
            let found = self.read_everything().await?.iter().find(has_id).map(|it| self.describe(it));
            return Ok(found.filter(|it| it.fingerprint.matches(adopted)));
        }
        let listed = self.read([(Marks::MACHINE.into(), handle.machine.to_string())].into()).await?;
        if let Some(bare) = listed.iter().find(has_id).filter(|it| it.machine().is_none()) {
            return Err(BackendError::Unknown(format!(
                "`list` gives {} without the labels that `create` got",
                bare.id.0
            )));
        }
        let mut marked = listed.iter().filter(|it| it.machine() == Some(handle.machine.as_str()));
        let found = match handle.backend_id {
            Some(_) => marked.find(has_id),
            None => match marked.filter(|it| !it.is_copy()).collect::<Vec<_>>()[..] {
                [] => None,
                [only] => Some(only),
                _ => {
                    return Err(BackendError::Unknown(format!(
                        "several machines have the labels of {}",
                        handle.machine
                    )));
                }
            },
        };
        Ok(found.map(|it| self.describe(it)))
    }

    fn describe(&self, listed: &Listed) -> Instance {
        let instance = listed.to_instance(clock::wall());
        let deleted = self.deleted.lock().get(&(listed.id.0.clone(), instance.fingerprint)).copied();
        match deleted.is_some_and(|at| at.elapsed() < DELETION_DELAY) {
            true => Instance { state: InstanceState::Stopping, ..instance },
            false => instance,
        }
    }
}

#[async_trait]
impl Backend for ExecBackend {
    async fn location(&self) -> Result<Location, BackendError> {
        self.program.location().await
    }

    async fn validate(&self, machine: &Table, _: &Path) -> Result<(), BackendError> {
        input::from_table::<Spec>(machine)?;
        match machine.values().flat_map(names_in_json).find(|name| matches!(*name, "ip" | "port")) {
            Some(name) => Err(invalid(
                "settings",
                format!("{{{{reeve.{name}}}}} is not known before a machine is created"),
            )),
            None => self.program.check(),
        }
    }

    async fn offer(&self, _: &Table) -> Result<Offer, BackendError> {
        let only = MachineType { name: Offer::DEFAULT_TYPE.into(), ..MachineType::default() };
        Ok(Offer { types: vec![only], subnets: Vec::new() })
    }

    async fn create(&self, launch: &Launch) -> Result<Instance, BackendError> {
        let Launch { marks, values, .. } = launch;
        let settings = launch.machine.get("settings").map_or(Ok(json!({})), |it| values.render_json(it));
        let settings = settings.map_err(|error| invalid("settings", error))?;
        let request = json!({"machine": marks.machine, "labels": marks.to_labels(), "settings": settings});
        match self.program.ask(Call::Create, request, values).await {
            Ok(Created { id }) => Ok(Instance {
                backend_id: Some(id.0),
                marks: Some(marks.clone()),
                provenance: Provenance::LaunchToken,
                state: InstanceState::Starting,
                launched_at: clock::wall(),
                ..Instance::default()
            }),
            // The quota that refuses this call may have been used up by an earlier one.
            Err(refusal @ (BackendError::Refused(_) | BackendError::NoCapacity(_)))
                if !launch.is_first_call =>
            {
                self.look_up(&Handle { machine: marks.machine.clone(), ..Handle::default() })
                    .await?
                    .ok_or(refusal)
            }
            Err(error) => Err(error),
        }
    }

    /// A machine starts when it is created.
    async fn start(&self, handle: &Handle, _: &Launch) -> Result<Instance, BackendError> {
        let missing = || BackendError::Refused(format!("the provider does not have {}", handle.machine));
        self.inspect(handle).await?.ok_or_else(missing)
    }

    async fn list(&self, cluster: &ClusterName) -> Result<Vec<Instance>, BackendError> {
        self.seen.lock().retain(|_, at| at.elapsed() < MEMORY);
        self.deleted.lock().retain(|_, at| at.elapsed() < DELETION_DELAY);
        let listed = self.read([(Marks::CLUSTER.into(), cluster.to_string())].into()).await?;
        let instances = listed.iter().map(|it| self.describe(it));
        Ok(instances.filter(|it| it.marks.as_ref().is_some_and(|marks| marks.cluster == *cluster)).collect())
    }

    async fn inspect(&self, handle: &Handle) -> Result<Option<Instance>, BackendError> {
        let was_visible = self.seen.lock().contains_key(&handle.machine);
        match self.look_up(handle).await? {
            None if !was_visible && handle.known_for < VISIBILITY_DELAY => Err(BackendError::Unknown(
                format!("`list` gives no machine with the labels of {}, which may be new", handle.machine),
            )),
            found => Ok(found),
        }
    }

    async fn terminate(&self, handle: &Handle) -> Result<(), BackendError> {
        let Some(Instance { backend_id: Some(id), fingerprint, .. }) = self.inspect(handle).await? else {
            return Ok(());
        };
        self.delete(&id).await?;
        self.seen.lock().insert(handle.machine.clone(), Instant::now());
        self.deleted.lock().insert((id, fingerprint), Instant::now());
        Ok(())
    }

    async fn find(&self, reference: &str) -> Result<Instance, BackendError> {
        let everything = self.read_everything().await?;
        let found = everything.iter().find(|it| it.id.0.as_str() == reference).map(|it| self.describe(it));
        found.ok_or_else(|| {
            BackendError::Refused(format!("the provider lists no machine with the id {reference:?}"))
        })
    }

    /// A provider cannot change labels, so only the store knows of an adoption or a release.
    async fn mark(&self, _: &Handle, _: Option<&Marks>) -> Result<(), BackendError> {
        Ok(())
    }

    async fn log_tail(&self, _: &Handle) -> Result<String, BackendError> {
        Ok(String::new())
    }

    fn events(&self, _: &ClusterName) -> BoxStream<'static, BackendEvent> {
        Box::pin(stream::pending())
    }

    fn poll_interval(&self) -> Duration {
        self.poll_interval.lock().unwrap_or(POLL_INTERVAL)
    }

    fn eager_poll_interval(&self) -> Duration {
        self.poll_interval.lock().unwrap_or(EAGER_POLL_INTERVAL.max(self.program.pause_after_failures()))
    }
}
