//! Test cases for a policy: reading a file of them, and playing each against the module.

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
    /// What the policy was asked, turn by turn.
    pub calls: Vec<Call>,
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
        let file = Self { name: name.to_owned(), bytes, content };
        // Now, so that nobody waits for a build to hear of a mistyped key.
        file.each_case(check_case).collect::<Result<(), _>>()?;
        Ok(file)
    }

    pub fn run(&self, policy: &dyn Policy) -> impl Iterator<Item = Result<CaseResult, InputError>> {
        self.each_case(|case| run_case(policy, case))
    }

    /// Lays each case over the defaults, and gives an error its place in the file.
    fn each_case<T>(
        &self,
        act: impl Fn(Table) -> Result<T, KeyError>,
    ) -> impl Iterator<Item = Result<T, InputError>> {
        self.content.case.iter().enumerate().map(move |(index, case)| {
            let mut merged = self.content.defaults.clone();
            overlay(&mut merged, case);
            act(merged).map_err(|error| {
                let first = error.key.split(['.', '[']).next().unwrap_or_default();
                let inherited = !case.contains_key(first) && self.content.defaults.contains_key(first);
                let error =
                    error.under(&if inherited { "defaults".into() } else { format!("case[{index}]") });
                input::locate(&self.name, &self.bytes, &error.key, error.message)
            })
        })
    }
}

/// Finds the mistakes that can be told without the policy.
fn check_case(mut case: Table) -> Result<(), KeyError> {
    let Heading { now, turn: turns, .. } = take(&mut case, &["name", "now", "turn"])?;
    let (now, mut scene) = (now.unwrap_or(DEFAULT_NOW), Table::new());
    let check_turn = |scene: &mut Table, mut given: Table| {
        let TurnKeys { results, expect, .. } = take(&mut given, &["after", "results", "expect"])?;
        change_scene(scene, given, now)?.check(Clock { start: now, now })?;
        Expectation::read(expect)?;
        results::check(&results)
    };
    if turns.is_empty() {
        return check_turn(&mut scene, case);
    }
    change_scene(&mut scene, case, now)?.check(Clock { start: now, now })?;
    let mut turns = turns.into_iter().enumerate();
    turns.try_for_each(|(index, turn)| {
        check_turn(&mut scene, turn).map_err(|it| it.under(&format!("turn[{index}]")))
    })
}

fn run_case(policy: &dyn Policy, mut case: Table) -> Result<CaseResult, KeyError> {
    let Heading { name, now, turn: turns } = take(&mut case, &["name", "now", "turn"])?;
    let start = now.unwrap_or(DEFAULT_NOW);
    let clock = Clock { start, now: start };
    let mut runner = CaseRunner { policy, scene: Table::new(), clock, last: None, calls: Vec::new() };
    if turns.is_empty() {
        return Ok(CaseResult { name, failure: runner.run_turn(case)?, calls: runner.calls });
    }
    change_scene(&mut runner.scene, case, start)?;
    for (index, turn) in turns.into_iter().enumerate() {
        let failure = runner.run_turn(turn).map_err(|error| error.under(&format!("turn[{index}]")))?;
        if let Some(failure) = failure {
            let failure = Some(Failure { turn: Some(index + 1), ..failure });
            return Ok(CaseResult { name, calls: runner.calls, failure });
        }
    }
    Ok(CaseResult { name, calls: runner.calls, failure: None })
}

fn change_scene(scene: &mut Table, mut changes: Table, now: Timestamp) -> Result<Scene, KeyError> {
    shorthand::expand(&mut changes, now)?;
    // A state is replaced whole, where other tables merge.
    if changes.contains_key("state") {
        scene.remove("state");
    }
    overlay(scene, &changes);
    read(scene)
}

/// Stands in for the host: it keeps the policy's state and lets time pass between turns.
struct CaseRunner<'a> {
    policy: &'a dyn Policy,
    scene: Table,
    clock: Clock,
    last: Option<Reply>,
    calls: Vec<Call>,
}

impl CaseRunner<'_> {
    fn run_turn(&mut self, mut given: Table) -> Result<Option<Failure>, KeyError> {
        let TurnKeys { after, results, expect } = take(&mut given, &["after", "results", "expect"])?;
        let last = self.last.take();
        let wake_after = last.as_ref().and_then(|reply| reply.wake_after);
        self.clock.now = self.clock.now + after.map(|after| after.0).or(wake_after).unwrap_or_default();
        let effects: &[Effect] = match last.as_ref().map(|reply| &reply.answer) {
            Some(Answer::Handle(Progress::Pending(effects))) => effects,
            _ => &[],
        };
        let scene = change_scene(&mut self.scene, given, self.clock.now)?;
        let expectation = Expectation::read(expect)?;
        let call = scene.into_call(self.policy.info(), self.clock, results::script(effects, &results)?)?;

        let mut called = validate_and_call(self.policy, &call);
        called.result = called.result.and_then(|reply| {
            let checked = check_answer(self.policy.info(), &call, &reply.answer);
            checked.map(|()| reply).map_err(|why| PolicyFailure::new(FailureKind::InvalidAnswer, why))
        });
        self.last = called.result.clone().ok();
        if let Some(state) = self.last.as_ref().and_then(|reply| reply.state.clone()) {
            self.scene.insert("state".into(), state);
        }
        let diff = expectation.differences(outcome::flatten(&call, &called), &called.log);
        self.calls.push(call);
        Ok(diff.map(|diff| Failure { turn: None, diff, called }))
    }
}

/// A host never calls a policy with settings that it has refused, or without the signals that it needs.
pub fn validate_and_call(policy: &dyn Policy, call: &Call) -> Called {
    let missing = policy.info().signals.iter().find(|name| call.signals.iter().all(|it| it.name != **name));
    let has_signals = missing.map_or(Ok(()), |name| Err(PolicyFailure::missing_signal(name)));
    match policy.validate(&call.settings).and(has_signals) {
        Ok(()) => policy.call(call),
        Err(failure) => Called { result: Err(failure), log: String::new() },
    }
}

/// Refuses an answer as a host does: for a machine that the group lacks, and for the labels,
/// placeholders and credentials in its effects. For a policy that has no sidecar yet, the case's
/// settings stand for those of one.
fn check_answer(policy: &PolicyInfo, call: &Call, answer: &Answer) -> Result<(), String> {
    if let Question::Order { fleet, .. } | Question::Expire { fleet, .. } | Question::Scale { fleet, .. } =
        &call.question
    {
        // A case that lists no machines has those that its proposal names.
        let implied = if fleet.machines.is_empty() { call.question.proposed_machines() } else { Vec::new() };
        let has = |id: &_| implied.contains(&id) || fleet.machines.iter().any(|it| it.id == *id);
        return answer.check_machines(&call.group.name, has);
    }
    let Answer::Handle(Progress::Pending(effects)) = answer else { return Ok(()) };
    let mut grants = policy.allow.clone();
    if !policy.files.iter().any(|file| file.ends_with(".toml")) {
        grants.add_secrets_in(&call.settings);
    }
    let mut values = Values::default();
    if let Some(machine) = call.question.subject() {
        machine.ip.iter().for_each(|ip| values.set("ip", ip));
        machine.port.iter().for_each(|port| values.set("port", port));
    }
    effects.iter().try_for_each(|effect| {
        effect.request.check_kind(call.question.kind())?;
        effect.request.check_labels(|_| false)?;
        grants.check_content(&effect.request, &values)
    })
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

impl From<BackendError> for KeyError {
    fn from(error: BackendError) -> Self {
        match error {
            BackendError::Invalid { key, message } => Self::new(key.unwrap_or_default(), message),
            other => Self::new("", other.to_string()),
        }
    }
}

fn read<T: DeserializeOwned>(table: &Table) -> Result<T, KeyError> {
    Ok(input::from_table(table)?)
}

/// Removes `keys` from `table`, and reads them.
fn take<T: DeserializeOwned>(table: &mut Table, keys: &[&str]) -> Result<T, KeyError> {
    read(&keys.iter().filter_map(|key| table.remove_entry(*key)).collect())
}
