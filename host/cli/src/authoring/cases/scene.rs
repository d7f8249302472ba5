//! The world that a case describes, filled out into a whole call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reeve_model::Table;
use reeve_model::effect::EffectResult;
use reeve_model::ids::{MachineId, Revision};
use reeve_model::policy::{
    Call, Checkpoint, DepartureReason, DisruptionSnapshot, Expiry, Fleet, GroupSummary, HostSnapshot, Kind,
    LifecycleEvent, LifecycleSnapshot, MachineSnapshot, MachineType, Ordering, PolicyInfo, Question, Reason,
    RolloutSnapshot, Sampling, Scaling, Signal, Subject, SwarmSnapshot,
};
use reeve_model::spec::DEFAULT_SIGNAL_INTERVAL;
use reeve_model::status::MachineState;
use reeve_model::template::{Change, overlay};
use reeve_model::time::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{KeyError, read};
use crate::authoring::outcome::table;

const GROUP: &str = "web";
const CURRENT_REVISION: &str = "current";
const OUTDATED_REVISION: &str = "previous";
/// The age of a machine whose case gives none.
const DEFAULT_AGE: Duration = Duration::from_secs(3600);
/// The `max` of a group that is asked to scale, if its case gives none.
const DEFAULT_MAX: u32 = 100;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scene {
    kind: Option<Kind>,
    seed: u32,
    settings: Table,
    state: Option<Value>,
    group: Table,
    signals: BTreeMap<String, Value>,

    machines: Vec<MachineSnapshot>,
    machine_types: Vec<MachineType>,
    hosts: Vec<HostSnapshot>,
    swarm: Option<SwarmSnapshot>,
    proposal: Table,

    checkpoint: Option<Checkpoint>,
    machine: Table,
    reason: DepartureReason,
    started_at: Option<Timestamp>,
    changes: Vec<Change>,
    in_place: bool,
    successor: Option<MachineId>,

    event: Option<LifecycleEvent>,

    canaries: Option<Vec<MachineId>>,
    sampling: BTreeMap<String, Sampling>,
}

/// Where a turn stands in time. Defaults count from `start`, so that they age from turn to turn.
#[derive(Clone, Copy)]
pub struct Clock {
    pub start: Timestamp,
    pub now: Timestamp,
}

impl Scene {
    pub fn into_call(
        mut self,
        policy: &PolicyInfo,
        clock: Clock,
        results: Vec<EffectResult>,
    ) -> Result<Call, KeyError> {
        let kind = self.kind(policy)?;
        let group = self.group(kind)?;
        self.fill_in_machines(&group, clock);
        let question = match kind {
            Kind::Update => {
                let disruption = Arc::new(self.disruption(&group, clock)?);
                match self.checkpoint {
                    Some(checkpoint) => Question::Assess { disruption, checkpoint },
                    None => Question::Handle { disruption, results },
                }
            }
            Kind::SelfUpdate => {
                let first = Ordering { queue: self.due(), ..Ordering::default() };
                Question::Order {
                    proposal: with_overrides(first, &self.proposal, "proposal")?,
                    fleet: self.fleet(),
                }
            }
            Kind::Lifetime => {
                let proposal = with_overrides(Expiry::default(), &self.proposal, "proposal")?;
                Question::Expire { proposal, fleet: self.fleet() }
            }
            Kind::Autoscale => {
                let first = Scaling { target: group.target, ..Scaling::default() };
                Question::Scale {
                    proposal: with_overrides(first, &self.proposal, "proposal")?,
                    fleet: self.fleet(),
                }
            }
            Kind::Lifecycle => {
                Question::Lifecycle { lifecycle: Arc::new(self.lifecycle(&group, clock)?), results }
            }
            Kind::Rollout => Question::Judge { rollout: self.rollout(&group, clock) },
        };
        let mut settings = policy.settings.clone();
        overlay(&mut settings, &self.settings);
        let signals = self.signals.iter().map(signal).collect::<Result<_, _>>()?;
        Ok(Call { now: clock.now, seed: self.seed, settings, state: self.state, group, signals, question })
    }

    /// Finds the mistakes that can be told without the policy. Its kind is then guessed from the proposal.
    pub fn check(&self, clock: Clock) -> Result<(), KeyError> {
        let has = |keys: &[&str]| keys.iter().any(|key| self.proposal.contains_key(*key));
        let kind = match self.kind {
            Some(kind) => kind,
            None if has(&["queue", "own_machine", "successor"]) => Kind::SelfUpdate,
            None if has(&["overdue", "rotate"]) => Kind::Lifetime,
            None => Kind::Autoscale,
        };
        self.subject(&self.group(kind)?, clock)?;
        self.signals.iter().try_for_each(|it| signal(it).map(drop))?;
        match kind {
            Kind::Update | Kind::Lifecycle | Kind::Rollout => Ok(()),
            Kind::SelfUpdate => with_overrides(Ordering::default(), &self.proposal, "proposal").map(drop),
            Kind::Lifetime => with_overrides(Expiry::default(), &self.proposal, "proposal").map(drop),
            Kind::Autoscale => with_overrides(Scaling::default(), &self.proposal, "proposal").map(drop),
        }
    }

    fn kind(&self, policy: &PolicyInfo) -> Result<Kind, KeyError> {
        let kinds = policy.kinds.iter().map(|kind| kind.as_str()).collect::<Vec<_>>().join(", ");
        match (self.kind.or(self.event.map(|_| Kind::Lifecycle)), policy.kinds.as_slice()) {
            (Some(kind), all) if all.contains(&kind) => Ok(kind),
            (Some(kind), _) => {
                Err(KeyError::new("kind", format!("the policy implements {kinds}, not {kind}")))
            }
            // A case of an arrival or a departure has an `event`.
            (None, [only] | [only, Kind::Lifecycle]) => Ok(*only),
            (None, _) => {
                Err(KeyError::new("", format!("the policy has several kinds: set `kind` to one of {kinds}")))
            }
        }
    }

    fn group(&self, kind: Kind) -> Result<GroupSummary, KeyError> {
        let count = |which: &dyn Fn(&MachineSnapshot) -> bool| match self.machines.as_slice() {
            [] if matches!(kind, Kind::Update | Kind::Lifecycle | Kind::Rollout) => 1,
            machines => machines.iter().filter(|machine| which(machine)).count() as u32,
        };
        let group = GroupSummary {
            name: GROUP.into(),
            backend: "process".into(),
            revision: CURRENT_REVISION.into(),
            target: count(&|_| true),
            min: 0,
            max: (kind == Kind::Autoscale).then_some(DEFAULT_MAX),
            machines: count(&|_| true),
            ready: count(&|machine| matches!(machine.state, MachineState::Ready | MachineState::Parked)),
        };
        with_overrides(group, &self.group, "group")
    }

    fn fill_in_machines(&mut self, group: &GroupSummary, clock: Clock) {
        for (index, machine) in self.machines.iter_mut().enumerate() {
            if machine.id.as_str().is_empty() {
                machine.id = format!("{}-{}", group.name, index + 1).into();
            }
            if machine.launched_at == Timestamp::default() {
                machine.launched_at = clock.start.minus(DEFAULT_AGE);
            }
            if machine.revision.as_str().is_empty() {
                machine.revision = revision(group, machine.outdated);
            }
            machine.reason = machine.reason.or(machine.outdated.then_some(Reason::Update));
        }
    }

    /// As the host proposes them: oldest first.
    fn due(&self) -> Vec<MachineId> {
        let waits = |machine: &&MachineSnapshot| machine.reason.is_some() && !machine.disrupted;
        let mut due: Vec<_> = self.machines.iter().filter(waits).collect();
        due.sort_by_key(|machine| machine.launched_at);
        due.into_iter().map(|machine| machine.id.clone()).collect()
    }

    fn fleet(&self) -> Arc<Fleet> {
        Arc::new(Fleet {
            machines: self.machines.clone(),
            machine_types: self.machine_types.clone(),
            hosts: self.hosts.clone(),
            swarm: self.swarm.clone(),
        })
    }

    fn subject(&self, group: &GroupSummary, clock: Clock) -> Result<Subject, KeyError> {
        let is_arrival = self.event == Some(LifecycleEvent::Arrival);
        let machine = Subject {
            id: format!("{}-1", group.name).into(),
            revision: revision(group, self.reason == DepartureReason::Update && !is_arrival),
            launched_at: clock.start.minus(DEFAULT_AGE),
            ready: !matches!(self.reason, DepartureReason::Unhealthy | DepartureReason::Lost),
            ..Subject::default()
        };
        with_overrides(machine, &self.machine, "machine")
    }

    fn lifecycle(&self, group: &GroupSummary, clock: Clock) -> Result<LifecycleSnapshot, KeyError> {
        let event =
            self.event.ok_or_else(|| KeyError::new("", "set `event` to \"arrival\" or \"departure\""))?;
        let machine = self.subject(group, clock)?;
        Ok(LifecycleSnapshot {
            id: format!("{}-{event}", machine.id),
            event,
            reason: (event == LifecycleEvent::Departure).then_some(self.reason),
            started_at: self.started_at.unwrap_or(clock.start),
            machine,
        })
    }

    fn rollout(&self, group: &GroupSummary, clock: Clock) -> RolloutSnapshot {
        let usual = Sampling { interval: DEFAULT_SIGNAL_INTERVAL, window: Duration::ZERO };
        let sampling = |name: &String| (name.clone(), self.sampling.get(name).copied().unwrap_or(usual));
        RolloutSnapshot {
            previous_revision: OUTDATED_REVISION.into(),
            started_at: self.started_at.unwrap_or(clock.start),
            canaries: self.canaries.clone().unwrap_or_else(|| vec![format!("{}-1", group.name).into()]),
            sampling: self.signals.keys().map(sampling).collect(),
        }
    }

    fn disruption(&self, group: &GroupSummary, clock: Clock) -> Result<DisruptionSnapshot, KeyError> {
        let machine = self.subject(group, clock)?;
        let reason = self.reason.as_str().parse().map_err(|why: String| KeyError::new("reason", why))?;
        Ok(DisruptionSnapshot {
            id: format!("{}-disruption", machine.id),
            reason,
            started_at: self.started_at.unwrap_or(clock.start),
            machine,
            changes: self.changes.clone(),
            in_place: self.in_place,
            successor: self.successor.clone(),
        })
    }
}

fn revision(group: &GroupSummary, outdated: bool) -> Revision {
    if outdated { OUTDATED_REVISION.into() } else { group.revision.clone() }
}

/// A signal is a number, or a table with `value`, `age` and `error`.
fn signal((name, given): (&String, &Value)) -> Result<Signal, KeyError> {
    let given = if given.is_object() { given.clone() } else { json!({ "value": given }) };
    with_overrides(
        Signal { name: name.clone(), ..Signal::default() },
        &table(given),
        &format!("signals.{name}"),
    )
}

/// `defaults`, but for what the case gives under `key`.
fn with_overrides<T: Serialize + DeserializeOwned>(
    defaults: T,
    given: &Table,
    key: &str,
) -> Result<T, KeyError> {
    let mut merged = table(json!(defaults));
    overlay(&mut merged, given);
    read(&merged).map_err(|error| error.under(key))
}
