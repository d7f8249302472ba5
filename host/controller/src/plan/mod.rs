//! One pass over one group: observations in, changed records and actions out.
//!
//! Planning is synchronous and deterministic. Time, randomness and all that was read arrive as
//! inputs, and nothing is done until the caller has committed the changed records.

mod assess;
mod autoscale;
mod backend;
mod chain;
mod check;
mod command;
mod condition;
mod consult;
mod decide;
mod disrupt;
mod due;
mod effects;
mod io;
mod launch;
mod listing;
mod location;
mod node;
mod order;
mod parking;
mod preview;
mod repair;
mod retire;
mod rollout;
mod select;
mod snapshot;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use command::Order;
pub use consult::applicable;
pub use io::*;
pub use location::SWARM;
use reeve_model::event::{Event, EventKind};
use reeve_model::ids::MachineId;
use reeve_model::spec::Mode;
use reeve_model::time::{Moment, Now};
pub use status::Published;

use crate::guard::{Census, Guard, Rule};
use crate::state::{Calls, Entry, Group, Machine, Seen, Slot, Variant};

/// The most lines of `waiting_on` or `warnings` that a status holds.
const MAX_STATUS_LINES: usize = 20;

pub struct Pass<'a> {
    group: &'a mut Group,
    world: &'a Surroundings,
    now: Now,
    random: fastrand::Rng,
    guard: Guard,
    /// Why no disruption may go on: a policy is missing or has never loaded.
    hold: Option<String>,
    /// Whether a verified machine has each `[machine]` table, as far as that was asked.
    has_lasted: BTreeMap<Variant, bool>,
    /// Kept up to date by [`Self::edit`], once the observations are in.
    census: Census,
    plan: Plan,
    notes: Notes,
}

/// What a pass has to say about the group's status.
#[derive(Default)]
struct Notes {
    /// What explains all the other lines.
    headline: Option<String>,
    waiting: Lines,
    warnings: Lines,
    refusals: BTreeSet<String>,
    /// It waits on something that will not come right by itself.
    blocked: bool,
    at_canary: bool,
    /// The leader's machine is due, and exempt.
    exempt: Option<Slot>,
}

#[derive(Default)]
struct Lines {
    lines: Vec<String>,
    left_out: usize,
}

impl Lines {
    /// Takes a function, so that ten thousand starting machines do not cost as many strings.
    fn push(&mut self, line: impl FnOnce() -> String) {
        if self.lines.len() >= MAX_STATUS_LINES {
            self.left_out += 1;
            return;
        }
        self.push_once(line());
    }

    /// Adds a line that many machines may give, whether or not there is room for theirs.
    fn push_once(&mut self, line: String) {
        if !self.lines.contains(&line) {
            self.lines.push(line);
        }
    }

    fn finish(&mut self) -> Vec<String> {
        let more = (self.left_out > 0).then(|| format!("and {} more", self.left_out));
        std::mem::take(&mut self.lines).into_iter().chain(more).collect()
    }
}

impl<'a> Pass<'a> {
    pub fn new(group: &'a mut Group, world: &'a Surroundings, now: Now, seed: u64) -> Self {
        Self {
            guard: Guard::new(group, world.without),
            hold: consult::hold(world, &group.head.spec),
            has_lasted: BTreeMap::new(),
            census: Census::take(group.machines.values()),
            random: fastrand::Rng::with_seed(seed),
            plan: Plan::default(),
            notes: Notes::default(),
            group,
            world,
            now,
        }
    }

    /// Runs the pass, after any commands have been carried out.
    pub fn run(mut self, observations: Vec<Observation>) -> (Plan, Published) {
        self.refresh_roster();
        self.group.head.base_dir = Some(self.base_dir());
        self.group.head.released.retain(|id| !self.world.released.contains(id));
        self.take_in(observations);
        self.follow_nodes();
        if let Some(misplacement) = self.misplacement() {
            self.notes.blocked = true;
            self.notes.headline = Some(misplacement);
        } else {
            self.reconcile();
        }
        let published = self.publish();
        self.group.memory.refusals = self.notes.refusals;
        (self.plan, published)
    }

    fn reconcile(&mut self) {
        let any_lost = self.find_lost();
        self.judge_machines();
        self.advance_rollout();
        if !self.group.memory.listed && self.guard.enforces(Rule::UnknownReads) {
            self.plan.wants_listing = true;
            self.wait("the backend's first listing".into());
        } else if self.group.head.destroying {
            self.destroy();
        } else if self.is_observed() {
            self.observe_only();
        } else {
            self.manage(any_lost);
        }
        self.collect_retired();
        self.write_nodes();
        self.call_backend();
        if !self.group.machines.has_room() {
            self.wake_in(Duration::ZERO);
        }
    }

    fn manage(&mut self, any_lost: bool) {
        self.call_off_disruptions();
        self.fill_vacancies();
        if any_lost {
            // The replacements are committed and launched before any policy is asked anything.
            self.wait("a lost machine's replacement".into());
            return self.wake_in(Duration::ZERO);
        }
        self.autoscale();
        self.call_off_disruptions();
        self.fill_vacancies();
        self.begin_repairs();
        let ordering = self.begin_voluntary();
        self.advance_disruptions(ordering.as_ref());
        self.fill_vacancies();
    }

    /// Whether a file has been applied to the group.
    pub fn exists(&self) -> bool {
        !self.group.head.history.is_empty()
    }

    fn is_observed(&self) -> bool {
        self.group.head.spec.mode == Mode::Observe
    }

    fn base_dir(&self) -> Arc<Path> {
        self.group.head.base_dir.as_ref().unwrap_or(&self.world.working_dir).clone()
    }

    fn machine(&self, slot: Slot) -> &Entry {
        &self.group.machines[slot]
    }

    fn seen(&mut self, slot: Slot) -> &mut Seen {
        self.group.machines.seen(slot)
    }

    /// Changes a record, and the census with it.
    fn edit(&mut self, slot: Slot, change: impl FnOnce(&mut Machine)) {
        self.census -= Census::of(self.machine(slot));
        self.group.machines.edit(slot, change);
        self.census += Census::of(self.machine(slot));
    }

    fn add(&mut self, machine: Machine) -> Slot {
        let slot = self.group.head.next_slot;
        self.group.head.next_slot.0 += 1;
        self.group.machines.insert(slot, machine, Seen::new(self.now.moment));
        self.census += Census::of(self.machine(slot));
        slot
    }

    fn set_target(&mut self, target: u32) {
        self.group.head.target = target;
        self.renew_guard();
    }

    fn renew_guard(&mut self) {
        self.guard = Guard::new(self.group, self.world.without);
    }

    /// Eight random characters that cannot be mistaken for one another.
    fn random_name(&mut self) -> String {
        const ALPHABET: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";
        (0..8).map(|_| char::from(ALPHABET[self.random.usize(..ALPHABET.len())])).collect()
    }

    fn new_machine_id(&mut self) -> MachineId {
        loop {
            let name = self.random_name();
            let id = format!("{}-{name}", self.group.head.spec.name);
            if self.group.machines.slot_of(&id).is_none() {
                return id.into();
            }
        }
    }

    fn work(&mut self, slot: Slot, work: Work) {
        self.plan.actions.push(Action::Machine(slot, Box::new(work)));
    }

    fn wake_at(&mut self, moment: Moment) {
        self.plan.wake_at = Some(self.plan.wake_at.map_or(moment, |earlier| earlier.min(moment)));
    }

    fn wake_in(&mut self, wait: Duration) {
        self.wake_at(self.now.moment + wait);
    }

    /// Whether `moment` has come. If not, the group is woken when it does.
    fn has_come(&mut self, moment: Moment) -> bool {
        if moment > self.now.moment {
            self.wake_at(moment);
        }
        moment <= self.now.moment
    }

    /// Whether the next of these calls may be made now.
    fn may_call(&mut self, calls: &Calls) -> bool {
        !calls.in_flight && calls.trouble.as_ref().is_none_or(|trouble| self.has_come(trouble.retry_at))
    }

    fn wait(&mut self, line: String) {
        self.notes.waiting.push(|| line);
    }

    fn wait_on(&mut self, slot: Slot, what: impl std::fmt::Display) {
        let id = &self.group.machines[slot].id;
        self.notes.waiting.push(|| format!("{id}: {what}"));
    }

    fn blocked_on(&mut self, slot: Slot, what: impl std::fmt::Display) {
        self.notes.blocked = true;
        self.wait_on(slot, what);
    }

    fn warn(&mut self, line: String) {
        self.notes.warnings.push(|| line);
    }

    fn event(&mut self, kind: EventKind, slot: Option<Slot>, message: impl Into<String>) -> &mut Event {
        let event = Event {
            group: Some(self.group.head.spec.name.clone()),
            machine: slot.map(|slot| self.machine(slot).id.clone()),
            ..crate::events::draft(kind, self.now.wall, message.into())
        };
        self.plan.events.push_mut(event)
    }

    /// Records that the guard said no. A refusal that stands from pass to pass is one event.
    fn refuse(&mut self, slot: Option<Slot>, message: String) {
        let key = format!("{slot:?} {message}");
        if self.notes.refusals.len() < MAX_STATUS_LINES
            && self.notes.refusals.insert(key.clone())
            && !self.group.memory.refusals.contains(&key)
        {
            self.event(EventKind::Refused, slot, message);
        }
    }

    /// Whether `text` differs from what was last said on this subject.
    fn is_news(&mut self, subject: String, text: &str) -> bool {
        let before = self.group.memory.said.insert(subject, text.to_owned());
        before.as_deref().unwrap_or_default() != text
    }
}

/// `1 machine`, `2 machines`.
fn count_machines(count: u32) -> String {
    format!("{count} machine{}", if count == 1 { "" } else { "s" })
}
