//! The middle of a run: calls that go wrong, machines and hosts that fail, and an operator who carries on.

use std::time::Duration;

use reeve_model::control::{Command, GroupCommand, MachineCommand};
use reeve_model::ids::{BackendId, MachineId};
use reeve_model::ports::backend::Placement;
use reeve_model::spec::BackendKind;
use serde_json::json;

use super::scenario::{GROUP, SERVICE, SIGNAL_URL, Scenario, Shape, one_in, pick};
use crate::world::{Call, Fault, Flaw, Machine, Span, World, millis};
use crate::{Simulation, Violation};

/// The most commands and injected faults in one run.
const MAX_STEPS: u32 = 12;
const BETWEEN_STEPS: Span = millis(0, 15_000);
/// Both sides of the lease's five seconds.
const DELAY: Span = millis(500, 12_000);
const TWO_DAYS: i64 = 2 * 24 * 3600;

const ACTS: &[Call] = &[Call::Create, Call::Start, Call::Terminate, Call::UpdateNode, Call::RemoveNode];

/// Arms some kinds of fault and not others, so that each is sometimes met without the rest.
pub(super) fn arm(world: &mut World) {
    use Fault::*;
    let strength = pick(&mut world.random, &[0.3, 1.0, 2.0]);
    let mut delay = || world.draw(DELAY);
    let mut faults: Vec<(&[Call], Fault, f64)> = vec![
        (&[Call::List], Stale, 0.2),
        (&[Call::List, Call::Signal], Partial, 0.2),
        (&[Call::List], Empty, 0.1),
        (&[Call::List, Call::Inspect, Call::Signal], LostRequest, 0.3),
        (&[Call::Create], Refusal, 0.25),
        (&[Call::CopyModule], Partial, 0.3),
        (&[Call::CopyModule], LostRequest, 0.3),
        (&[Call::Effect, Call::Notify], Refusal, 0.05),
        (&[Call::Effect, Call::Notify], LostReply, 0.05),
        (&[Call::Effect, Call::Notify], Crash, 0.05),
        (&[Call::WriteStore], Crash, 0.03),
        (&[Call::WriteStore], Freeze(delay()), 0.03),
        (&[Call::WriteStore], LostReply, 0.1),
        (ACTS, Crash, 0.08),
        (ACTS, Freeze(delay()), 0.08),
    ];
    for (calls, chance) in [(Call::COORDINATOR, 0.015), (Call::BACKEND, 0.07), (Call::SWARM, 0.05)] {
        let kinds = [LostRequest, LostReply, SlowRequest(delay()), SlowReply(delay()), LateEffect(delay())];
        faults.extend(kinds.map(|fault| (calls, fault, chance)));
    }
    for (calls, fault, chance) in faults {
        if one_in(&mut world.random, 3) {
            world.faults.sometimes(calls, fault, chance * strength);
        }
    }
}

impl Scenario {
    pub(super) fn run_storm(&mut self, simulation: &mut Simulation) -> Result<(), Violation> {
        let steps = simulation.world().random.u32(2..=MAX_STEPS);
        let operator_is_away = one_in(&mut simulation.world().random, 6);
        let is_misleading = simulation.world().random.bool();
        let is_stalling = one_in(&mut simulation.world().random, 3);
        for step in 1..=steps {
            if is_misleading && one_in(&mut simulation.world().random, 3) {
                self.inject_misleading_fault(simulation)?;
            }
            let mut world = simulation.world();
            if is_stalling && one_in(&mut world.random, 3) {
                super::stuck::inject_stalling_fault(&mut world);
            }
            self.vary_load(&mut world);
            let is_fault = operator_is_away || one_in(&mut world.random, 3);
            let command = if is_fault {
                self.inject_fault(&mut world);
                None
            } else {
                self.choose_command(&mut world, step)
            };
            let pause = world.draw(BETWEEN_STEPS);
            drop(world);
            if let Some(command) = command {
                // An operator who does not look first is often refused, and that is as it should be.
                let _answer = simulation.submit(command)?;
            }
            simulation.run_for(pause)?;
        }
        Ok(())
    }

    /// The load changes at any moment, not only when the operator acts.
    fn vary_load(&self, world: &mut World) {
        let load = world.random.usize(..=7);
        let has_swarm = self.file.spec.swarm.is_some();
        world.sometime(BETWEEN_STEPS, move |world| {
            world.local.signals.insert(SIGNAL_URL.into(), load as f64);
            if has_swarm {
                world.scale_service(SERVICE, load);
            }
        });
    }

    fn inject_fault(&self, world: &mut World) {
        let running = world.machines().filter(|it| it.ours && it.is_running()).map(|it| it.id.clone());
        let running: Vec<_> = running.collect();
        let machine = world.random.choice(running);
        let hosts = world.live_hosts();
        let host =
            world.leader().filter(|_| !one_in(&mut world.random, 4)).or_else(|| world.random.choice(hosts));
        let span = world.draw(DELAY) * 2;
        let is_ec2 = self.file.spec.backend == BackendKind::Ec2;
        match (world.random.u32(..if is_ec2 { 16 } else { 11 }), machine, host) {
            (0, Some(machine), _) => world.kill(&machine),
            (1, Some(machine), _) => world.remove(&machine),
            (2, Some(machine), _) => make_unhealthy(world, machine, span),
            (3, Some(machine), _) if self.takes_back(world, &machine) => drop(world.add_forgotten(&machine)),
            (4, _, Some(host)) => world.crash(host),
            (5, _, Some(host)) => world.freeze(host, span),
            (6, _, Some(host)) => world.cut_off(host, span),
            (7, _, Some(host)) => {
                let seconds = pick(&mut world.random, &[TWO_DAYS, -TWO_DAYS, 90, -90]);
                world.jump_wall_clock(host, seconds);
            }
            (8, ..) => {
                let placement = any_placement(world);
                world.cloud.sold_out.insert(placement);
            }
            (11, Some(machine), _)
                if world.machine(&machine).is_some_and(|it| it.kind == BackendKind::Ec2) =>
            {
                match one_in(&mut world.random, 3) {
                    true => {
                        world.schedule_retirement(&machine, Duration::from_secs(TWO_DAYS.unsigned_abs() * 15))
                    }
                    false => world.interrupt(&machine),
                }
            }
            (12, ..) => world.cloud.spot_sold_out ^= true,
            (13, ..) => {
                let placement = any_placement(world);
                let cloud = &mut world.cloud;
                if world.random.bool() { &mut cloud.refusing } else { &mut cloud.overbooked }
                    .insert(placement);
            }
            (14, ..) => {
                world.cloud.zone_down = any_placement(world).subnet;
                world.after(span * 4, |world| world.cloud.zone_down = None);
            }
            (9, ..) if self.file.spec.swarm.is_some() => world.hold_election(),
            _ => {}
        }
    }

    /// Whether a forgotten copy of this machine would be one more of its group, and no twin.
    fn takes_back(&self, world: &World, machine: &BackendId) -> bool {
        let is_first = |it: &Machine| it.release() == Some("0") && !it.table.contains_key("tags");
        let unchanged = |it: &Machine| is_first(it) && world.is_serving(it) && !world.is_closed(it);
        !matches!(self.shape, Shape::Members | Shape::Managers)
            && world.machine(machine).is_some_and(unchanged)
    }

    fn choose_command(&mut self, world: &mut World, step: u32) -> Option<Command> {
        let marked = world.machines_of(GROUP).filter_map(|it| Some(it.marks()?.machine.clone()));
        let marked: Vec<MachineId> = marked.collect();
        let machine = world.random.choice(marked);
        let on_machine = |command| machine.map(|machine| Command::Machine(machine, command));
        let command = match world.random.u32(..14) {
            0..=4 => self.revise(world, step),
            5 | 6 if matches!(self.shape, Shape::Sized | Shape::Workers) => {
                // A cluster that hosts itself needs a second host to hand over to.
                self.file.spec.size = world.random.u32(if self.self_hosting { 2 } else { 0 }..=6);
                GroupCommand::Scale(self.file.spec.size)
            }
            7 | 8 => return on_machine(MachineCommand::Protect),
            9 => return on_machine(MachineCommand::Replace { force: one_in(&mut world.random, 3) }),
            10 => return Some(Command::StepDown),
            11 => GroupCommand::Undo,
            _ => {
                use GroupCommand::*;
                pick(&mut world.random, &[Pause, Resume, Promote, Promote, Retry, Restart])
            }
        };
        Some(Command::Group(GROUP.into(), command))
    }

    /// A new release, which may be a bad one, and which may come with a new image.
    fn revise(&mut self, world: &mut World, step: u32) -> GroupCommand {
        if self.file.spec.backend == BackendKind::Ec2 && one_in(&mut world.random, 5) {
            self.file
                .template
                .machine
                .insert("tags".into(), json!({format!("step-{}", step % 2): step.to_string()}));
            return GroupCommand::Apply(Box::new(self.file.clone()));
        }
        if one_in(&mut world.random, 4) {
            let brief = Flaw::HealthyFor(Duration::from_secs(2));
            let crashes = Flaw::ExitsAfter(Duration::from_secs(4));
            let flaw = pick(
                &mut world.random,
                &[Flaw::NeverHealthy, brief, Flaw::Exits, crashes, Flaw::NeverJoins, Flaw::NeverLaunches],
            );
            world.note(format_args!("fault: the release {step} is flawed: {flaw:?}"));
            world.cloud.flaws.insert(step.to_string(), flaw);
        }
        if one_in(&mut world.random, 3) {
            self.file.template.machine["image"] = format!("app-{step}").into();
        }
        self.release(&step.to_string())
    }

    pub(super) fn release(&mut self, release: &str) -> GroupCommand {
        self.file.template.machine["env"]["RELEASE"] = release.into();
        GroupCommand::Apply(Box::new(self.file.clone()))
    }
}

fn any_placement(world: &mut World) -> Placement {
    let machine_type = Some(pick(&mut world.random, &["small", "large"]).into());
    Placement { machine_type, subnet: Some(pick(&mut world.random, &["a", "b"]).into()), on_demand: false }
}

/// The machine fails its health check, for a while or for good.
fn make_unhealthy(world: &mut World, machine: BackendId, span: Duration) {
    let Some(table) = world.machine(&machine).filter(|it| it.healthy).map(|it| it.table.clone()) else {
        return;
    };
    world.set_health(&machine, false);
    if world.random.bool() {
        world.after(span, move |world| {
            if world.machine(&machine).is_some_and(|it| it.table == table) {
                world.set_health(&machine, true);
            }
        });
    }
}
