//! What would be done, by the real policies' answers, without doing it: for `reeve plan`, and for
//! groups that are only observed.

use reeve_model::control::ControlError;
use reeve_model::event::EventKind;
use reeve_model::policy::{OwnMachine, Reason};
use reeve_model::spec::{GroupFile, Health};
use reeve_model::status::{Plan, PlanAction, PlanStep};
use reeve_model::time::format_duration;
use reeve_model::{Table, template};
use serde_json::json;

use super::decide::Proposal;
use super::{Pass, count_machines};
use crate::state::{Disruption, Entry, Method, Slot};

/// How many machines' handlers are asked for `reeve plan`.
const PLANNED_STEPS: usize = 1000;
/// How many are asked in each pass over a group that is observed.
const OBSERVED_STEPS: usize = 10;

/// `[health]`, as a file would have it.
fn health_fields(health: &Health) -> Table {
    let mut fields = json!(health.check).as_object().cloned().unwrap_or_default();
    for (key, span) in [
        ("interval", health.interval),
        ("timeout", health.timeout),
        ("stable_for", health.stable_for),
        ("start_timeout", health.start_timeout),
        ("unhealthy_after", health.unhealthy_after),
    ] {
        fields.insert(key.to_owned(), format_duration(span).into());
    }
    Table::from_iter([("health".to_owned(), fields.into())])
}

impl Pass<'_> {
    /// What applying a file would lead to. It changes the group, so the caller passes a copy.
    pub fn preview(mut self, file: GroupFile) -> Result<Plan, ControlError> {
        let head = &self.group.head;
        let exists = self.exists();
        let (revision_before, target_before) =
            (exists.then(|| head.revision.clone()), if exists { head.target } else { 0 });
        let before = self.group.templates.get(&head.revision).cloned();
        let health_before = exists.then(|| health_fields(self.group.health(&head.revision)));
        self.apply(file)?;
        self.group.machines.take_changed();
        self.carry_over();
        self.group.machines.iter_mut().for_each(|(_, machine)| machine.seen.due = None);

        let head = &self.group.head;
        let (group, revision, target) = (head.spec.name.clone(), head.revision.clone(), head.target);
        let after = &self.group.templates[&revision];
        let mut changes = Vec::new();
        for member in [None].into_iter().chain(head.spec.members.iter().map(Some)) {
            let before = before.as_ref().map(|template| template.for_member(member)).unwrap_or_default();
            for mut change in template::changes(&before, &after.for_member(member)) {
                if !changes.contains(&change) {
                    change.field =
                        member.map_or(change.field.clone(), |name| format!("member.{name}.{}", change.field));
                    changes.push(change);
                }
            }
        }
        let health = health_fields(&head.spec.health);
        changes.extend(health_before.iter().flat_map(|before| template::changes(before, &health)));
        let mut notes = Vec::new();
        notes.extend((exists && self.group.is_on_trial(&revision)).then(|| {
            "the health check has not passed yet: if it passes for no machine, the group halts and none is condemned"
                .to_owned()
        }));
        notes.extend(self.group.exclusive_mount().map(|source| {
            let shared = if target > 1 { format!("; its {target} machines all write to it") } else { String::new() };
            format!(
                "the group does not surge, so that {source} gets no second writer: each machine stops before its \
                 successor starts{shared}"
            )
        }));
        notes.extend(
            (exists && target != head.spec.size && !head.spec.size_omitted && head.spec.max.is_none())
                .then(|| format!("the file's size has not changed, so the target stays at {target}")),
        );
        notes.extend(self.misplacement());
        notes.extend(
            head.canaries().map(|count| {
                format!("the rollout holds after {} until it is promoted", count_machines(count))
            }),
        );
        notes.extend(head.paused.then(|| "the group is paused".to_owned()));
        notes.extend(head.halt.as_ref().map(|halt| format!("the rollout stays halted: {}", halt.cause)));
        notes.extend(
            self.is_observed().then(|| "the group is only observed, so none of this is done".to_owned()),
        );
        let spared = |it: &&Entry| it.is_live() && self.is_outdated(it) && !self.needs_update(it);
        let spared = self.group.machines.values().filter(spared).count() as u32;
        notes.extend((spared > 0).then(|| {
            format!("update_mode is \"on-replace\", which leaves {} outdated", count_machines(spared))
        }));
        notes.extend(self.hold.clone());
        if self.group.head.spec.max.is_some() && !self.is_autoscaled() {
            notes.push(
                "the file has `max`, but no autoscale policy applies: only `reeve scale` changes the size"
                    .into(),
            );
        }
        let launches = self.count_missing();
        let steps = self.steps(PLANNED_STEPS);
        notes.extend(self.notes.waiting.finish());
        Ok(Plan { group, revision_before, revision, target_before, target, changes, launches, steps, notes })
    }

    pub(super) fn observe_only(&mut self) {
        let mut intentions = Vec::new();
        if let Some(scaling) = self.scaling() {
            let acts = scaling.target != self.group.head.target
                || !scaling.park.is_empty()
                || !scaling.activate.is_empty();
            intentions.extend(acts.then(|| format!("would scale: {}", scaling.describe())));
        }
        let missing = self.count_missing();
        intentions.extend((missing > 0).then(|| format!("would launch {}", count_machines(missing))));
        for PlanStep { machine, reason, action, .. } in self.steps(OBSERVED_STEPS) {
            let verb = match action {
                PlanAction::Replace => "replace",
                PlanAction::InPlace => "update in place",
                PlanAction::Remove => "remove",
                PlanAction::Leave => continue,
            };
            intentions.push(format!("would {verb} {machine} ({reason})"));
        }
        let all = intentions.join("; ");
        if self.is_news("observed".into(), &all) && !all.is_empty() {
            self.event(EventKind::Observed, None, all);
        }
        intentions.into_iter().for_each(|line| self.wait(format!("mode is \"observe\": {line}")));
    }

    fn count_missing(&self) -> u32 {
        match self.group.head.spec.members.is_empty() {
            true => self.group.head.target.saturating_sub(self.census.staying),
            false => self.vacancies().len() as u32,
        }
    }

    fn steps(&mut self, limit: usize) -> Vec<PlanStep> {
        let under_way = self.group.machines.select(|machine| machine.disruption.is_some());
        let mut steps: Vec<_> = (under_way.into_iter())
            .map(|slot| PlanStep { note: Some("under way".into()), ..self.step(slot, self.disruption(slot)) })
            .collect();
        let repairs =
            self.group.machines.select(|machine| machine.seen.unhealthy && machine.is_undisturbed());
        let (ordering, queue) = self.queue().unwrap_or_default();
        let due: Vec<_> = repairs.into_iter().chain(queue).collect();
        if due.len() > limit {
            self.wait(format!("{} more are due, and were not looked at", due.len() - limit));
        }
        for slot in due.into_iter().take(limit) {
            let reason = self.machine(slot).seen.due.unwrap_or(Reason::Unhealthy);
            let assessment = self.assess(slot, reason, true);
            let machine = self.machine(slot);
            let exempt =
                machine.seen.own && reason.is_voluntary() && ordering.own_machine == OwnMachine::Exempt;
            let left = (self.guard.check_protection(machine).err().map(|refusal| refusal.to_string()))
                .or(exempt.then(|| "the leader runs on it, and it is exempt".to_owned()))
                .or(self.forbids_replacement(slot, &assessment));
            let deferral =
                assessment.deferral.filter(|_| reason.is_voluntary()).map(|deferral| deferral.message);
            let hand_over =
                machine.seen.own.then(|| "the leader runs on it, and hands over first".to_owned());
            let step = self.step(slot, &assessment.disruption);
            steps.push(match left {
                Some(_) => PlanStep { action: PlanAction::Leave, handlers: Vec::new(), note: left, ..step },
                None => PlanStep { note: assessment.failure.or(deferral).or(hand_over), ..step },
            });
        }
        steps
    }

    fn step(&self, slot: Slot, disruption: &Disruption) -> PlanStep {
        PlanStep {
            machine: self.machine(slot).id.clone(),
            member: self.machine(slot).member.clone(),
            reason: disruption.reason,
            action: match disruption.method {
                Method::Replace => PlanAction::Replace,
                Method::InPlace => PlanAction::InPlace,
                Method::Remove => PlanAction::Remove,
            },
            handlers: disruption.chain.iter().map(|link| link.policy.clone()).collect(),
            note: None,
        }
    }
}
