//! Walking along the queue of machines that are due, and beginning as many disruptions as the
//! handlers and the guard allow.

use reeve_model::event::EventKind;
use reeve_model::policy::{Ordering, OwnMachine, Reason};
use reeve_model::spec::UpdateMode;

use super::assess::Assessment;
use super::{Pass, count_machines};
use crate::guard::{Refusal, is_out_of_service};
use crate::state::{Method, Retirement, Slot, Stage, Step};

/// How many machines' handlers are assessed in one pass, so that a pass stays short.
const MAX_ASSESSMENTS: usize = 64;

/// What one walk along the queue has found so far.
#[derive(Default)]
struct Walk {
    assessed: usize,
    /// A machine was deferred, so the next pass skips it and gets further along the queue.
    deferred: bool,
    /// How many more machines may get the new revision before the rollout holds.
    canaries_left: Option<u32>,
    /// A machine turned out to need a replacement while there was room only in place. Those
    /// behind it are not let past.
    replacement_waits: bool,
    /// A machine that is due is protected.
    protected: bool,
    queued: u32,
    refusal: Option<Refusal>,
}

impl Pass<'_> {
    /// Returns what the self-update policies decided, if they were asked and did decide.
    pub(super) fn begin_voluntary(&mut self) -> Option<Ordering> {
        self.end_surges();
        let (ordering, queue) = self.queue()?;
        let missing = self.group.head.target.saturating_sub(self.census.staying);
        let canaries_left =
            self.group.head.canaries().map(|count| count.saturating_sub(self.count_updated() + missing));
        let mut walk = Walk { canaries_left, ..Walk::default() };
        for slot in queue {
            self.consider(slot, &ordering, &mut walk);
        }
        let busy = self.census.disrupted + self.census.proving + self.census.leaving > 0;
        self.notes.blocked |= walk.protected && !busy;
        if walk.queued > 0 {
            let turn = if walk.queued == 1 { "waits its turn" } else { "wait their turn" };
            // Behind a disruption that is under way, waiting needs no explanation.
            let refusal = walk.refusal.filter(|_| self.census.disrupted == 0);
            let why = refusal.map(|refusal| format!(": {refusal}")).unwrap_or_default();
            self.wait(format!("{} {turn}{why}", count_machines(walk.queued)));
        }
        Some(ordering)
    }

    /// Whether something other than the budget keeps a due machine waiting. If so, it says what.
    fn is_held(&mut self, slot: Slot, reason: Reason, ordering: &Ordering, walk: &mut Walk) -> bool {
        let machine = self.machine(slot);
        if machine.seen.own && ordering.own_machine == OwnMachine::Exempt {
            let line = format!(
                "{} is exempt from {reason}: the leader runs on it, and self-update is never",
                machine.id
            );
            self.notes.exempt = Some(slot);
            self.warn(line);
        } else if let Err(refusal) = self.guard.check_protection(machine) {
            walk.protected = true;
            self.wait_on(slot, format_args!("it is due ({reason}), but {refusal}"));
            self.refuse(Some(slot), format!("not disrupted ({reason}): {refusal}"));
        } else if let Some((hold, blocks)) = self.hold_on(machine, reason) {
            let hold = hold.to_owned();
            self.notes.blocked |= blocks;
            self.notes.waiting.push_once(hold);
        } else if reason == Reason::Update && walk.canaries_left == Some(0) && !machine.dirty {
            self.notes.at_canary = true;
        } else if machine.seen.own && ordering.own_machine == OwnMachine::Wait {
            self.wait_on(slot, "the leader runs on it, so it goes last");
        } else {
            return self.is_deferred(slot);
        }
        true
    }

    fn consider(&mut self, slot: Slot, ordering: &Ordering, walk: &mut Walk) {
        let Some(reason) = self.machine(slot).seen.due else { return };
        if self.is_held(slot, reason, ordering, walk) {
            return;
        }
        let machine = self.machine(slot);
        if machine.stage != Stage::Started && self.group.machines.has_room() {
            self.event(
                EventKind::Retired,
                Some(slot),
                format!("it has not started, and is no longer wanted ({reason})"),
            );
            // Whatever the reason, it keeps its room: its launch may still land.
            return self.retire(slot, Retirement { replaced_for: Some(reason), ..Retirement::default() });
        }
        let surge =
            reason != Reason::ScaleIn && !is_out_of_service(machine) && self.guard.may_surge(&self.census);
        let take = match reason {
            Reason::ScaleIn => self.guard.check_take(&self.census, machine, Method::Remove),
            _ => self.guard.check_replace(&self.census, machine),
        };
        let in_place = reason == Reason::Update
            && !walk.replacement_waits
            && self.guard.check_take(&self.census, machine, Method::InPlace).is_ok();
        let may_replace = if surge { self.has_launch_room() } else { take.is_ok() };
        if !(may_replace || in_place) || !self.group.machines.has_room() {
            walk.queued += 1;
            walk.refusal = walk.refusal.take().or(take.err());
            return;
        }
        if walk.assessed == MAX_ASSESSMENTS {
            walk.queued += 1;
            if walk.deferred {
                self.wake_in(std::time::Duration::ZERO);
            }
            return;
        }

        let assessment = self.assess(slot, reason, false);
        let method = assessment.disruption.method;
        let surge = surge && method == Method::Replace;
        if let Some(failure) = &assessment.failure {
            self.note_assessment(slot, &assessment.answers, "held".into());
            self.notes.blocked = true;
            return self.notes.waiting.push_once(failure.clone());
        }
        if let Some(deferral) = assessment.deferral {
            walk.assessed += 1;
            walk.deferred = true;
            self.note_assessment(slot, &assessment.answers, "deferred".into());
            return self.defer(slot, deferral, assessment.answers);
        }
        if let Some(cause) = self.forbids_replacement(slot, &assessment) {
            return self.halt(self.failure(None, cause));
        }
        let has_room = if method == Method::InPlace { in_place } else { surge || take.is_ok() };
        if has_room && !surge && self.machine(slot).seen.own && self.successor(Some(ordering)).is_none() {
            return self.lacks_successor(slot);
        }
        if has_room && self.begin(slot, assessment, surge) {
            walk.canaries_left =
                walk.canaries_left.map(|left| left.saturating_sub((reason == Reason::Update).into()));
        } else {
            walk.assessed += 1;
            walk.replacement_waits = true;
            walk.queued += 1;
        }
    }

    /// Why the group's `update_mode` rules this disruption out, if it does.
    pub(super) fn forbids_replacement(&self, slot: Slot, assessment: &Assessment) -> Option<String> {
        let Assessment { disruption, unclaimed, .. } = assessment;
        let strict = self.group.head.spec.disruption.update_mode == UpdateMode::InPlace;
        if !strict || disruption.reason != Reason::Update || disruption.method == Method::InPlace {
            return None;
        }
        let id = &self.machine(slot).id;
        Some(match unclaimed.is_empty() || self.machine(slot).dirty {
            true => format!(
                "update_mode is \"in-place\", but the spec of {id} is not known: replace it with `reeve machine replace --force {id}`"
            ),
            false => format!(
                "update_mode is \"in-place\", but no handler claims {} for {id}",
                unclaimed.join(", ")
            ),
        })
    }

    /// Starts a disruption, unless its successor cannot be launched yet.
    pub(super) fn begin(&mut self, slot: Slot, assessment: Assessment, surge: bool) -> bool {
        let Assessment { mut disruption, answers, .. } = assessment;
        if surge {
            let Some(successor) = self.launch_successor(slot, disruption.to.clone()) else { return false };
            disruption.successor = Some(self.machine(successor).id.clone());
            disruption.step = Step::Surge;
        } else if disruption.method == Method::Replace {
            self.want_type_of(slot);
        } else if disruption.reason == Reason::ScaleIn && self.machine(slot).node.is_some() {
            disruption.step = Step::Closing;
            self.cordon(slot);
        }
        disruption.free = !surge && is_out_of_service(self.machine(slot));
        let what = match (&disruption.successor, disruption.method) {
            (Some(successor), _) => format!("to be replaced by {successor}"),
            (None, Method::Replace) => "to be replaced".to_owned(),
            (None, Method::InPlace) => "to be updated in place".to_owned(),
            (None, Method::Remove) => "to be removed".to_owned(),
        };
        let verdict = format!("{what} ({})", disruption.reason);
        self.note_assessment(slot, &answers, verdict.clone());
        for answer in answers.iter().filter(|answer| answer.shadow && answer.answer != "abstain") {
            let message = format!("policy {} would have answered: {}", answer.policy, answer.answer);
            self.event(EventKind::Shadow, Some(slot), message).answers = vec![answer.clone()];
        }
        let event = self.event(EventKind::Disruption, Some(slot), verdict);
        (event.reason, event.answers) = (Some(disruption.reason), answers);
        self.group.memory.said.remove("deferral");
        self.edit(slot, |machine| machine.disruption = Some(Box::new(disruption)));
        true
    }
}
