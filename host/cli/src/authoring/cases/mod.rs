//! Test cases for a policy: reading a file of them, and playing each against the component.

mod expectation;
mod results;
mod scene;
mod shorthand;

use expectation::Expectation;
use reeve_model::Table;
use reeve_model::effect::Effect;
use reeve_model::input::{self, InputError};
use reeve_model::placeholders::Values;
use reeve_model::policy::{
    Answer, Call, Called, FailureKind, Policy, PolicyFailure, PolicyInfo, Progress, Question, Reply,
};
use reeve_model::ports::backend::BackendError;
use reeve_model::template::overlay;
use reeve_model::time::{DurationText, Timestamp};
use scene::{Clock, Scene};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::outcome;
use crate::output::Tone;

/// When a case begins unless it says: noon UTC on Monday, 7 January 2030.
const DEFAULT_NOW: Timestamp = Timestamp(1_894_017_600_000);

pub struct CaseFile {
    name: String,
    bytes: Vec<u8>,
    content: Content,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Content {
    defaults: Table,
    case: Vec<Table>,
}

/// The keys of a case that are not about its scene.
#[derive(Deserialize)]
struct Heading {
    name: String,
    now: Option<Timestamp>,
    #[serde(default)]
    turn: Vec<Table>,
}

/// The keys of a turn that are not about its scene.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TurnKeys {
    after: Option<DurationText>,
    results: Vec<Table>,
    expect: Table,
}

pub struct CaseResult {
    pub name: String,
    pub failure: Option<Failure>,
}

/// The first turn that did not go as expected.
pub struct Failure {
    /// Counted from 1, if the case has turns.
    pub turn: Option<usize>,
    pub diff: Vec<(Tone, String)>,
    pub called: Called,
}

impl CaseFile {
    pub fn read(name: &str, bytes: Vec<u8>) -> Result<Self, InputError> {
        let content: Content = input::parse(name, &bytes)?;
        if content.case.is_empty() {
            return Err(input::locate(name, &bytes, "", "the file has no cases: begin each with [[case]]"));
        }
        Ok(Self { name: name.to_owned(), bytes, content })
    }

    pub fn run(&self, policy: &dyn Policy) -> impl Iterator<Item = Result<CaseResult, InputError>> {
        self.content.case.iter().enumerate().map(move |(index, case)| {
            let mut merged = self.content.defaults.clone();
            overlay(&mut merged, case);
            run_case(policy, merged).map_err(|error| {
                let first = error.key.split(['.', '[']).next().unwrap_or_default();
                let inherited = !case.contains_key(first) && self.content.defaults.contains_key(first);
                let error =
                    error.under(&if inherited { "defaults".into() } else { format!("case[{index}]") });
                input::locate(&self.name, &self.bytes, &error.key, error.message)
            })
        })
    }
}

fn run_case(policy: &dyn Policy, mut case: Table) -> Result<CaseResult, KeyError> {
    let Heading { name, now, turn: turns } = take(&mut case, &["name", "now", "turn"])?;
    let start = now.unwrap_or(DEFAULT_NOW);
    let mut runner =
        CaseRunner { policy, scene: Table::new(), clock: Clock { start, now: start }, last: None };
    if turns.is_empty() {
        return Ok(CaseResult { name, failure: runner.run_turn(case)? });
    }
    runner.change_scene(case)?;
    for (index, turn) in turns.into_iter().enumerate() {
        let failure = runner.run_turn(turn).map_err(|error| error.under(&format!("turn[{index}]")))?;
        if let Some(failure) = failure {
            return Ok(CaseResult { name, failure: Some(Failure { turn: Some(index + 1), ..failure }) });
        }
    }
    Ok(CaseResult { name, failure: None })
}

/// Stands in for the host: it keeps the policy's state and lets time pass between turns.
struct CaseRunner<'a> {
    policy: &'a dyn Policy,
    scene: Table,
    clock: Clock,
    last: Option<Reply>,
}

impl CaseRunner<'_> {
    fn change_scene(&mut self, mut changes: Table) -> Result<Scene, KeyError> {
        shorthand::expand(&mut changes, self.clock.now)?;
        // A state is replaced whole, where other tables merge.
        if changes.contains_key("state") {
            self.scene.remove("state");
        }
        overlay(&mut self.scene, &changes);
        read(&self.scene)
    }

    fn run_turn(&mut self, mut given: Table) -> Result<Option<Failure>, KeyError> {
        let TurnKeys { after, results, expect } = take(&mut given, &["after", "results", "expect"])?;
        let last = self.last.take();
        let wake_after = last.as_ref().and_then(|reply| reply.wake_after);
        self.clock.now = self.clock.now + after.map(|after| after.0).or(wake_after).unwrap_or_default();
        let effects: &[Effect] = match last.as_ref().map(|reply| &reply.answer) {
            Some(Answer::Handle(Progress::Pending(effects))) => effects,
            _ => &[],
        };
        let scene = self.change_scene(given)?;
        let expectation = Expectation::read(expect)?;
        let call = scene.into_call(self.policy.info(), self.clock, results::script(effects, &results)?)?;

        let mut called = validate_and_call(self.policy, &call);
        called.result = called.result.and_then(|reply| check_effects(self.policy.info(), &call, reply));
        self.last = called.result.clone().ok();
        if let Some(state) = self.last.as_ref().and_then(|reply| reply.state.clone()) {
            self.scene.insert("state".into(), state);
        }
        let diff = expectation.differences(outcome::flatten(&call, &called), &called.log);
        Ok(diff.map(|diff| Failure { turn: None, diff, called }))
    }
}

/// A host never calls a policy with settings that it has refused.
pub fn validate_and_call(policy: &dyn Policy, call: &Call) -> Called {
    match policy.validate(&call.settings) {
        Ok(()) => policy.call(call),
        Err(failure) => Called { result: Err(failure), log: String::new() },
    }
}

/// Refuses an answer for the placeholders and credentials in its effects, as a host does. For a
/// policy that has no sidecar yet, the case's settings stand for those of one.
fn check_effects(policy: &PolicyInfo, call: &Call, reply: Reply) -> Result<Reply, PolicyFailure> {
    let Answer::Handle(Progress::Pending(effects)) = &reply.answer else { return Ok(reply) };
    let mut grants = policy.allow.clone();
    if !policy.files.iter().any(|file| file.ends_with(".toml")) {
        grants.add_secrets_in(&call.settings);
    }
    let mut values = Values::default();
    if let Question::Handle { disruption, .. } = &call.question {
        disruption.machine.ip.iter().for_each(|ip| values.set("ip", ip));
        disruption.machine.port.iter().for_each(|port| values.set("port", port));
    }
    let checked = effects.iter().try_for_each(|effect| grants.check_content(&effect.request, &values));
    checked.map_err(|why| PolicyFailure::new(FailureKind::InvalidAnswer, why))?;
    Ok(reply)
}

/// Something wrong with a case, at a dotted path from the table that was being read.
#[derive(Debug)]
struct KeyError {
    key: String,
    message: String,
}

impl KeyError {
    fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into() }
    }

    fn under(self, parent: &str) -> Self {
        let dot = if self.key.is_empty() || self.key.starts_with('[') { "" } else { "." };
        Self { key: format!("{parent}{dot}{}", self.key), ..self }
    }
}

fn read<T: DeserializeOwned>(table: &Table) -> Result<T, KeyError> {
    input::from_table(table).map_err(|error| match error {
        BackendError::Invalid { key, message } => KeyError::new(key.unwrap_or_default(), message),
        other => KeyError::new("", other.to_string()),
    })
}

/// Removes `keys` from `table`, and reads them.
fn take<T: DeserializeOwned>(table: &mut Table, keys: &[&str]) -> Result<T, KeyError> {
    read(&keys.iter().filter_map(|key| table.remove_entry(*key)).collect())
}
