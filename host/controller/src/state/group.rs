//! A whole group, and the questions that its records answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reeve_model::exclusive::{self, Exclusive};
use reeve_model::ids::{MemberName, PolicyName, Revision};
use reeve_model::placeholders::{names_in_json, secret_name};
use reeve_model::ports::backend::{InstanceState, Notice};
use reeve_model::spec::{BackendKind, GroupSpec, Health, UpdateMode};
use reeve_model::status::HandlerState;
use reeve_model::template::{self, Change, Template};
use reeve_model::time::Moment;
use reeve_model::{Labels, Table};
use serde_json::json;

use super::chain::Link;
use super::disruption::Disruption;
use super::health::KnownRevision;
use super::machine::Machine;
use super::machines::{Entry, Machines, Slot};
use super::memory::{Memory, TemplateKey};
use super::observed::Observed;
use super::record::GroupRecord;

pub type Templates = BTreeMap<Revision, Arc<Template>>;

#[derive(Clone)]
pub struct Group {
    pub record: GroupRecord,
    /// The content of each revision that the record knows.
    pub templates: Templates,
    pub machines: Machines,
    pub memory: Memory,
}

impl Group {
    /// A group whose machines all count as changed, and of which nothing has been observed.
    pub fn new(
        mut record: GroupRecord,
        templates: Templates,
        records: impl IntoIterator<Item = (Slot, Machine)>,
        now: Moment,
    ) -> Self {
        let mut machines = Machines::default();
        for (slot, machine) in records {
            record.next_slot = record.next_slot.max(Slot(slot.0.saturating_add(1)));
            machines.insert(slot, machine, Observed::new(now));
        }
        Self { record, templates, machines, memory: Memory::default() }
    }

    /// A group that no file has been applied to yet.
    pub fn empty(spec: GroupSpec) -> Self {
        Self::new(GroupRecord::new(spec), Templates::new(), [], Moment::default())
    }

    /// The machines that are not [quiet](Machines).
    pub fn eventful(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        self.machines.eventful(&self.record.revision)
    }

    pub fn count_quiet(&self) -> u32 {
        (self.machines.len() - self.eventful().count()) as u32
    }

    /// As [`Machines::select`], for a `keep` that picks no quiet machine.
    pub fn select_eventful(&self, keep: impl Fn(&Entry) -> bool) -> Vec<Slot> {
        let slots: Vec<_> = self.eventful().filter(|(_, it)| keep(it)).map(|(slot, _)| slot).collect();
        debug_assert_eq!(slots, self.machines.select(keep));
        slots
    }

    /// The health check for machines of a revision. Old machines keep the check that they were
    /// last held to, so that a check which only the new revision passes condemns none of them.
    pub fn health(&self, revision: &Revision) -> &Health {
        self.known(revision).map_or(&self.record.spec.health, KnownRevision::in_force)
    }

    pub fn is_on_trial(&self, revision: &Revision) -> bool {
        self.known(revision).is_some_and(KnownRevision::is_on_trial)
    }

    /// The revision whose check applies: the group's, for one that the store does not know.
    pub fn judged_as<'a>(&'a self, revision: &'a Revision) -> &'a Revision {
        if self.record.revisions.contains_key(revision) { revision } else { &self.record.revision }
    }

    fn known(&self, revision: &Revision) -> Option<&KnownRevision> {
        self.record.revisions.get(revision).or_else(|| self.record.revisions.get(&self.record.revision))
    }

    /// What a machine and its successor could not both have, at a revision that may be launched.
    pub fn exclusive(&self) -> Option<Exclusive<'_>> {
        let mut revisions = [&self.record.revision].into_iter().chain(self.record.fallback());
        revisions.find_map(|it| {
            exclusive::find(&self.record.spec, &self.templates.get(it)?.machine, self.record.target)
        })
    }

    /// The backend's word that it is going to end the machine.
    pub fn notice(&self, machine: &Machine) -> Option<&Notice> {
        self.memory.notices.get(machine.backend_id()?)
    }

    /// How two revisions differ for one member. `None` if the content of either is not known, as
    /// for a machine that was taken back.
    pub fn changes(
        &self,
        from: &Revision,
        to: &Revision,
        member: Option<&MemberName>,
    ) -> Option<Vec<Change>> {
        let (before, after) = (self.templates.get(from)?, self.templates.get(to)?);
        Some(template::changes(&before.for_member(member), &after.for_member(member)))
    }

    /// Members without overrides share one key.
    pub fn template_key(&self, revision: &Revision, member: Option<&MemberName>) -> TemplateKey {
        let overridden = |name: &&MemberName| {
            self.templates.get(revision).is_some_and(|it| it.overrides.contains_key(*name))
        };
        (revision.clone(), member.filter(overridden).cloned())
    }

    /// A `[machine]` table. It is empty if the revision's content is not known.
    pub fn table(&self, revision: &Revision, member: Option<&MemberName>) -> Table {
        self.templates.get(revision).map(|template| template.for_member(member)).unwrap_or_default()
    }

    /// The labels of a machine's spec and node, and those that handlers gave it.
    pub fn labels(&self, machine: &Machine) -> Arc<Labels> {
        let key = || self.template_key(&machine.revision, machine.member());
        let shared = self.memory.labels.iter().find(|(revision, _)| *revision == machine.revision);
        let mut labels = match shared.filter(|_| machine.member().is_none() || key().1.is_none()) {
            Some((_, labels)) => labels.clone(),
            None => Arc::new(self.template_labels(&key())),
        };
        if !machine.labels.is_empty() {
            Arc::make_mut(&mut labels).extend(machine.labels.clone());
        }
        labels
    }

    pub(super) fn template_labels(&self, (revision, member): &TemplateKey) -> Labels {
        let of_nodes = self.record.spec.swarm.iter().flat_map(|swarm| swarm.labels.clone());
        template::labels(&self.table(revision, member.as_ref())).into_iter().chain(of_nodes).collect()
    }

    /// The secrets without which a launch, a probe, a signal or a handler would fail.
    pub fn secret_names(&self) -> BTreeSet<String> {
        let (spec, policies) = (&self.record.spec, self.memory.policies.all.iter());
        let settings: Vec<_> = policies.filter(|it| !it.is_shadow()).map(|it| &it.settings).collect();
        let texts = json!([
            self.templates.get(&self.record.revision),
            spec.provider,
            spec.health.texts(),
            spec.signals,
            spec.notify,
            settings
        ]);
        names_in_json(&texts).into_iter().filter_map(secret_name).map(str::to_owned).collect()
    }

    pub fn has_proven_canary(&self) -> bool {
        self.record.canaries().is_some()
            && self.machines.values().any(|it| it.is_live() && it.verified() && !self.is_outdated(it))
    }

    pub fn is_outdated(&self, machine: &Machine) -> bool {
        machine.dirty || machine.revision != self.record.revision
    }

    /// Whether the machine is to be disrupted for its revision.
    pub fn needs_update(&self, machine: &Machine) -> bool {
        let rolls = self.record.spec.disruption.update_mode != UpdateMode::OnReplace;
        // Where nothing has ever worked, no check may condemn a machine, so only this can end it.
        let has_never_worked = !machine.served && self.record.stable.is_none();
        machine.dirty || (self.is_outdated(machine) && (rolls || has_never_worked))
    }

    /// How many staying machines have the group's revision, or are getting it in place.
    pub fn count_updated(&self) -> u32 {
        let is_updated =
            |it: &Entry| *it.disruption().map_or(&it.revision, Disruption::to) == self.record.revision;
        self.machines.values().filter(|machine| machine.is_staying() && is_updated(machine)).count() as u32
    }

    /// The revision for a launch that is not itself an update. `updated` is [`Self::count_updated`],
    /// which matters only at a canary.
    pub fn launch_revision(&self, updated: Option<u32>) -> Revision {
        let record = &self.record;
        let at_canary =
            record.canaries().is_some_and(|count| updated.unwrap_or_else(|| self.count_updated()) >= count);
        let fallback = record.fallback().filter(|it| self.templates.contains_key(*it));
        fallback.filter(|_| record.halt.is_some() || at_canary).unwrap_or(&record.revision).clone()
    }

    /// Whether it is a container that has ended by itself, and whose output would go with it.
    pub fn has_unread_output(&self, machine: &Entry) -> bool {
        let is_lost = machine.retirement().is_some_and(|it| it.lost && !it.terminated);
        let has_remains = machine.observed.state() == Some(InstanceState::Ended);
        self.record.spec.backend == BackendKind::Docker
            && is_lost
            && has_remains
            && !machine.observed.is_output_read
    }

    /// A poller that has yet to be given the serving set as it has been since this moment.
    pub fn unaware_poller(&self, since: Moment) -> Option<&String> {
        let seen = |name: &String| self.memory.serving.pollers.get(name).and_then(|poller| poller.seen);
        self.record.pollers.keys().find(|name| seen(name) < Some(since))
    }

    /// Whether the machine's arrival through this lifecycle policy has begun.
    pub fn has_hook(&self, machine: &Machine, policy: &PolicyName) -> bool {
        let is_shadow =
            || self.memory.policies.all.iter().any(|it| it.info().name == *policy && it.is_shadow());
        machine
            .lifecycle()
            .is_some_and(|it| it.hooks().contains(policy) || (it.shadows().contains(policy) && is_shadow()))
    }

    /// What keeps a machine that has never served from doing so, once it passes its check.
    pub fn arrival_wait(&self, machine: &Machine) -> Option<String> {
        let lacks_hook = |hooks: &Vec<Link>| hooks.iter().any(|link| !self.has_hook(machine, link.policy()));
        match machine.hook_run() {
            _ if machine.served || self.record.is_observed() => None,
            Some(run) => Some(match run.chain.iter().find(|link| link.progress() == HandlerState::Failed) {
                Some(link) => format!("its arrival has failed: {}: {}", link.policy(), link.message()),
                None => "its arrival is under way".into(),
            }),
            None => self
                .memory
                .policies
                .hooks
                .as_ref()
                .is_none_or(lacks_hook)
                .then(|| "its arrival has yet to begin".into()),
        }
    }

    /// The slot of the machine that was launched to take a disrupted one's place.
    pub fn successor(&self, slot: Slot) -> Option<Slot> {
        self.machines.slot_of(self.machines[slot].disruption()?.successor()?.as_str())
    }

    /// In a group of members, the machines that have no name in it, or whose name another has.
    pub fn extra_members(&self) -> Vec<Slot> {
        let members = &self.record.spec.members;
        if members.is_empty() {
            return Vec::new();
        }
        let mut free: BTreeSet<_> = members.iter().collect();
        let mut staying: Vec<_> = self.machines.iter().filter(|(_, machine)| machine.is_staying()).collect();
        staying.sort_by_key(|(_, machine)| {
            (!machine.observed.own, !machine.protected, machine.is_out_of_service())
        });
        staying.retain(|(_, machine)| !machine.member().is_some_and(|name| free.remove(name)));
        staying.into_iter().map(|(slot, _)| slot).collect()
    }
}
