//! The proposal as it is built up, kept within the group's bounds.

use reeve_sdk::{Answer, Duration, Fleet, Machine, Reason, Scaling, State, Timestamp};

use crate::settings::Settings;
use crate::state::PolicyState;

#[derive(Clone)]
pub struct Plan<'a> {
    pub fleet: &'a Fleet,
    pub settings: &'a Settings,
    pub state: PolicyState,
    pub scaling: Scaling,
    /// Machines that the target already calls for, and that the host has yet to launch.
    pub owed: u32,
    /// Tasks that get no room because the group is at its `max`.
    pub over_max: usize,
    /// Tasks that get no room because launches of their types are backing off.
    pub backing_off: usize,
    /// A machine is on its way out of the last place, and a higher target would call that off.
    pub is_making_room: bool,
    wake_after: Option<Duration>,
}

/// Whether a machine has stopped counting towards the target.
pub fn is_leaving(machine: Machine) -> bool {
    let scaled_in = machine.is_disrupted() && machine.reason() == Some(Reason::ScaleIn);
    scaled_in || machine.state() == State::Terminating
}

impl<'a> Plan<'a> {
    pub fn new(fleet: &'a Fleet, settings: &'a Settings, state: PolicyState, scaling: Scaling) -> Self {
        let present = fleet.machines().filter(|machine| !is_leaving(*machine)).count();
        let owed =
            (scaling.target.saturating_add(scaling.terminate.len() as u32)).saturating_sub(present as u32);
        Self {
            fleet,
            settings,
            state,
            scaling,
            owed,
            over_max: 0,
            backing_off: 0,
            is_making_room: false,
            wake_after: None,
        }
    }

    pub fn has_headroom(&self) -> bool {
        !self.is_making_room && self.fleet.group().max.is_none_or(|max| self.scaling.target < max)
    }

    pub fn launch(&mut self, machine_type: &str) {
        self.scaling.target += 1;
        self.scaling.launch.push(machine_type.into());
    }

    pub fn activate(&mut self, machine: Machine) {
        add(&mut self.scaling.activate, machine);
    }

    pub fn park(&mut self, machine: Machine) {
        add(&mut self.scaling.park, machine);
    }

    pub fn close(&mut self, machine: Machine) {
        add(&mut self.scaling.close, machine);
    }

    /// Whether neither `min` nor an earlier policy needs every machine.
    pub fn can_shrink(&self) -> bool {
        self.scaling.target > self.fleet.group().min.max(self.scaling.at_least)
    }

    pub fn terminate(&mut self, machine: Machine) {
        self.scaling.target -= 1;
        add(&mut self.scaling.terminate, machine);
    }

    /// Whether `time` has come. If not, the policy is woken then.
    pub fn reached(&mut self, time: Timestamp) -> bool {
        let left = time.since(self.fleet.now());
        if left > Duration::ZERO {
            self.wake_after = Some(self.wake_after.map_or(left, |sooner| sooner.min(left)));
        }
        left == Duration::ZERO
    }

    pub fn answer(mut self, stored: &PolicyState) -> Answer<Scaling> {
        if let Some(expiry) = self.state.next_expiry().filter(|_| !self.scaling.unplaceable.is_empty()) {
            self.reached(expiry);
        }
        let message = self.summary();
        let needed = self.scaling.target;
        Answer::amend(self.scaling.with_floor(needed), message)
            .wake_after(self.wake_after)
            .remember_if_changed(stored, &self.state)
    }

    fn summary(&self) -> String {
        let scaling = &self.scaling;
        let counts = [
            ("tasks given room", scaling.claimed.len()),
            ("tasks waiting, as the group is at its max", self.over_max),
            ("tasks waiting, as launches are backing off", self.backing_off),
            ("tasks unplaceable", scaling.unplaceable.len()),
            ("launching", scaling.launch.len()),
            ("activating", scaling.activate.len()),
            ("closing", scaling.close.len()),
            ("parking", scaling.park.len()),
            ("terminating", scaling.terminate.len()),
        ];
        let parts: Vec<_> = counts
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(what, count)| format!("{what}: {count}"))
            .collect();
        if parts.is_empty() { "no task waits for this group".into() } else { parts.join("; ") }
    }
}

/// An earlier policy may have named the machine already.
fn add(ids: &mut Vec<String>, machine: Machine) {
    if !ids.iter().any(|id| id == machine.id()) {
        ids.push(machine.id().into());
    }
}
