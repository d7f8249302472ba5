//! What a plain policy answers.
//!
//! Languages such as Go write `null` for an empty list, and `0` or `""` for what was never set. Each
//! of those means what its author would expect.

use std::collections::HashSet;
use std::time::Duration;

use reeve_model::ids::MachineId;
use reeve_model::policy::{
    self as model, Answer, Expiry, FailureKind, Judgement, Kind, OnFailure, Ordering, OwnMachine, Progress,
    Question, Reply, Scaling, Scope, Stance, Verdict,
};
use reeve_model::{Table, words};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::question::{Parking, Unplaceable};
use crate::answer::{self as checked, Checked, invalid, name, names};
use crate::limits::DEFAULT_TIMEOUT;
use crate::manifest::Manifest;
use crate::text::one_line;

/// A key that may be left out, which is not the same as `null`.
type Given<T> = Option<Option<T>>;

fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Given<T>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

/// A number of milliseconds. 0 means none.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "f64", extend("minimum" = 0))]
pub struct Milliseconds(u64);

impl TryFrom<Value> for Milliseconds {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let number = value.as_f64().filter(|number| *number >= 0.0);
        number
            .map(|it| Self(it.ceil() as u64))
            .ok_or_else(|| format!("{value} is not a number of milliseconds"))
    }
}

fn milliseconds(given: Option<Milliseconds>) -> Option<u64> {
    given.map(|it| it.0).filter(|number| *number > 0)
}

/// A policy's kinds and defaults. A sidecar can override the defaults.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DescribeAnswer {
    kinds: Vec<Kind>,
    /// The policy's own version.
    version: Option<String>,
    description: Option<String>,
    /// Higher goes first. It is 0 by default, and built-in policies have 100.
    priority: Option<i32>,
    serial: Option<bool>,
    /// The processor time of one call.
    timeout: Option<Milliseconds>,
    on_failure: Option<OnFailure>,
    scope: Option<Scope>,
    /// The effects that it uses and that need the operator's grant: `exec`, `http`.
    grants: Option<Vec<String>>,
    /// The signals that a group must define for it.
    signals: Option<Vec<String>>,
}

/// Empty, if the settings are fine.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValidateAnswer {
    /// What is wrong, and the fix.
    error: Option<String>,
    /// The setting that is wrong, so that the operator is shown its line.
    key: Option<String>,
    /// `false` from a lifecycle policy that has nothing to do under these settings. It is then asked
    /// about no arrival or departure.
    lifecycle: Option<bool>,
}

words! {
    /// A handler's part in a disruption.
    Part {
        Abstain = "abstain",
        TakePart = "take-part",
        /// It can apply the changed fields in `claims` in place.
        Claim = "claim",
        /// Not now.
        Defer = "defer",
    }
}

words! {
    /// How far a handler has got.
    Step {
        Done = "done",
        /// Run the `effects` in order, if there are any, and ask again.
        Pending = "pending",
        /// It cannot finish. In a disruption the rollout halts, and in an arrival the launch has failed.
        Failed = "failed",
    }
}

words! {
    /// What a policy makes of the proposal.
    Decision {
        Keep = "keep",
        /// A key that the answer leaves out keeps the proposal's value.
        Amend = "amend",
        /// Hold the decision for now.
        Pending = "pending",
    }
}

/// Defines an answer: its word, the keys that all have, and its own. serde cannot flatten the shared
/// ones and also refuse unknown keys.
macro_rules! answers {
    ($($name:ident($word:ty) { $($(#[$doc:meta])* $key:ident: $type:ty,)* })*) => {$(
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            answer: $word,
            /// The reason, which `reeve status` and `reeve explain` show.
            message: Option<String>,
            /// What the host is to store. Without this key the stored state stays, and `null` clears it.
            #[serde(default, deserialize_with = "given")]
            state: Given<Value>,
            /// Ask again after this long, even if nothing changes.
            wake_after: Option<Milliseconds>,
            $($(#[$doc])* #[serde(default, deserialize_with = "given")] $key: Given<$type>,)*
        }

        impl $name {
            fn reply(text: &str, answer: impl FnOnce(Self) -> Checked<Answer>) -> Checked<Reply> {
                let mut read: Self = parse(text)?;
                let (message, wake_after) = (read.message.take().unwrap_or_default(), milliseconds(read.wake_after));
                let state = read.state.take().map(|state| state.unwrap_or_default().to_string());
                checked::reply(answer(read)?, &message, state.as_deref(), wake_after)
            }
        }
    )*};
}

answers! {
    AssessAnswer(Part) {
        claims: Vec<String>,
    }
    HandleAnswer(Step) {
        /// Each has one of the keys `exec`, `http`, `label`, `cordon` and `drain`, and may have a `timeout`.
        effects: Vec<Table>,
    }
    JudgeAnswer(Judgement) {}
    OrderAnswer(Decision) {
        /// The machines that are due, first to go first. One that is left out waits.
        queue: Vec<String>,
        own_machine: OwnMachine,
        /// The host that should lead next.
        successor: String,
    }
    ExpireAnswer(Decision) {
        /// All machines that are past their lifetime. Scale-in takes them first.
        overdue: Vec<String>,
        /// The machines to replace now, as far as the group's budget allows.
        rotate: Vec<String>,
    }
    ScaleAnswer(Decision) {
        /// How many machines the group should have, parked ones included.
        target: u32,
        /// The size that this policy needs. The built-in policies do not go below it.
        at_least: u32,
        /// The types of the machines that a higher target adds.
        launch: Vec<String>,
        activate: Vec<String>,
        park: Vec<String>,
        /// The machines whose nodes are to take no new work, and to be parked once they are empty.
        close: Vec<String>,
        /// The machines that a lower target removes. The host picks any beyond these.
        terminate: Vec<String>,
        parking: Parking,
        /// The pending tasks that this group makes room for.
        claimed: Vec<String>,
        unplaceable: Vec<Unplaceable>,
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Checked<T> {
    const ADVICE: &str = "write one JSON object to standard output, and all else to standard error";
    if !text.trim_start().starts_with('{') {
        return Err(invalid(match text.trim() {
            "" => format!("it gave no answer: {ADVICE}"),
            start => format!("its answer starts with {:?}: {ADVICE}", format!("{start:.40}")),
        }));
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    let read = serde_path_to_error::deserialize(&mut reader).map_err(|error| invalid(error.to_string()))?;
    reader.end().map_err(|_| invalid(format!("more follows its answer: {ADVICE}")))?;
    Ok(read)
}

pub(super) fn manifest(text: &str) -> Checked<Manifest> {
    let read: DescribeAnswer = parse(text)?;
    Ok(Manifest {
        version: read.version.unwrap_or_default(),
        description: read.description.unwrap_or_default(),
        kinds: read.kinds,
        priority: read.priority.unwrap_or_default(),
        serial: read.serial.unwrap_or_default(),
        timeout: milliseconds(read.timeout).map_or(DEFAULT_TIMEOUT, Duration::from_millis),
        on_failure: read.on_failure.unwrap_or_default(),
        scope: read.scope.unwrap_or_default(),
        needs: read.grants.unwrap_or_default(),
        signals: read.signals.unwrap_or_default(),
    })
}

/// Gives the answer's `lifecycle`. In a refusal, a key before a colon gives the operator its line.
pub(super) fn validation(text: &str) -> Checked<bool> {
    let ValidateAnswer { error, key, lifecycle } = parse(text)?;
    let [error, key] = [error, key].map(|text| text.filter(|it| !it.is_empty()));
    let refusal = match (error, key) {
        (None, _) => return Ok(lifecycle.unwrap_or(true)),
        (Some(error), Some(key)) if !error.starts_with(&format!("{key}:")) => format!("{key}: {error}"),
        (Some(error), _) => error,
    };
    Err(model::PolicyFailure::new(FailureKind::InvalidSettings, one_line(&refusal)))
}

pub(super) fn reply(question: &Question, text: &str) -> Checked<Reply> {
    match question {
        Question::Assess { .. } => AssessAnswer::reply(text, |read| stance(read).map(Answer::Assess)),
        Question::Handle { .. } | Question::Lifecycle { .. } => {
            HandleAnswer::reply(text, |read| progress(read).map(Answer::Handle))
        }
        Question::Judge { .. } => JudgeAnswer::reply(text, |read| Ok(Answer::Judge(read.answer))),
        Question::Order { proposal, .. } => {
            OrderAnswer::reply(text, |read| ordering(read, proposal).map(Answer::Order))
        }
        Question::Expire { proposal, .. } => {
            ExpireAnswer::reply(text, |read| expiry(read, proposal).map(Answer::Expire))
        }
        Question::Scale { proposal, .. } => {
            ScaleAnswer::reply(text, |read| scaling(read, proposal).map(Answer::Scale))
        }
    }
}

/// Its author counts on a key that this answer would drop.
fn misplaced(key: &str, needed: &str) -> model::PolicyFailure {
    invalid(format!("`{key}` goes only with the answer `{needed}`"))
}

fn stance(read: AssessAnswer) -> Checked<Stance> {
    let claims = read.claims.flatten().unwrap_or_default();
    Ok(match read.answer {
        Part::Claim => Stance::Claim(names(claims)?),
        _ if !claims.is_empty() => return Err(misplaced("claims", "claim")),
        Part::Abstain => Stance::Abstain,
        Part::TakePart => Stance::TakePart,
        Part::Defer => Stance::Defer,
    })
}

fn progress(read: HandleAnswer) -> Checked<Progress> {
    let effects = read.effects.flatten().unwrap_or_default();
    Ok(match read.answer {
        Step::Pending => Progress::Pending(checked::effects(effects, effect)?),
        _ if !effects.is_empty() => return Err(misplaced("effects", "pending")),
        Step::Done => Progress::Done,
        Step::Failed => Progress::Failed,
    })
}

fn effect(mut given: Table) -> Checked<reeve_model::effect::Effect> {
    given.retain(|_, value| !value.is_null());
    let timeout = given.remove("timeout").map(Milliseconds::try_from).transpose();
    let timeout = timeout.map_err(|why| invalid(format!("an effect's `timeout`: {why}")))?;
    match <[_; 1]>::try_from(Vec::from_iter(given)) {
        Ok([(kind, request)]) => checked::effect(kind, &request.to_string(), milliseconds(timeout)),
        Err(_) => Err(invalid("an effect has one key beside `timeout`, as in {\"drain\": {}}".into())),
    }
}

/// Lays an answer's keys over a proposal.
struct Amendment(Decision);

impl Amendment {
    /// Without `amend`, a key may only be empty, or repeat the proposal.
    fn set<T: Default + PartialEq>(&self, key: &str, field: &mut T, given: Option<T>) -> Checked<()> {
        match given {
            Some(value) if self.0 == Decision::Amend => *field = value,
            Some(value) if value != *field && value != T::default() => return Err(misplaced(key, "amend")),
            _ => {}
        }
        Ok(())
    }

    fn names<T: From<String> + PartialEq>(
        &self,
        key: &str,
        field: &mut Vec<T>,
        given: Given<Vec<String>>,
    ) -> Checked<()> {
        self.set(key, field, given.map(|list| names(list.unwrap_or_default())).transpose()?)
    }

    /// Each machine once.
    fn machines(&self, key: &str, field: &mut Vec<MachineId>, given: Given<Vec<String>>) -> Checked<()> {
        self.names(key, field, given)?;
        let mut seen = HashSet::new();
        field.retain(|id| seen.insert(id.clone()));
        Ok(())
    }

    fn verdict<P>(self, proposal: P) -> Checked<Verdict<P>> {
        Ok(match self.0 {
            Decision::Keep => Verdict::Keep,
            Decision::Amend => Verdict::Amend(proposal),
            Decision::Pending => Verdict::Pending,
        })
    }
}

fn ordering(read: OrderAnswer, proposal: &Ordering) -> Checked<Verdict<Ordering>> {
    let (amendment, mut new) = (Amendment(read.answer), proposal.clone());
    let successor = read.successor.map(|host| host.filter(|it| !it.is_empty()).map(name).transpose());
    amendment.machines("queue", &mut new.queue, read.queue)?;
    amendment.set("own_machine", &mut new.own_machine, read.own_machine.flatten())?;
    amendment.set("successor", &mut new.successor, successor.transpose()?)?;
    amendment.verdict(new)
}

fn expiry(read: ExpireAnswer, proposal: &Expiry) -> Checked<Verdict<Expiry>> {
    let (amendment, mut new) = (Amendment(read.answer), proposal.clone());
    amendment.machines("overdue", &mut new.overdue, read.overdue)?;
    amendment.machines("rotate", &mut new.rotate, read.rotate)?;
    amendment.verdict(new)
}

fn scaling(read: ScaleAnswer, proposal: &Scaling) -> Checked<Verdict<Scaling>> {
    let (amendment, mut new) = (Amendment(read.answer), proposal.clone());
    let parking = |parking| match parking {
        Parking::Drain => Ok(model::Parking::Drain),
        Parking::Label { key, active, parked } => {
            Ok(model::Parking::Label { key: name(key)?, active: name(active)?, parked: name(parked)? })
        }
    };
    let task =
        |it: Unplaceable| Ok(model::Unplaceable { task: name(it.task)?, reason: one_line(&it.reason) });
    let tasks = read.unplaceable.map(|tasks| tasks.into_iter().flatten().map(task).collect::<Checked<_>>());
    amendment.set("target", &mut new.target, read.target.flatten())?;
    amendment.set("at_least", &mut new.at_least, read.at_least.flatten())?;
    amendment.names("launch", &mut new.launch, read.launch)?;
    amendment.machines("activate", &mut new.activate, read.activate)?;
    amendment.machines("park", &mut new.park, read.park)?;
    amendment.machines("close", &mut new.close, read.close)?;
    amendment.machines("terminate", &mut new.terminate, read.terminate)?;
    amendment.set(
        "parking",
        &mut new.parking,
        read.parking.map(|it| it.map(parking).transpose()).transpose()?,
    )?;
    amendment.names("claimed", &mut new.claimed, read.claimed)?;
    amendment.set("unplaceable", &mut new.unplaceable, tasks.transpose()?)?;
    amendment.verdict(new)
}
