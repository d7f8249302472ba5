//! The stored record of one machine, and the transitions of its life.

use reeve_model::ids::{Address, BackendId, MachineId, MemberName, PolicyName, Revision};
use reeve_model::policy::{DepartureReason, Kind, Reason};
use reeve_model::ports::backend::{Fingerprint, Instance, Placement};
use reeve_model::time::Timestamp;
use reeve_model::{Labels, Table, is_default};
use serde::{Deserialize, Serialize};

use super::chain::Chain;
use super::disruption::{Disruption, Method, Step};
use super::lifecycle::{HookRun, Lifecycle};
use super::node::NodeRecord;
use super::permit::Permit;
use super::vacancy::Vacancy;

/// Where a machine is in its life. It is a view of the record, to match on.
///
/// ```text
///           record_launch        record_ready            begin_disruption
/// Launching ------------> Proving -----------> InService ---------------> Disrupted
///                            ^                     ^------ end_disruption ----|
///                            '---------------------------- finish_update -----'
/// any of them -- retire --> Retired -- record_terminated --> (the record is dropped)
/// ```
///
/// A machine's arrival belongs to `Proving`, and its departure to `Retired`. Each has a [`Chain`], as
/// `Disrupted` does, and only one chain runs at a time.
#[derive(Clone, Copy, Debug)]
pub enum Life<'a> {
    /// The backend has yet to start it.
    Launching(Stage),
    /// It runs, and has yet to stay ready for long enough.
    Proving,
    /// It is verified. It may have turned unready since.
    InService,
    Disrupted(&'a Disruption),
    Retired(&'a Retirement),
}

/// What most machines lack is boxed, as a leader may hold a million of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub(super) id: MachineId,
    pub(super) revision: Revision,
    pub(super) launched_at: Timestamp,
    pub(super) stage: Stage,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) backend_id: Option<BackendId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) member: Option<Box<MemberName>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) placement: Option<Box<Placement>>,
    /// It has been ready at some time, with its arrival done, so it may hold work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) served: bool,
    /// It has stayed ready for `stable_for` at its present revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) verified: bool,
    /// It was verified at an earlier revision, and then updated in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) verified_before: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) protected: bool,
    /// An in-place update has begun and not finished, so its spec is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) dirty: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) adopted: bool,
    /// As it was when it was adopted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) fingerprint: Fingerprint,
    /// Its backend is about to end it, so it no longer counts as serving.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) interrupted: bool,
    /// The tags that its backend has yet to make as its revision has them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) stale_tags: Box<[String]>,
    /// It was adopted, and its backend has yet to write the marks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) unmarked: bool,
    /// It takes the place of a node that was open for work, so it does not start parked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) starts_active: bool,
    /// It was launched for an update that this handler failed and that was then undone. The undo
    /// does not wait for that handler to agree to its removal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) failed_by: Option<Box<PolicyName>>,
    /// The machine that it was launched to make up for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) replaces: Option<Box<Vacancy>>,
    /// It was launched for no other machine, but because the target called for one more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) added: bool,
    /// Set by `label` effects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) labels: Labels,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) requested: Option<Requested>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) node: Option<Box<NodeRecord>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) disruption: Option<Box<Disruption>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lifecycle: Option<Box<Lifecycle>>,
    /// Once this is set, only a restore brings the machine back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) retired: Option<Box<Retirement>>,
    #[serde(flatten)]
    pub(super) unknown: Table,
}

/// How far a launch has got. Each stage is stored before the call that leads out of it is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The backend may or may not have made it.
    #[default]
    Launching,
    Created,
    Started,
}

/// A disruption that was asked for by name, and has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Requested {
    Replacement,
    ForcedReplacement,
    /// By an autoscaler. It lapses if the group stops being too large.
    Removal,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Retirement {
    /// The disruption that it ends, if it is replaced. Until it is terminated, it uses up budget.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) replaced_for: Option<Reason>,
    /// It ended by itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lost: bool,
    /// The backend has accepted its termination.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) terminated: bool,
    /// It is the last manager, and its Swarm ends with it.
    #[serde(default, skip_serializing_if = "is_default")]
    ends_swarm: bool,
    #[serde(flatten)]
    unknown: Table,
}

impl Retirement {
    getters! { copy { terminated: bool, ends_swarm: bool, } borrow {} }
}

/// What the record says.
impl Machine {
    getters! {
        copy {
            launched_at: Timestamp, stage: Stage, served: bool, verified: bool, verified_before: bool, protected: bool, dirty: bool,
            adopted: bool, interrupted: bool, unmarked: bool, starts_active: bool, added: bool,
            requested: Option<Requested>, fingerprint: Fingerprint,
        }
        borrow { id: MachineId, revision: Revision, labels: Labels, stale_tags: [String], }
    }

    pub fn life(&self) -> Life<'_> {
        match (&self.retired, &self.disruption) {
            (Some(retirement), _) => Life::Retired(retirement),
            (None, Some(disruption)) => Life::Disrupted(disruption),
            _ if self.stage != Stage::Started => Life::Launching(self.stage),
            _ if self.verified => Life::InService,
            _ => Life::Proving,
        }
    }

    pub fn backend_id(&self) -> Option<&BackendId> {
        self.backend_id.as_ref()
    }

    pub fn member(&self) -> Option<&MemberName> {
        self.member.as_deref()
    }

    pub fn placement(&self) -> &Placement {
        static ANYWHERE: Placement = Placement { machine_type: None, subnet: None, on_demand: false };
        self.placement.as_deref().unwrap_or(&ANYWHERE)
    }

    pub fn failed_by(&self) -> Option<&PolicyName> {
        self.failed_by.as_deref()
    }

    pub fn replaces(&self) -> Option<&Vacancy> {
        self.replaces.as_deref()
    }

    pub fn node(&self) -> Option<&NodeRecord> {
        self.node.as_deref()
    }

    pub fn disruption(&self) -> Option<&Disruption> {
        self.disruption.as_deref()
    }

    pub fn retirement(&self) -> Option<&Retirement> {
        self.retired.as_deref()
    }

    /// The handlers that it is going through, and the id that their idempotency keys start with.
    pub fn chain(&self) -> Option<(&str, &Chain)> {
        let of_disruption = self.disruption().map(|disruption| (disruption.id.as_str(), &disruption.chain));
        of_disruption.or(self.hook_run().map(|run| (run.id.as_str(), &run.chain)))
    }

    /// The kind of the policies in that chain.
    pub fn chain_kind(&self) -> Kind {
        if self.disruption.is_some() { Kind::Update } else { Kind::Lifecycle }
    }

    pub fn lifecycle(&self) -> Option<&Lifecycle> {
        self.lifecycle.as_deref()
    }

    /// Its arrival or departure, if one is under way. An arrival rests while the machine is disrupted.
    pub fn hook_run(&self) -> Option<&HookRun> {
        self.lifecycle()?.run.as_ref()
    }

    pub fn owes_departure(&self) -> bool {
        self.lifecycle().is_some_and(|it| !it.departed())
    }

    pub fn is_live(&self) -> bool {
        self.retired.is_none()
    }

    /// Whether it is still going to be part of the group when all that is under way has ended.
    pub fn is_staying(&self) -> bool {
        match self.life() {
            Life::Launching(_) | Life::Proving | Life::InService => true,
            Life::Disrupted(disruption) => disruption.method == Method::InPlace,
            Life::Retired(_) => false,
        }
    }

    pub fn is_undisturbed(&self) -> bool {
        self.is_live() && self.disruption.is_none()
    }

    /// Why it is being disrupted, or was retired to be replaced.
    pub fn reason(&self) -> Option<Reason> {
        match self.life() {
            Life::Launching(_) | Life::Proving | Life::InService => None,
            Life::Disrupted(disruption) => Some(disruption.reason),
            Life::Retired(retirement) => retirement.replaced_for,
        }
    }

    pub fn has_been_verified(&self) -> bool {
        self.verified || self.verified_before
    }

    pub fn is_forced(&self) -> bool {
        self.requested == Some(Requested::ForcedReplacement)
    }
}

/// How a life begins.
impl Machine {
    pub fn to_launch(
        id: MachineId,
        revision: Revision,
        member: Option<MemberName>,
        placement: Placement,
        launched_at: Timestamp,
    ) -> Self {
        let placement = (!is_default(&placement)).then(|| Box::new(placement));
        Self { id, revision, member: member.map(Box::new), placement, launched_at, ..Self::default() }
    }

    pub fn filling(self, vacancy: Option<Vacancy>) -> Self {
        Self { added: vacancy.is_none(), replaces: vacancy.map(Box::new), ..self }
    }

    pub fn succeeding(self, predecessor: &Self) -> Self {
        Self {
            starts_active: predecessor.node().is_some_and(|node| node.is_active() || node.is_closed()),
            ..self
        }
    }

    /// A machine that was running before the group knew of it. It may hold work, so it gets the
    /// care of a verified one.
    pub fn found(id: MachineId, revision: Revision, member: Option<MemberName>, instance: &Instance) -> Self {
        Self {
            stage: Stage::Started,
            backend_id: instance.backend_id.clone(),
            served: true,
            verified: true,
            ..Self::to_launch(id, revision, member, instance.placement.clone(), instance.launched_at)
        }
    }

    pub fn by_adoption(self, fingerprint: Fingerprint) -> Self {
        Self { adopted: true, unmarked: true, fingerprint, ..self }
    }

    pub fn vacancy(&self, fate: &str) -> Vacancy {
        Vacancy::new(self.id.clone(), self.member().cloned(), fate)
    }

    pub fn vacancy_when_due(&self, reason: Reason) -> Vacancy {
        Vacancy { reason: Some(reason), ..self.vacancy(&format!("due ({reason})")) }
    }

    /// The record as a restore leaves it, with nothing under way. A retired machine that may still
    /// serve is decided on afresh. A launch has long since ended, and its machine will be taken back.
    pub fn restored(mut self) -> Option<Self> {
        // Its departure may have run since, so it arrives again.
        if self.retired.take_if(|it| self.served && !it.lost && !it.terminated).is_some() {
            self.lifecycle = None;
        }
        (self.disruption, self.requested) = (None, None);
        self.node.iter_mut().for_each(|node| node.reopen());
        (self.stage == Stage::Started).then_some(self)
    }
}

/// The transitions.
impl Machine {
    pub fn record_launch(&mut self, stage: Stage, backend_id: Option<BackendId>) {
        (self.stage, self.backend_id) = (stage, backend_id.or(self.backend_id.take()));
    }

    pub fn record_ready(&mut self, for_long_enough: bool) {
        (self.served, self.verified) = (true, for_long_enough);
    }

    pub fn begin_disruption(&mut self, _: Permit, disruption: Disruption) {
        self.edit_chain(Chain::rewind);
        self.disruption = Some(Box::new(disruption));
    }

    /// Takes it out of service, so that its handlers can begin.
    pub fn start_chain(&mut self, _: Permit, free: bool) {
        self.disruption.iter_mut().for_each(|it| (it.step, it.free) = (Step::Chain, free));
    }

    pub fn end_disruption(&mut self) {
        self.disruption = None;
    }

    /// It has been updated in place, and has to prove itself again.
    pub fn finish_update(&mut self, revision: Revision) {
        self.verified_before = self.has_been_verified();
        (self.revision, self.dirty, self.verified) = (revision, false, false);
    }

    pub fn retire(&mut self, _: Permit, replaced_for: Option<Reason>, lost: bool) {
        self.retired = Some(Box::new(Retirement { replaced_for, lost, ..Retirement::default() }));
        (self.disruption, self.requested) = (None, None);
        self.lifecycle.iter_mut().for_each(|lifecycle| lifecycle.run = None);
    }

    pub fn begin_hooks(&mut self, run: HookRun, ip: Option<Address>, port: Option<u16>) {
        self.lifecycle.get_or_insert_default().begin(run, ip, port);
    }

    pub fn record_shadow(&mut self, policy: &PolicyName) {
        self.lifecycle.iter_mut().for_each(|lifecycle| lifecycle.record_shadow(policy));
    }

    pub fn finish_hooks(&mut self) {
        self.lifecycle.iter_mut().for_each(|lifecycle| lifecycle.finish());
    }

    pub fn set_departure_reason(&mut self, reason: DepartureReason) {
        self.lifecycle.iter_mut().for_each(|lifecycle| lifecycle.reason = Some(reason));
    }

    pub fn end_swarm(&mut self, _: Permit) {
        self.retired.iter_mut().for_each(|retirement| retirement.ends_swarm = true);
    }

    pub fn record_terminated(&mut self) {
        self.retired.iter_mut().for_each(|retirement| retirement.terminated = true);
    }
}

/// The changes that leave it where it is in its life.
impl Machine {
    pub fn record_marked(&mut self) {
        self.unmarked = false;
    }

    pub fn record_interruption(&mut self) {
        self.interrupted = true;
    }

    pub fn add_stale_tags(&mut self, mut tags: Vec<String>) {
        tags.extend(std::mem::take(&mut self.stale_tags));
        tags.sort();
        tags.dedup();
        self.stale_tags = tags.into();
    }

    /// Its tags are those of `revision`, which may no longer be its own.
    pub fn record_tags(&mut self, revision: &Revision) {
        if self.revision == *revision {
            self.stale_tags = Box::default();
        }
    }

    pub fn protect(&mut self) {
        (self.protected, self.requested) = (true, None);
    }

    pub fn unprotect(&mut self) {
        self.protected = false;
    }

    pub fn set_requested(&mut self, requested: Option<Requested>) {
        self.requested = requested;
    }

    pub fn set_failed_by(&mut self, handler: Option<PolicyName>) {
        self.failed_by = handler.map(Box::new);
    }

    pub fn mark_dirty(&mut self) {
        self.dirty = true;
    }

    /// Gives it a revision that changes nothing for it.
    pub fn carry_over(&mut self, revision: Revision) {
        self.revision = revision;
    }

    pub fn relabel(&mut self, set: &Labels, remove: &[String]) {
        self.labels.retain(|key, _| !remove.contains(key));
        self.labels.extend(set.clone());
    }

    pub fn attach_node(&mut self, node: NodeRecord) {
        self.node = Some(Box::new(node));
    }

    pub fn edit_chain(&mut self, change: impl FnOnce(&mut Chain)) {
        if let Some(disruption) = &mut self.disruption {
            change(&mut disruption.chain);
        } else if let Some(run) = self.lifecycle.as_mut().and_then(|it| it.run.as_mut()) {
            change(&mut run.chain);
        }
    }
}
