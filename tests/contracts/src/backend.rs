//! The promises of the `Backend` port.

use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use reeve_model::Table;
use reeve_model::ids::{BackendId, ClusterName};
use reeve_model::placeholders::Values;
use reeve_model::ports::backend::{
    Backend, BackendError, BackendEvent, Handle, Instance, InstanceState, Launch, Marks, Placement,
    Provenance,
};

use crate::clock::{Clock, eventually, next_soon, settle};

/// Long enough for any backend to trust a "not found".
const LONG_KNOWN: Duration = Duration::from_secs(24 * 3600);

/// No fixture's table has a relative path.
const BASE_DIR: &str = "/";

/// Where backends may differ.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    /// `create` already starts the machine, as on EC2.
    pub starts_on_create: bool,
    /// `events` names each machine that dies.
    pub hints: bool,
    /// `find` finds machines by their backend id.
    pub adoption: bool,
    /// Marks can be changed after launch.
    pub changeable_marks: bool,
    /// Text that the fixture's machine prints, if the backend keeps output.
    pub output: Option<&'static str>,
}

/// One backend service. Tests may share it: each uses a cluster name of its own, and terminates
/// its machines afterwards.
pub trait BackendFixture: Clock {
    /// A new client of the service, such as another host would have.
    fn connect(&self) -> Arc<dyn Backend>;

    /// A `[machine]` table whose machines run until they are stopped, and then stop promptly.
    fn machine(&self) -> Table;

    /// Ends a running machine behind the adapter's back.
    async fn kill(&self, instance: &Instance);

    /// Makes a second running machine with the same marks behind the adapter's back, as a tool that
    /// clones machines would, and gives its id. `None` where machines cannot be cloned.
    async fn copy(&self, _original: &Instance) -> Option<BackendId> {
        None
    }

    fn abilities(&self) -> Abilities;
}

/// What one test works with.
pub struct Harness<'a, F> {
    fixture: &'a F,
    backend: Arc<dyn Backend>,
    cluster: ClusterName,
    other_cluster: ClusterName,
}

/// Checks one promise, and leaves no machine behind even if it is broken.
pub async fn check<'a, F: BackendFixture>(fixture: &'a F, promise: impl AsyncFnOnce(&Harness<'a, F>)) {
    let cluster = format!("contract-{}", random_name());
    // One name begins with the other, which catches matching by prefix.
    let other_cluster = format!("{cluster}-2").into();
    let harness = Harness { fixture, backend: fixture.connect(), cluster: cluster.into(), other_cluster };
    let outcome = AssertUnwindSafe(promise(&harness)).catch_unwind().await;
    for cluster in [&harness.cluster, &harness.other_cluster] {
        for instance in harness.backend.list(cluster).await.unwrap_or_default() {
            let _ = harness.backend.terminate(&handle_of(&instance)).await;
        }
    }
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

fn random_name() -> String {
    format!("{:08x}", RandomState::new().hash_one(()) as u32)
}

fn handle_of(instance: &Instance) -> Handle {
    let machine = instance.marks.as_ref().expect("a launched machine has marks").machine.clone();
    Handle { machine, backend_id: instance.backend_id.clone(), known_for: LONG_KNOWN, adopted: None }
}

/// Whether a machine is past running. Its remains may still be listed.
fn is_leaving(instance: &Instance) -> bool {
    matches!(instance.state, InstanceState::Stopping | InstanceState::Ended)
}

impl<F: BackendFixture> Harness<'_, F> {
    async fn new_launch(&self) -> Launch {
        let machine = self.fixture.machine();
        let offer = self.backend.offer(&machine).await.unwrap();
        let placement = Placement {
            machine_type: offer.types.first().map(|offered| offered.name.clone()),
            subnet: offer.subnets.first().cloned(),
            on_demand: false,
        };
        let marks = Marks {
            cluster: self.cluster.clone(),
            store: "store1".into(),
            group: "web".into(),
            member: Some("a".into()),
            machine: format!("web-{}", random_name()).into(),
            revision: "0123456789ab".into(),
        };
        let mut values = Values::default();
        values.set("machine", &marks.machine);
        values.set("group", &marks.group);
        values.set("member", "a");
        Launch { marks, machine, values, placement, base_dir: BASE_DIR.into(), ..Launch::default() }
    }

    /// Launches a machine as the controller does, and waits until it runs.
    async fn run(&self, launch: &Launch) -> Instance {
        let created = self.backend.create(launch).await.unwrap();
        let started = self.backend.start(&handle_of(&created), launch).await.unwrap();
        eventually(self.fixture, "the machine to run", async || {
            self.inspect(&started).await.filter(|now| now.state == InstanceState::Running)
        })
        .await
    }

    async fn inspect(&self, instance: &Instance) -> Option<Instance> {
        self.backend.inspect(&handle_of(instance)).await.unwrap()
    }

    async fn assert_running(&self, instance: &Instance) {
        assert_eq!(self.inspect(instance).await.map(|now| now.state), Some(InstanceState::Running));
    }

    /// The machines of the cluster that run or could, in the order of their ids.
    async fn living(&self) -> Vec<Instance> {
        let mut listed = self.fixture.connect().list(&self.cluster).await.unwrap();
        listed.retain(|instance| !is_leaving(instance));
        listed.sort_by_key(|instance| handle_of(instance).machine);
        listed
    }

    async fn wait_until_ended(&self, instance: &Instance) {
        eventually(self.fixture, "the machine to end", async || {
            self.inspect(instance).await.is_none_or(|now| now.state == InstanceState::Ended).then_some(())
        })
        .await;
    }

    async fn assert_does_not_start(&self, instance: &Instance, launch: &Launch) {
        match self.backend.start(&handle_of(instance), launch).await {
            // Where remains stay listed, a machine is returned as it is.
            Ok(remains) => assert!(is_leaving(&remains), "{remains:?}"),
            Err(error) => assert!(matches!(error, BackendError::Refused(_)), "{error:?}"),
        }
        assert_eq!(self.living().await, []);
    }
}

pub async fn a_good_table_is_accepted_and_offers_a_type(harness: &Harness<'_, impl BackendFixture>) {
    let machine = harness.fixture.machine();
    harness.backend.validate(&machine, Path::new(BASE_DIR)).await.unwrap();
    assert!(!harness.backend.offer(&machine).await.unwrap().types.is_empty());
    assert!(!harness.backend.poll_interval().is_zero());
    assert_eq!(harness.living().await, []);
}

pub async fn an_unknown_key_is_refused_by_name(harness: &Harness<'_, impl BackendFixture>) {
    let mut machine = harness.fixture.machine();
    machine.insert("colour".into(), "red".into());
    match harness.backend.validate(&machine, Path::new(BASE_DIR)).await {
        Err(BackendError::Invalid { key, message }) => {
            assert!(message.contains("colour"), "{key:?}: {message}")
        }
        other => panic!("expected the table to be invalid, got {other:?}"),
    }
}

pub async fn a_machine_runs_once_it_is_created_and_started(harness: &Harness<'_, impl BackendFixture>) {
    let launch = harness.new_launch().await;
    let created = harness.backend.create(&launch).await.unwrap();
    assert_eq!(created.marks.as_ref(), Some(&launch.marks));
    if !harness.fixture.abilities().starts_on_create {
        assert_eq!(created.state, InstanceState::Created);
        let states: Vec<_> = harness.living().await.iter().map(|listed| listed.state).collect();
        assert_eq!(states, [InstanceState::Created]);
    }
    let running = harness.run(&launch).await;
    assert!(running.backend_id.is_some());
    assert!(created.backend_id.is_none() || created.backend_id == running.backend_id);
    assert_eq!(running.marks.as_ref(), Some(&launch.marks));
    assert_ne!(running.launched_at.0, 0);
    let listed = harness.living().await;
    assert_eq!(listed.len(), 1);
    assert_eq!((&listed[0].backend_id, &listed[0].marks), (&running.backend_id, &running.marks));
    assert_eq!(listed[0].state, InstanceState::Running);
}

pub async fn creating_again_gives_the_same_machine(harness: &Harness<'_, impl BackendFixture>) {
    let launch = harness.new_launch().await;
    let first = harness.backend.create(&launch).await.unwrap();
    let second = harness.fixture.connect().create(&launch).await.unwrap();
    assert_eq!((&first.backend_id, &first.marks), (&second.backend_id, &second.marks));
    let running = harness.run(&launch).await;
    assert_eq!(harness.fixture.connect().create(&launch).await.unwrap().backend_id, running.backend_id);
    assert_eq!(harness.living().await.len(), 1);
}

pub async fn no_machine_starts_twice(harness: &Harness<'_, impl BackendFixture>) {
    let launch = harness.new_launch().await;
    let created = harness.backend.create(&launch).await.unwrap();
    let running = harness.run(&launch).await;
    let again = harness.fixture.connect().start(&handle_of(&created), &launch).await.unwrap();
    assert_eq!((again.backend_id, again.launched_at), (running.backend_id, running.launched_at));
    assert_eq!(harness.living().await.len(), 1);
}

pub async fn hosts_that_race_launch_one_machine(harness: &Harness<'_, impl BackendFixture>) {
    let launch = &harness.new_launch().await;
    let started = join_all((0..4).map(|_| async {
        let backend = harness.fixture.connect();
        let attempt = async || backend.start(&handle_of(&backend.create(launch).await?), launch).await;
        eventually(harness.fixture, "a definite answer", async || match attempt().await {
            Err(BackendError::Unknown(_)) => None,
            answer => Some(answer.unwrap()),
        })
        .await
    }))
    .await;
    let living = harness.living().await;
    assert_eq!(living.len(), 1);
    assert!(started.iter().all(|instance| instance.backend_id == living[0].backend_id), "{started:?}");
}

pub async fn a_machine_that_was_never_created_is_not_started(harness: &Harness<'_, impl BackendFixture>) {
    let launch = harness.new_launch().await;
    let handle = Handle {
        machine: launch.marks.machine.clone(),
        backend_id: None,
        known_for: LONG_KNOWN,
        adopted: None,
    };
    let answer = harness.backend.start(&handle, &launch).await;
    assert!(matches!(answer, Err(BackendError::Refused(_))), "{answer:?}");
    assert_eq!(harness.living().await, []);
}

pub async fn a_terminated_machine_stays_gone(harness: &Harness<'_, impl BackendFixture>) {
    let launch = harness.new_launch().await;
    let running = harness.run(&launch).await;
    harness.fixture.connect().terminate(&handle_of(&running)).await.unwrap();
    let after = harness.inspect(&running).await;
    assert!(after.as_ref().is_none_or(is_leaving), "{after:?}");
    harness.wait_until_ended(&running).await;
    harness.backend.terminate(&handle_of(&running)).await.unwrap();
    harness.assert_does_not_start(&running, &launch).await;
}

pub async fn terminating_one_machine_leaves_the_others(harness: &Harness<'_, impl BackendFixture>) {
    let going = harness.run(&harness.new_launch().await).await;
    let staying = harness.run(&harness.new_launch().await).await;
    harness.backend.terminate(&handle_of(&going)).await.unwrap();
    harness.wait_until_ended(&going).await;
    harness.assert_running(&staying).await;
}

pub async fn a_machine_can_be_terminated_before_it_starts(harness: &Harness<'_, impl BackendFixture>) {
    let launch = harness.new_launch().await;
    let created = harness.backend.create(&launch).await.unwrap();
    harness.backend.terminate(&handle_of(&created)).await.unwrap();
    harness.assert_does_not_start(&created, &launch).await;
}

pub async fn a_listing_holds_one_cluster_whatever_the_store(harness: &Harness<'_, impl BackendFixture>) {
    let [ours, mut namesakes, mut strangers] =
        [harness.new_launch().await, harness.new_launch().await, harness.new_launch().await];
    namesakes.marks.store = "store2".into();
    namesakes.marks.member = None;
    strangers.marks.cluster = harness.other_cluster.clone();
    for launch in [&ours, &namesakes, &strangers] {
        harness.run(launch).await;
    }
    let mut expected = [ours.marks, namesakes.marks];
    expected.sort_by_key(|marks| marks.machine.clone());
    let listed: Vec<_> = harness.living().await.into_iter().filter_map(|instance| instance.marks).collect();
    assert_eq!(listed, expected);
}

pub async fn a_machine_that_dies_shows_as_ended_and_is_not_started_again(
    harness: &Harness<'_, impl BackendFixture>,
) {
    let launch = harness.new_launch().await;
    let running = harness.run(&launch).await;
    harness.fixture.kill(&running).await;
    harness.wait_until_ended(&running).await;
    harness.assert_does_not_start(&running, &launch).await;
    harness.backend.terminate(&handle_of(&running)).await.unwrap();
}

pub async fn a_death_is_hinted_at(harness: &Harness<'_, impl BackendFixture>) {
    let running = harness.run(&harness.new_launch().await).await;
    // A successor hears of the machines that another host launched.
    let successor = harness.fixture.connect();
    let mut events = successor.events(&harness.cluster);
    successor.list(&harness.cluster).await.unwrap();
    if !harness.fixture.abilities().hints {
        next_soon(harness.fixture, &mut events).await;
        return;
    }
    settle(harness.fixture, &mut events).await;
    harness.fixture.kill(&running).await;
    eventually(harness.fixture, "a hint of the death", async || {
        match next_soon(harness.fixture, &mut events).await? {
            BackendEvent::Changed { backend_id, .. } => {
                (Some(backend_id) == running.backend_id).then_some(())
            }
            BackendEvent::Relist => None,
        }
    })
    .await;
}

pub async fn output_outlasts_the_machine(harness: &Harness<'_, impl BackendFixture>) {
    let Some(output) = harness.fixture.abilities().output else { return };
    let running = harness.run(&harness.new_launch().await).await;
    let has_output = async || harness.backend.log_tail(&handle_of(&running)).await.unwrap().contains(output);
    eventually(harness.fixture, "the machine's output", async || has_output().await.then_some(())).await;
    harness.fixture.kill(&running).await;
    harness.wait_until_ended(&running).await;
    assert!(has_output().await);
}

pub async fn a_released_machine_keeps_running(harness: &Harness<'_, impl BackendFixture>) {
    let launch = harness.new_launch().await;
    let running = harness.run(&launch).await;
    let (handle, abilities) = (handle_of(&running), harness.fixture.abilities());
    for _ in 0..2 {
        harness.backend.mark(&handle, None).await.unwrap();
    }
    let listed = harness.living().await;
    let reference = running.backend_id.clone().unwrap();
    let found = harness.backend.find(reference.as_str()).await;
    if abilities.adoption {
        harness.backend.mark(&handle, Some(&launch.marks)).await.unwrap();
        let found = found.unwrap();
        assert_eq!((found.backend_id, found.state), (Some(reference), InstanceState::Running));
        assert_eq!(found.marks.is_none(), abilities.changeable_marks);
        assert_eq!(harness.living().await.len(), 1);
    } else {
        harness.fixture.kill(&running).await;
        assert!(matches!(found, Err(BackendError::Refused(_))), "{found:?}");
    }
    assert_eq!(listed.is_empty(), abilities.changeable_marks);
}

pub async fn an_unknown_reference_is_not_found(harness: &Harness<'_, impl BackendFixture>) {
    let found = harness.backend.find("i-0123456789abcdef0").await;
    assert!(matches!(found, Err(BackendError::Refused(_) | BackendError::Invalid { .. })), "{found:?}");
}

pub async fn every_host_names_one_location_whatever_runs_there(harness: &Harness<'_, impl BackendFixture>) {
    let location = harness.backend.location().await.unwrap();
    assert_ne!(location.as_str(), "");
    harness.run(&harness.new_launch().await).await;
    assert_eq!(harness.fixture.connect().location().await, Ok(location));
}

pub async fn a_launched_machine_is_proven(harness: &Harness<'_, impl BackendFixture>) {
    let launch = harness.new_launch().await;
    let created = harness.backend.create(&launch).await.unwrap();
    let running = harness.run(&launch).await;
    let by_machine = Handle { backend_id: None, ..handle_of(&running) };
    let found = harness.fixture.connect().inspect(&by_machine).await.unwrap().unwrap();
    assert_eq!(found.backend_id, running.backend_id);
    for instance in [created, running, found, harness.living().await.remove(0)] {
        assert_ne!(instance.provenance, Provenance::Unproven, "{instance:?}");
    }
}

pub async fn a_copy_of_a_machine_is_unproven_and_out_of_reach(harness: &Harness<'_, impl BackendFixture>) {
    let original = harness.run(&harness.new_launch().await).await;
    let Some(id) = harness.fixture.copy(&original).await else { return };
    let copy = harness.living().await.into_iter().find(|it| it.backend_id.as_ref() == Some(&id)).unwrap();
    assert_eq!((&copy.marks, copy.provenance), (&original.marks, Provenance::Unproven));

    let by_machine = Handle { backend_id: None, ..handle_of(&original) };
    assert_eq!(harness.backend.inspect(&by_machine).await.unwrap().unwrap().backend_id, original.backend_id);
    harness.backend.terminate(&by_machine).await.unwrap();
    harness.wait_until_ended(&original).await;
    // Now only the copy has these marks, and runs.
    assert!(harness.backend.inspect(&by_machine).await.unwrap().as_ref().is_none_or(is_leaving));
    harness.backend.terminate(&by_machine).await.unwrap();
    harness.assert_running(&copy).await;
}
