//! What the scripts share. The referee watches each of them, so a script asserts only what the
//! invariants do not, and ends with [`Stage::finish`].

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use reeve_model::control::{Accepted, Command, Control, ControlError, GroupCommand, MachineCommand};
use reeve_model::ids::{BackendId, NodeId};
use reeve_model::input::parse_group;
use reeve_model::policy::Policy;
use reeve_model::spec::GroupFile;
use reeve_model::status::{GroupStatus, Plan};
use reeve_sim::seeded::SIDECARS;
use reeve_sim::world::{Machine, Program, World};
use reeve_sim::{Host, Options, Simulation};
use reeve_wasm::Sandbox;

const TIMEOUT: Duration = Duration::from_secs(1800);
/// How many lines of the trace a failure prints.
pub const TAIL: usize = 120;

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    Sandbox::new(Some(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled-policies"))).unwrap()
});

pub static POLICIES: LazyLock<Vec<Arc<dyn Policy>>> = LazyLock::new(|| {
    SANDBOX.builtins().into_iter().chain(SIDECARS.map(|(name, sidecar)| copy_of(name, sidecar))).collect()
});

/// The named copy of a built-in that a sidecar makes.
pub fn copy_of(name: &str, sidecar: &str) -> Arc<dyn Policy> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("{name}.toml"));
    std::fs::write(&path, sidecar).unwrap();
    SANDBOX.load_file(&path).unwrap()
}

/// The group `web` at release 1, with a health check. `rest` is more of its file, in dotted keys.
pub fn web(backend: &str, rest: &str) -> GroupFile {
    let text = format!(
        "name = 'web'\nbackend = '{backend}'\nmachine.image = 'app'\nmachine.env.RELEASE = '1'\n\
         health.tcp = '{{{{reeve.ip}}}}:80'\n{}",
        rest.replace("; ", "\n")
    );
    parse_group("web.toml", text.as_bytes()).unwrap()
}

pub fn with_release(file: &GroupFile, release: &str) -> GroupFile {
    let mut file = file.clone();
    file.template.machine["env"]["RELEASE"] = release.into();
    file
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// The machines of `web` that run or are about to, oldest first.
pub fn live(world: &World) -> Vec<BackendId> {
    world.machines_of("web").filter(|machine| machine.is_live()).map(|machine| machine.id.clone()).collect()
}

pub fn serving(world: &World) -> usize {
    world.machines_of("web").filter(|machine| world.is_serving(machine)).count()
}

/// A simulation with two hosts, which prints its trace if the test fails.
pub struct Stage {
    simulation: Simulation,
    strangers: u32,
}

impl Stage {
    pub fn new() -> Self {
        Self::with_options(Options { policies: POLICIES.clone(), ..Options::default() })
    }

    pub fn with_options(options: Options) -> Self {
        let simulation = Simulation::new(options);
        let mut world = simulation.world();
        world.start_host(None);
        world.start_host(None);
        let strangers = world.cloud.made;
        drop(world);
        Self { simulation, strangers }
    }

    /// A stage on which the group is already steady.
    pub fn with(file: &GroupFile) -> Self {
        let mut stage = Self::new();
        stage.apply(file);
        stage.settle();
        stage
    }

    pub fn apply(&mut self, file: &GroupFile) {
        self.simulation.apply(file).unwrap().unwrap();
    }

    pub fn tell(&mut self, command: GroupCommand) {
        self.submit(Command::Group("web".into(), command)).unwrap().unwrap();
    }

    pub fn replace(&mut self, machine: &BackendId) {
        self.command(machine, MachineCommand::Replace { force: false }).unwrap();
    }

    pub fn command(
        &mut self,
        machine: &BackendId,
        command: MachineCommand,
    ) -> Result<Accepted, ControlError> {
        let id = self.world().machine(machine).unwrap().marks().unwrap().machine.clone();
        self.submit(Command::Machine(id, command)).unwrap()
    }

    pub fn plan(&mut self, file: &GroupFile) -> Plan {
        let plan = self.ask(|controller| {
            let file = file.clone();
            async move { controller.plan(file).await }
        });
        plan.unwrap().unwrap()
    }

    /// Has a program take this many seconds from now on.
    pub fn slow_down(&self, program: &str, count: u64) {
        let slow = Program { takes: seconds(count)..=seconds(count), ..Program::default() };
        self.world().local.programs.insert(program.into(), slow);
    }

    /// The machines for which a program has been run, in order.
    pub fn runs_of(&self, program: &str) -> Vec<BackendId> {
        let world = self.world();
        let runs = world.local.runs.iter().filter(|run| run.program == program);
        runs.filter_map(|run| run.machine.clone()).collect()
    }

    #[track_caller]
    pub fn assert_says(&mut self, parts: &[&str]) {
        let group = self.web();
        let said = [&group.waiting_on[..], &group.warnings].concat().join("\n");
        assert!(parts.iter().all(|part| said.contains(part)), "not all of {parts:?} are in:\n{said}");
    }

    /// All of these machines still run.
    #[track_caller]
    pub fn assert_still_running(&self, machines: &[BackendId]) {
        let world = self.world();
        let gone: Vec<_> =
            machines.iter().filter(|id| !world.machine(id).is_some_and(Machine::is_live)).collect();
        assert!(gone.is_empty(), "{gone:?} were not kept");
    }

    pub fn pass(&mut self, count: u64) {
        self.run_for(seconds(count)).unwrap();
    }

    #[track_caller]
    pub fn until(&mut self, done: impl FnMut(&mut World) -> bool) {
        assert!(self.run_until(TIMEOUT, done).unwrap(), "it never came to that");
    }

    #[track_caller]
    pub fn fewest_serving_until(&mut self, mut done: impl FnMut(&mut World) -> bool) -> usize {
        let mut fewest = usize::MAX;
        self.until(|world| {
            fewest = fewest.min(serving(world));
            done(world)
        });
        fewest
    }

    #[track_caller]
    pub fn until_status(&mut self, done: impl Fn(&GroupStatus) -> bool) -> GroupStatus {
        for _ in 0..TIMEOUT.as_secs() {
            let group = self.web();
            if done(&group) {
                return group;
            }
            self.pass(1);
        }
        panic!("the status never came to that: {:#?}", self.web());
    }

    pub fn web(&mut self) -> GroupStatus {
        self.status().unwrap().groups.into_iter().find(|group| group.name.as_str() == "web").unwrap()
    }

    pub fn live(&self) -> Vec<BackendId> {
        live(&self.world())
    }

    /// How many machines have been made since the stage was.
    pub fn made(&self) -> u32 {
        self.world().cloud.made - self.strangers
    }

    pub fn leader(&self) -> Host {
        self.world().leader().unwrap()
    }

    pub fn crash_leader(&self) {
        let leader = self.leader();
        self.world().crash(leader);
    }

    pub fn node_of(&self, machine: &BackendId) -> NodeId {
        self.world().machine(machine).unwrap().node.clone().unwrap()
    }

    #[track_caller]
    pub fn settle(&mut self) {
        self.simulation.settle(TIMEOUT).unwrap();
    }

    /// The cluster converges, and further passes change nothing.
    #[track_caller]
    pub fn finish(&mut self) {
        self.settle();
        self.expect_quiet().unwrap();
    }
}

impl Deref for Stage {
    type Target = Simulation;

    fn deref(&self) -> &Simulation {
        &self.simulation
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut Simulation {
        &mut self.simulation
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprint!("{}", self.world().trace.tail(TAIL));
        }
    }
}
