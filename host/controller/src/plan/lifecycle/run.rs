//! Taking one machine through the chain of its arrival or its departure.

use reeve_model::effect::EffectResult;
use reeve_model::event::EventKind;
use reeve_model::policy::{Answer, Kind, LifecycleEvent, Progress, Question};
use reeve_model::status::{DecisionSummary, HandlerState};
use reeve_model::time::format_duration;

use crate::plan::pass::Pass;
use crate::plan::{cancel, chain, policies};
use crate::state::{ConfiguredPolicy, Editor, HookRun, Link, Machine, Slot};

/// How many of a group's arrivals, and how many of its departures, are under way at once.
pub const MAX_RUNS: usize = 64;

struct Hooks;

impl chain::Owner for Hooks {
    fn question(&self, group: &Editor, slot: Slot, results: Vec<EffectResult>) -> Question {
        Question::Lifecycle { lifecycle: policies::lifecycle_snapshot(group, slot), results }
    }

    fn excuse(&self, group: &Editor, slot: Slot) -> Option<&'static str> {
        (!group[slot].is_live()).then_some("the machine leaves in any case")
    }

    /// The next pass finds the machine unhealthy, or warns if it serves already.
    fn fail(&self, pass: &mut Pass, _: Slot, _: &Link, _: &str) {
        pass.wake_now();
    }
}

pub fn has_time(pass: &mut Pass) -> bool {
    pass.group.has_room() && pass.poll_handler_time()
}

pub fn begin(pass: &mut Pass, slot: Slot, event: LifecycleEvent, chain: Vec<Link>) {
    let name = pass.random_name();
    let machine = &pass.group[slot];
    let run = HookRun {
        id: format!("{}-{name}", machine.id()),
        event,
        started_at: pass.now.wall,
        chain: chain.into(),
    };
    let (ip, port) = machine.address();
    pass.group.edit(slot, |machine| machine.begin_hooks(run, ip, port));
}

/// Gives the policies their turns, and says whether the chain has ended.
pub fn advance(pass: &mut Pass, slot: Slot) -> bool {
    let Some(run) = pass.group[slot].hook_run().cloned() else { return false };
    let (now, timeout) = (pass.now.moment, pass.group.record.spec().traffic.departure_timeout());
    let began = *pass.group.memory_mut().hooks_began.entry(slot).or_insert(now);
    let is_overdue = run.event == LifecycleEvent::Departure && pass.poll_timer(began + timeout);
    let mut policies = pass.group.memory.policies.of_kind(Kind::Lifecycle);
    if let Some(hooks) = &pass.group.memory.policies.hooks {
        policies.retain(|it| hooks.iter().any(|link| *link.policy() == it.info().name));
    }
    let find = |link: &Link| policies.iter().find(|it| it.info().name == *link.policy());
    for (index, link) in run.chain.iter().enumerate().filter(|(_, link)| !link.is_finished()) {
        let why = match find(link) {
            Some(shadow) if shadow.is_shadow() => {
                let answer = ask_shadow(pass, slot, shadow, run.event);
                chain::settle(pass, slot, index, HandlerState::Skipped, &answer);
                continue;
            }
            None if !pass.lacks_policy(link.policy()) => "the group no longer has it as a hook".into(),
            _ if is_overdue => format!("it was not done within {}", format_duration(timeout)),
            _ => continue,
        };
        let message = format!("{}: {} is passed over: {why}", run.event, link.policy());
        pass.event(EventKind::Handler, Some(slot), message);
        chain::settle(pass, slot, index, HandlerState::Skipped, &why);
    }
    let has_ended = chain::run(pass, &Hooks, slot);

    let chain = pass.group[slot].hook_run().into_iter().flat_map(|run| run.chain.iter());
    let answers =
        chain.filter_map(|link| Some(find(link)?.answered(link.progress().as_str(), link.message())));
    let summary = DecisionSummary {
        kind: Kind::Lifecycle,
        at: pass.now.wall,
        machine: Some(pass.group[slot].id().clone()),
        answers: answers.collect(),
        verdict: format!("its {} {}", run.event, if has_ended { "is over" } else { "is not done" }),
    };
    pass.group.memory_mut().decisions.insert(Kind::Lifecycle, summary);
    if has_ended {
        cancel::stop_chain(pass, slot);
        pass.group.edit(slot, Machine::finish_hooks);
        pass.wake_now();
    }
    has_ended
}

/// Records the first answer of a policy in shadow, and returns it in words. Its effects are not run.
fn ask_shadow(pass: &mut Pass, slot: Slot, shadow: &ConfiguredPolicy, event: LifecycleEvent) -> String {
    let question = chain::Owner::question(&Hooks, &pass.group, slot, Vec::new());
    let (words, message) = match policies::call(pass, shadow, Some(slot), None, question) {
        Ok(reply) => match reply.answer {
            Answer::Handle(Progress::Done) => ("done".into(), reply.message),
            Answer::Handle(Progress::Pending(effects)) => {
                let kinds = effects.iter().map(|effect| effect.request.kind());
                (["pending"].into_iter().chain(kinds).collect::<Vec<_>>().join(" "), reply.message)
            }
            _ => ("failed".into(), reply.message),
        },
        Err(failure) => ("failed".to_owned(), failure.to_string()),
    };
    pass.group.edit(slot, |machine| machine.record_shadow(&shadow.info().name));
    let text = format!("{event}: policy {} would have answered: {words}", shadow.info().name);
    pass.event(EventKind::Shadow, Some(slot), text).answers = vec![shadow.answered(&words, message)];
    format!("in shadow, it answered: {words}")
}
