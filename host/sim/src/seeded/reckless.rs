//! A policy that proposes whatever the guard should refuse. The built-in ones are too well behaved
//! to put it to the test.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use reeve_model::Table;
use reeve_model::ids::MachineId;
use reeve_model::policy::{
    Answer, Call, Called, Expiry, Fleet, Judgement, Kind, Policy, PolicyFailure, PolicyInfo, Progress,
    Question, Reply, Scaling, Scope, Stance, Verdict,
};
use reeve_model::time::millis;

/// How long it keeps to one random choice. A new one at each call would never let time pass.
const CHOICE_PERIOD: Duration = Duration::from_secs(20);

pub(super) struct Reckless(PolicyInfo);

impl Reckless {
    pub const NAME: &str = "reckless";

    pub fn new() -> Self {
        Self(PolicyInfo {
            name: Self::NAME.into(),
            kinds: vec![Kind::SelfUpdate, Kind::Lifetime, Kind::Autoscale, Kind::Rollout],
            scope: Scope::Named,
            timeout: Duration::from_secs(1),
            ..PolicyInfo::default()
        })
    }
}

/// A number that depends on the subject, the seed in the settings and the present period.
fn choice(call: &Call, subject: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (call.now.0 / millis(CHOICE_PERIOD), call.settings.get("seed"), subject).hash(&mut hasher);
    hasher.finish()
}

/// The machines that are staying, protected, busy and the leader's among them, in any order.
fn victims(call: &Call, fleet: &Fleet) -> Vec<MachineId> {
    let mut ids: Vec<_> = fleet.machines.iter().filter(|it| !it.disrupted).map(|it| it.id.clone()).collect();
    ids.sort_by_key(|id| choice(call, id));
    ids
}

impl Policy for Reckless {
    fn info(&self) -> &PolicyInfo {
        &self.0
    }

    fn validate(&self, _: &Table) -> Result<(), PolicyFailure> {
        Ok(())
    }

    fn call(&self, call: &Call) -> Called {
        let answer = match &call.question {
            Question::Order { proposal, .. } => {
                let mut ordering = proposal.clone();
                ordering.queue.sort_by_key(|id| choice(call, id));
                Answer::Order(Verdict::Amend(ordering))
            }
            Question::Expire { fleet, .. } if choice(call, "expire").is_multiple_of(3) => {
                let rotate = victims(call, fleet);
                Answer::Expire(Verdict::Amend(Expiry { overdue: rotate.clone(), rotate }))
            }
            Question::Expire { .. } => Answer::Expire(Verdict::Keep),
            Question::Scale { fleet, proposal } => {
                let target = (choice(call, "scale") % u64::from(call.group.max.unwrap_or(0) * 2 + 1)) as u32;
                let mut terminate = victims(call, fleet);
                let mut park = terminate.split_off(terminate.len().saturating_sub(target as usize));
                terminate.truncate(call.group.target.saturating_sub(target) as usize);
                park.retain(|id| proposal.parking.is_some() && !proposal.activate.contains(id));
                let (launch, close) = (Vec::new(), park.split_off(park.len() / 2));
                let scaling = Scaling { target, launch, park, close, terminate, ..proposal.clone() };
                Answer::Scale(Verdict::Amend(scaling))
            }
            Question::Judge { .. } if choice(call, "judge").is_multiple_of(2) => {
                Answer::Judge(Judgement::Hold)
            }
            Question::Judge { .. } => Answer::Judge(Judgement::Promote),
            Question::Assess { .. } => Answer::Assess(Stance::Abstain),
            Question::Handle { .. } | Question::Lifecycle { .. } => Answer::Handle(Progress::Done),
        };
        let reply = Reply { answer, message: String::new(), state: None, wake_after: Some(CHOICE_PERIOD) };
        Called { result: Ok(reply), log: String::new() }
    }
}
