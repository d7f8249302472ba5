//! Saying how the group stands at the end of a pass, and what it waits on.

use std::collections::BTreeMap;

use reeve_model::ids::PolicyName;
use reeve_model::policy::{Reason, Signal};
use reeve_model::ports::local::ProbeResult;
use reeve_model::status::{
    DecisionSummary, DisruptionStatus, Failure, GroupStatus, HandlerStatus, MachineStatus, Phase,
    RolloutEntry, SignalStatus,
};
use reeve_model::time::Moment;

use super::snapshot::state_of;
use super::{Pass, SWARM, count_machines};
use crate::state::{Entry, Method, Reported};
use crate::store::Locations;

/// What readers are given until the next pass. Ages are filled in when it is read.
pub struct Published {
    pub at: Moment,
    /// Without its disruptions and machines, of which a reader may want only some.
    pub status: GroupStatus,
    pub disruptions: Vec<DisruptionStatus>,
    pub machines: Reported,
    pub history: Vec<RolloutEntry>,
    pub decisions: Vec<DecisionSummary>,
    pub policy_errors: BTreeMap<PolicyName, String>,
    pub locations: Locations,
}

/// What one walk over the machines finds.
#[derive(Default)]
struct Survey {
    /// The two ways in which a group can be unfinished.
    updating: bool,
    scaling: bool,
    updated: u32,
    overdue: u32,
}

impl Pass<'_> {
    pub(super) fn publish(&mut self) -> Published {
        self.drop_needless_backoffs();
        let survey = self.survey();
        let converged = !survey.updating && !survey.scaling;
        if converged && self.group.head.halt.is_none() {
            self.complete_rollout();
        }
        self.prune_revisions();
        self.share_labels();
        let failure = self.standing_failure(converged);
        let policy_errors = self.report_on_policies();
        if survey.overdue > 0 {
            self.warn(format!("overdue: {}", count_machines(survey.overdue)));
        }
        // What holds one machine up says more than the queue behind it, so it comes first.
        let of_a_machine = format!("{}-", self.group.head.spec.name);
        self.notes.waiting.lines.sort_by_key(|line| !line.starts_with(&of_a_machine));
        self.notes.waiting.lines.splice(0..0, self.notes.headline.take());
        let phase = self.phase(&survey, failure.as_ref());

        let mut waiting_on = self.notes.waiting.finish();
        if phase == Phase::Steady {
            waiting_on.drain(..).for_each(|line| self.warn(line));
        } else if waiting_on.is_empty() {
            waiting_on.push("the next pass".into());
        }
        let head = &self.group.head;
        let status = GroupStatus {
            name: head.spec.name.clone(),
            backend: head.spec.backend,
            mode: head.spec.mode,
            generation: head.generation,
            target: head.target,
            min: head.spec.min,
            max: head.spec.max,
            revision: head.revision.clone(),
            phase,
            destroying: head.destroying,
            total: self.group.machines.len() as u32,
            ready: self.census.ready,
            updated: survey.updated,
            waiting_on,
            warnings: self.notes.warnings.finish(),
            // Whoever waits for a failure wants its log too.
            halted: failure.filter(|failure| failure.log.is_some()).map(without_empty_log),
            undone: head.undone.clone().map(without_empty_log),
            signals: self.signals().into_iter().map(signal_status).collect(),
            disruptions: Vec::new(),
            machines: Vec::new(),
        };
        let machines = self.group.memory.reported.next(&self.group.machines, |it| self.machine_status(it));
        self.group.memory.reported = machines.clone();
        Published {
            at: self.now.moment,
            status,
            disruptions: self
                .disrupted()
                .into_iter()
                .filter_map(|slot| disruption_status(self.machine(slot)))
                .collect(),
            machines,
            history: head.history.clone(),
            decisions: self.group.memory.decisions.values().cloned().collect(),
            policy_errors,
            locations: self.locations(),
        }
    }

    fn locations(&self) -> Locations {
        let head = &self.group.head;
        let services =
            [head.spec.backend.as_str()].into_iter().chain(head.spec.swarm.as_ref().map(|_| SWARM));
        Locations(
            services
                .map(|it| (it.to_owned(), head.locations.get(it).into_iter().cloned().collect()))
                .collect(),
        )
    }

    fn survey(&mut self) -> Survey {
        let (head, memory) = (&self.group.head, &self.group.memory);
        let mut survey = Survey::default();
        let mut counted = self.census.staying;
        let (mut unchecked, mut why_unchecked) = (0, None);
        for (slot, machine) in self.group.machines.iter() {
            let exempt = self.notes.exempt == Some(slot);
            let reason = machine.reason().or(machine.seen.due.filter(|_| !exempt));
            let asked_for =
                machine.is_live() && (self.needs_update(machine) || machine.requested.is_some()) && !exempt;
            counted -= u32::from(exempt && machine.seen.due == Some(Reason::ScaleIn) && machine.is_staying());
            survey.updating |= reason.map_or(asked_for, |reason| reason != Reason::ScaleIn);
            survey.updated += u32::from(machine.is_live() && !self.is_outdated(machine));
            survey.overdue += u32::from(machine.is_live() && machine.seen.overdue);
            let in_service = machine.is_in_service();
            survey.scaling |= reason.is_some() || !machine.is_live() || !in_service;
            if machine.is_live() && !in_service {
                let detail = machine.seen.readiness.detail().unwrap_or("it has to stay ready for a while");
                self.notes.waiting.push(|| format!("{}: {detail}", machine.id));
                if let Some(ProbeResult::Unknown(why)) = &machine.seen.probe {
                    (unchecked, why_unchecked) = (unchecked + 1, why_unchecked.or(Some(why)));
                }
            }
        }
        if let Some(why) = why_unchecked {
            let machines = count_machines(unchecked);
            self.notes
                .warnings
                .push(|| format!("the health of {machines} is unknown, as the leader cannot probe: {why}"));
        }
        let missing = head.target.saturating_sub(counted).max(self.vacancies().len() as u32);
        survey.scaling |= counted != head.target || missing > 0;
        survey.scaling |= head.destroying || !memory.listed || !memory.strays.is_empty();
        survey.scaling |= !memory.elsewhere.is_empty();
        // Until the last machine is verified, the rollout is not over.
        survey.updating |= survey.scaling && head.fallback().is_some() && head.halt.is_none();
        if missing > 0 {
            self.wait(format!("{} to launch", count_machines(missing)));
        }
        for shortage in self.group.head.shortages.clone() {
            if self.shortage(&shortage.placement).is_some() {
                let place =
                    [shortage.placement.machine_type.map(|it| it.to_string()), shortage.placement.subnet];
                let place = place.into_iter().flatten().collect::<Vec<_>>().join(" in ");
                self.warn(format!("launches of {place} back off: {}", shortage.cause));
            }
        }
        survey
    }

    /// The halt, or else the failure of launches that keep failing.
    fn standing_failure(&self, converged: bool) -> Option<Failure> {
        let head = &self.group.head;
        let persistent = head.backoffs.values().find(|backoff| backoff.persistent && !converged);
        head.halt.as_ref().or(persistent.map(|backoff| &backoff.last)).cloned()
    }

    fn report_on_policies(&mut self) -> BTreeMap<PolicyName, String> {
        let errors: BTreeMap<_, _> =
            self.roster().errors.iter().map(|((name, _), error)| (name.clone(), error.clone())).collect();
        for (name, error) in &errors {
            self.warn(format!("the last call of policy {name} failed: {error}"));
        }
        self.hold.iter().for_each(|hold| self.notes.warnings.push_once(hold.clone()));
        for signal in self.signals() {
            signal
                .error
                .iter()
                .for_each(|error| self.warn(format!("signal {} cannot be read: {error}", signal.name)));
        }
        errors
    }

    fn phase(&mut self, survey: &Survey, failure: Option<&Failure>) -> Phase {
        let head = &self.group.head;
        let converged = !survey.updating && !survey.scaling;
        let settled = self.census.proving == 0 && self.census.disrupted == 0 && self.census.leaving == 0;
        let (phase, line) = match failure {
            _ if !self.group.memory.elsewhere.is_empty() => return Phase::Blocked,
            _ if head.destroying => return Phase::Scaling,
            Some(failure) if head.halt.is_some() => (Phase::Blocked, format!("halted: {}", failure.cause)),
            Some(failure) => (Phase::Blocked, format!("launches keep failing: {}", failure.cause)),
            None if head.paused => {
                (Phase::Paused, "the group is paused: `reeve rollout resume` ends that".into())
            }
            None if converged => return Phase::Steady,
            None if self.is_observed() => return Phase::Paused,
            None if self.notes.blocked => return Phase::Blocked,
            None if self.notes.at_canary && settled && self.census.staying >= head.target => {
                (Phase::Paused, "the canary is out: `reeve rollout promote` or `undo` decides".into())
            }
            None if survey.updating => return Phase::Updating,
            None => return Phase::Scaling,
        };
        self.notes.waiting.lines.retain(|said| *said != line);
        self.notes.waiting.lines.insert(0, line);
        phase
    }

    fn machine_status(&self, machine: &Entry) -> MachineStatus {
        let sighting = machine.seen.sighting.as_ref();
        MachineStatus {
            id: machine.id.clone(),
            backend_id: machine.backend_id.clone(),
            member: machine.member.clone(),
            revision: machine.revision.clone(),
            state: state_of(machine),
            launched_at: machine.launched_at,
            age_seconds: 0.0,
            ip: sighting.and_then(|sighting| sighting.ip.clone()),
            port: sighting.and_then(|sighting| sighting.port),
            machine_type: machine.placement.machine_type.clone(),
            node: machine.node.as_ref().map(|node| node.id.clone()),
            labels: self.labels(machine),
            protected: machine.protected,
            dirty: machine.dirty,
            overdue: machine.seen.overdue,
            detail: machine.seen.readiness.detail().filter(|_| machine.is_live()).map(str::to_owned),
        }
    }
}

fn signal_status(Signal { name, value, age, error }: Signal) -> SignalStatus {
    SignalStatus { name, value, age_seconds: age.as_secs_f64(), error }
}

fn without_empty_log(failure: Failure) -> Failure {
    Failure { log: failure.log.filter(|log| !log.is_empty()), ..failure }
}

fn disruption_status(machine: &Entry) -> Option<DisruptionStatus> {
    let disruption = machine.disruption.as_ref()?;
    let handlers = disruption.chain.iter().map(|link| HandlerStatus {
        policy: link.policy.clone(),
        serial: link.serial,
        state: link.progress,
        message: link.message.clone(),
    });
    Some(DisruptionStatus {
        machine: machine.id.clone(),
        reason: disruption.reason,
        started_at: disruption.started_at,
        in_place: disruption.method == Method::InPlace,
        successor: disruption.successor.clone(),
        handlers: handlers.collect(),
    })
}
