//! What the phases of a pass work on: the group, the clock, and what they have to say and to do.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::event::{Event, EventKind};
use reeve_model::ids::{MachineId, PolicyName};
use reeve_model::placeholders::Values;
use reeve_model::time::{Moment, Now};

use super::io::{Action, ClusterView, PassOutput, Work};
use super::notes::{MAX_NOTES, MachineWait, MissingPolicy, Notes};
use crate::guard::{self, Guard};
use crate::state::{Editor, Group, GroupPolicies, Retry, Slot, StatusPages};

/// How long handlers may take in one pass, so that a loss is never noticed much later. The rest of
/// the machines wait for the next.
const HANDLER_TIME: Duration = Duration::from_millis(250);

/// How long slow handlers rest after a sign of a loss or a step of a launch, so that the next step
/// does not wait for them; and how long they can be put off in that way.
const HANDLER_REST: Duration = Duration::from_millis(500);
const LONGEST_HANDLER_REST: Duration = Duration::from_secs(15);

pub struct Pass<'a> {
    pub(super) group: Editor<'a>,
    pub(super) cluster: &'a ClusterView,
    pub(super) guard: Guard,
    /// It holds the group's disruptions.
    pub(super) missing_policy: Option<MissingPolicy>,
    pub(super) now: Now,
    pub(super) random: fastrand::Rng,
    pub(super) notes: Notes,
    pub(super) out: PassOutput,
    /// What has been observed is of the backend before.
    pub(super) has_new_backend: bool,
    refusals: BTreeSet<String>,
    /// How long handlers have taken. `None` if they are left for a later pass.
    handler_time: Option<Duration>,
}

impl<'a> Pass<'a> {
    pub fn new(group: &'a mut Group, cluster: &'a ClusterView, now: Now, seed: u64) -> Self {
        let handler_time = (group.memory.handlers_rest_until <= now.moment).then_some(Duration::ZERO);
        let mut pass = Self {
            group: Editor::new(group, cluster.swarm.as_ref().and_then(|it| it.as_deref().ok()), now),
            guard: cluster.settings.guard(),
            missing_policy: None,
            random: fastrand::Rng::with_seed(seed),
            notes: Notes::default(),
            out: PassOutput::default(),
            has_new_backend: false,
            refusals: BTreeSet::new(),
            handler_time,
            cluster,
            now,
        };
        match Arc::ptr_eq(&pass.group.memory.policies.set, &cluster.policies) {
            true => pass.note_missing_policy(),
            false => pass.reload_policies(),
        }
        pass
    }

    /// Whether a file has been applied to the group.
    pub fn has_group(&self) -> bool {
        self.group.record.exists()
    }

    /// Leaves in the group's memory what the next pass compares with.
    pub(super) fn finish(mut self, status: StatusPages) -> PassOutput {
        let memory = self.group.memory_mut();
        (memory.refusals, memory.status) = (std::mem::take(&mut self.refusals), status);
        match self.handler_time {
            Some(taken) => memory.slow_handlers_at = (taken >= HANDLER_TIME).then_some(self.now.moment),
            None => self.wake_at(self.group.memory.handlers_rest_until),
        }
        self.out
    }

    /// Works out which policies apply to the group, and gives each a fresh start.
    pub(super) fn reload_policies(&mut self) {
        let policies = GroupPolicies::new(&self.cluster.policies, self.group.record.spec());
        let memory = self.group.memory_mut();
        memory.policies = policies;
        memory.decisions.clear();
        memory.secrets = None;
        // Whoever deferred may have changed its mind, or be gone.
        self.group.entries_mut().for_each(|(_, machine)| machine.observed.deferral = None);
        self.note_missing_policy();
    }

    fn note_missing_policy(&mut self) {
        let named = guard::missing_policy(self.guard, self.group.record.spec(), &self.cluster.policies);
        self.missing_policy =
            self.cluster.missing_policy.clone().or(named.cloned().map(MissingPolicy::Named));
        self.guard = self.guard.lacking_policy(self.missing_policy.is_some());
    }

    /// Whether this may be one of the policies that are missing.
    pub(super) fn lacks_policy(&self, name: &PolicyName) -> bool {
        let is_wanted = self.group.record.spec().policies.get(name).is_none_or(|used| used.enabled);
        self.missing_policy.is_some() && is_wanted && self.cluster.policies.get(name).is_none()
    }

    /// Someone waits for this pass, and for the result of its calls, so slow handlers are left for later.
    pub(super) fn hurry(&mut self) {
        if let Some(asked_at) = self.group.memory.slow_handlers_at {
            self.handler_time = None;
            self.group.memory_mut().handlers_rest_until =
                (self.now.moment + HANDLER_REST).min(asked_at + LONGEST_HANDLER_REST);
        }
    }

    pub(super) fn is_hurried(&self) -> bool {
        self.handler_time.is_none()
    }

    /// Says whether another machine's handlers may be asked. If not, another pass follows for that.
    pub(super) fn poll_handler_time(&mut self) -> bool {
        let has_time = self.handler_time.is_some_and(|taken| taken < HANDLER_TIME);
        if !has_time && !self.is_hurried() {
            self.wake_now();
        }
        has_time
    }

    /// Makes a call to a handler, and counts its time.
    pub(super) fn time_handler<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let now = || self.cluster.stopwatch.as_ref().map(|it| it.moment()).unwrap_or_default();
        let (began, result) = (now(), call());
        self.handler_time = self.handler_time.map(|taken| taken + now().since(began));
        result
    }

    /// Where the group's relative paths start.
    pub(super) fn base_dir(&self) -> Arc<Path> {
        self.group.record.base_dir().as_ref().unwrap_or(&self.cluster.settings.working_dir).clone()
    }

    /// The placeholders that are known before a machine exists.
    pub(super) fn launch_values(&self, slot: Slot) -> Values {
        let (machine, mut values) = (&self.group[slot], Values::default());
        values.set("machine", machine.id());
        values.set("group", &self.group.record.spec().name);
        values.set("member", machine.member().cloned().unwrap_or_default());
        values.set("revision", machine.revision());
        values.set("exe", &self.cluster.settings.exe);
        values
    }

    /// A machine's placeholders, without those that have to be fetched.
    pub(super) fn values(&self, slot: Slot) -> Values {
        let (mut values, (ip, port)) = (self.launch_values(slot), self.group[slot].address());
        ip.iter().for_each(|ip| values.set("ip", ip));
        port.iter().for_each(|port| values.set("port", port));
        values
    }

    /// Eight random characters that cannot be mistaken for one another.
    pub(super) fn random_name(&mut self) -> String {
        const ALPHABET: &[u8] = b"abcdefghjkmnpqrstuvwxyz23456789";
        (0..8).map(|_| char::from(ALPHABET[self.random.usize(..ALPHABET.len())])).collect()
    }

    pub(super) fn new_machine_id(&mut self) -> MachineId {
        loop {
            let name = self.random_name();
            let id = format!("{}-{name}", self.group.record.spec().name);
            if self.group.machines.slot_of(&id).is_none() {
                return id.into();
            }
        }
    }

    pub(super) fn start(&mut self, slot: Slot, work: Work) {
        self.out.actions.push(Action::Machine(slot, Box::new(work)));
    }

    pub(super) fn wake_at(&mut self, moment: Moment) {
        self.out.wake_at = Some(self.out.wake_at.map_or(moment, |earlier| earlier.min(moment)));
    }

    pub(super) fn wake_in(&mut self, wait: Duration) {
        self.wake_at(self.now.moment + wait);
    }

    pub(super) fn wake_now(&mut self) {
        self.wake_at(self.now.moment);
    }

    /// Says whether `moment` has come. If not, the group is woken when it does.
    pub(super) fn poll_timer(&mut self, moment: Moment) -> bool {
        if moment > self.now.moment {
            self.wake_at(moment);
        }
        moment <= self.now.moment
    }

    /// Says whether the next call may be made now. If it backs off, the group is woken in time.
    pub(super) fn poll_retry(&mut self, retry: &Retry) -> bool {
        !retry.in_flight && retry.error.as_ref().is_none_or(|error| self.poll_timer(error.retry_at))
    }

    pub(super) fn wait_on(&mut self, slot: Slot, why: MachineWait) {
        self.notes.wait_on(self.group[slot].id().clone(), why);
    }

    /// Waits on something that will not come right by itself.
    pub(super) fn block_on(&mut self, slot: Slot, why: MachineWait) {
        self.notes.blocked = true;
        self.wait_on(slot, why);
    }

    pub(super) fn event(
        &mut self,
        kind: EventKind,
        slot: Option<Slot>,
        message: impl Into<String>,
    ) -> &mut Event {
        let event = Event {
            group: Some(self.group.record.spec().name.clone()),
            machine: slot.map(|slot| self.group[slot].id().clone()),
            ..crate::events::draft(kind, self.now.wall, message.into())
        };
        self.out.events.push_mut(event)
    }

    /// Records that the guard said no. A refusal that stands from pass to pass is one event.
    pub(super) fn record_refusal(&mut self, slot: Option<Slot>, message: String) {
        let key = format!("{slot:?} {message}");
        let is_first = self.refusals.len() < MAX_NOTES && self.refusals.insert(key.clone());
        if is_first && !self.group.memory.refusals.contains(&key) {
            self.event(EventKind::Refused, slot, message);
        }
    }

    /// Remembers the latest message on a subject, and says whether it differs from the one before.
    pub(super) fn update_message(&mut self, subject: &str, message: &str) -> bool {
        let before = self.group.memory_mut().last_messages.insert(subject.to_owned(), message.to_owned());
        before.as_deref().unwrap_or_default() != message
    }
}
