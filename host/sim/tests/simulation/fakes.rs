//! The fakes keep the promises that the real adapters keep, and scale.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use futures::future::join_all;
use reeve_contracts::{Abilities, BackendFixture, Clock, CoordinatorFixture};
use reeve_model::Table;
use reeve_model::ids::ClusterName;
use reeve_model::ports::backend::{Backend, Instance, Launch, Marks};
use reeve_model::ports::coordinator::Coordinator;
use reeve_model::spec::BackendKind;
use reeve_sim::world::{World, millis};
use reeve_sim::{CLUSTER, Invariant, Options, Simulation};

/// How much virtual time passes between two polls of a test.
const TICK: Duration = Duration::from_millis(5);

thread_local! {
    /// A store serves one cluster, so each name has a simulation of its own.
    static SIMULATIONS: RefCell<BTreeMap<ClusterName, Simulation>> = RefCell::default();
    static NOW: RefCell<Duration> = RefCell::default();
}

fn with_simulation<T>(cluster: &str, act: impl FnOnce(&Simulation) -> T) -> T {
    let new = || {
        let simulation = Simulation::new(Options { referee: false, ..Options::default() });
        // The suites expect to read what they have just made. The scripts cover reads that lag.
        simulation.world().cloud.read_lag = millis(0, 0);
        simulation
    };
    SIMULATIONS.with_borrow_mut(|all| act(all.entry(cluster.into()).or_insert_with(new)))
}

fn on_virtual_time(test: impl Future<Output = ()>) {
    let mut test = pin!(test);
    while test.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        SIMULATIONS.with_borrow_mut(|all| all.values_mut().for_each(|it| it.run_for(TICK).unwrap()));
        NOW.with_borrow_mut(|now| *now += TICK);
    }
}

struct Fake(BackendKind);

impl Clock for Fake {
    fn now(&self) -> Duration {
        NOW.with_borrow(|now| *now)
    }

    async fn sleep(&self, span: Duration) {
        let until = self.now() + span;
        while self.now() < until {
            futures::pending!();
        }
    }
}

impl CoordinatorFixture for Fake {
    fn connect(&self, cluster: &ClusterName) -> Arc<dyn Coordinator> {
        with_simulation(cluster.as_str(), |simulation| simulation.connect().coordinator)
    }
}

impl BackendFixture for Fake {
    fn connect(&self) -> Arc<dyn Backend> {
        with_simulation(CLUSTER, |simulation| simulation.connect().backends[&self.0].clone())
    }

    fn machine(&self) -> Table {
        [("image".to_owned(), "app".into())].into_iter().collect()
    }

    async fn kill(&self, instance: &Instance) {
        with_simulation(CLUSTER, |simulation| simulation.world().kill(instance.backend_id.as_ref().unwrap()));
    }

    fn abilities(&self) -> Abilities {
        let is_ec2 = self.0 == BackendKind::Ec2;
        let output = Some("the log of");
        Abilities {
            starts_on_create: is_ec2,
            hints: !is_ec2,
            adoption: true,
            changeable_marks: is_ec2,
            output,
        }
    }
}

mod coordinator {
    use super::*;
    reeve_contracts::coordinator_contract!(Some(Fake(BackendKind::Docker)), run = on_virtual_time);
}

mod containers {
    use super::*;
    reeve_contracts::backend_contract!(Some(Fake(BackendKind::Docker)), run = on_virtual_time);
}

mod instances {
    use super::*;
    reeve_contracts::backend_contract!(Some(Fake(BackendKind::Ec2)), run = on_virtual_time);
}

#[test]
fn a_hundred_thousand_machines_boot_and_are_listed() {
    const COUNT: usize = 100_000;
    let fake = Fake(BackendKind::Ec2);
    let backend = BackendFixture::connect(&fake);
    let launch = async |index| {
        let marks =
            Marks { cluster: CLUSTER.into(), machine: format!("web-{index}").into(), ..Marks::default() };
        backend.create(&Launch { marks, ..Launch::default() }).await.unwrap();
    };
    on_virtual_time(async {
        join_all((0..COUNT).map(launch)).await;
        fake.sleep(Duration::from_secs(10)).await;
        assert_eq!(backend.list(&CLUSTER.into()).await.unwrap().len(), COUNT);
    });
    let booted =
        with_simulation(CLUSTER, |it| it.world().machines().filter(|it| it.ours && it.healthy).count());
    assert_eq!(booted, COUNT);
}

#[test]
fn a_livelock_is_reported() {
    fn spin(world: &mut World) {
        world.after(Duration::ZERO, spin);
    }
    let mut simulation = Simulation::new(Options::default());
    spin(&mut simulation.world());
    assert_eq!(simulation.run_for(TICK).unwrap_err().invariant, Invariant::Progress);
}
