//! One round of a chain: each handler whose turn it is gets a call, and its answer is stored.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::ids::PolicyName;
use reeve_model::policy::{Answer, Progress, Reply};
use reeve_model::status::HandlerState;
use reeve_model::time::Timer;

use super::effects::run_effects;
use super::owner::{Owner, link};
use crate::plan::io::{Action, Lane};
use crate::plan::notes::MachineWait;
use crate::plan::pass::Pass;
use crate::plan::policies::{self, SHORTEST_WAIT, Turn, next_state, requested_wait};
use crate::state::{ConfiguredPolicy, EffectProgress, Slot};

/// When a pending handler is called again, if it does not say.
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
/// A shorter wait is not stored: a handler that polls would cost a write each time, and all that
/// is at stake is one early call after a change of leader.
const SHORTEST_STORED_WAIT: Duration = Duration::from_secs(3);

/// Gives the handlers their turns, and says whether all are done.
pub fn run(pass: &mut Pass, owner: &dyn Owner, slot: Slot) -> bool {
    let links = pass.group[slot].chain().into_iter().flat_map(|(_, chain)| chain.iter().enumerate());
    let unfinished: Vec<_> =
        links.filter(|(_, it)| !it.is_finished()).map(|(index, it)| (index, it.serial())).collect();
    policies::round(unfinished, |index| give_turn(pass, owner, slot, index))
}

fn give_turn(pass: &mut Pass, owner: &dyn Owner, slot: Slot, index: usize) -> Turn {
    let link = link(&pass.group, slot, index).clone();
    let (name, message) = (link.policy().clone(), link.full_message());
    if link.progress() == HandlerState::Failed {
        if let Some(why) = owner.excuse(&pass.group, slot) {
            return excuse(pass, slot, index, why, &message);
        }
        if pass.group[slot].needs_repair() {
            // Time alone can show that the failure is the machine's.
            pass.wake_in(DEFAULT_RETRY);
        }
        pass.block_on(slot, MachineWait::HandlerFailed(name, message));
        return Turn::Stuck;
    }
    let Some(handler) = pass.group.memory.policies.handler(pass.group[slot].chain_kind(), &name) else {
        pass.block_on(slot, MachineWait::HandlerVanished(name, pass.group.record.spec().name.clone()));
        return Turn::Stuck;
    };
    if link.progress() == HandlerState::Pending && !poll_pending(pass, owner, slot, index, &handler) {
        pass.wait_on(slot, MachineWait::HandlerPending(name, message));
        return Turn::Pending;
    }
    if !owner.admit(pass, slot, &link) {
        return Turn::Stuck;
    }

    let results =
        pass.group[slot].observed.effects.get(&name).map(|it| it.results.clone()).unwrap_or_default();
    let question = owner.question(&pass.group, slot, results);
    match policies::call(pass, &handler, Some(slot), link.state().clone(), question) {
        Ok(reply) => take_reply(pass, owner, slot, index, &handler, reply),
        Err(failure) if handler.blocks() => {
            pass.block_on(slot, MachineWait::Policy(failure));
            Turn::Stuck
        }
        Err(failure) => {
            settle(pass, slot, index, HandlerState::Skipped, &failure.to_string());
            Turn::Done
        }
    }
}

/// Moves a pending handler's effects on. Says whether all have ended, and the wait that it asked for too.
fn poll_pending(
    pass: &mut Pass,
    owner: &dyn Owner,
    slot: Slot,
    index: usize,
    handler: &ConfiguredPolicy,
) -> bool {
    let (timer, now) = (link(&pass.group, slot, index).timer(), pass.now);
    // A leader that did not make the last call takes the wait from the store.
    let not_before = now.moment + timer.map(|timer| timer.remaining(now.wall)).unwrap_or_default();
    let progress = pass.group.observed_mut(slot).effects.entry(handler.info().name.clone());
    let not_before = progress.or_insert(EffectProgress { not_before, ..Default::default() }).not_before;
    run_effects(pass, owner, slot, index, handler) && pass.poll_timer(not_before)
}

fn take_reply(
    pass: &mut Pass,
    owner: &dyn Owner,
    slot: Slot,
    index: usize,
    handler: &ConfiguredPolicy,
    reply: Reply,
) -> Turn {
    let (before, name) = (link(&pass.group, slot, index).clone(), &handler.info().name);
    let (progress, effects) = match &reply.answer {
        Answer::Handle(Progress::Done) => (HandlerState::Done, Vec::new()),
        Answer::Handle(Progress::Pending(effects)) => (HandlerState::Pending, effects.clone()),
        _ => (HandlerState::Failed, Vec::new()),
    };
    if progress != before.progress() {
        let colon = if reply.message.is_empty() { "" } else { ": " };
        let run = pass.group[slot].hook_run().filter(|_| pass.group[slot].disruption().is_none());
        let stage = run.map(|run| format!("{}: ", run.event)).unwrap_or_default();
        let message = format!("{stage}{name} {progress}{colon}{}", reply.message);
        let event = pass.event(EventKind::Handler, Some(slot), message);
        event.answers = vec![handler.answered(progress.as_str(), "")];
    }
    if progress != HandlerState::Pending {
        settle(pass, slot, index, progress, &reply.message);
        if progress == HandlerState::Done {
            return Turn::Done;
        }
        if let Some(why) = owner.excuse(&pass.group, slot) {
            return excuse(pass, slot, index, why, &reply.message);
        }
        owner.fail(pass, slot, &before, &reply.message);
        return Turn::Stuck;
    }

    let acts = !effects.is_empty();
    let wait = if acts && reply.wake_after.is_none() {
        Duration::ZERO
    } else {
        requested_wait(&reply, DEFAULT_RETRY)
    };
    let timer = (wait >= SHORTEST_STORED_WAIT).then_some(Timer { set_at: pass.now.wall, wait });
    let (state, not_before) = (next_state(&reply, before.state().clone()), pass.now.moment + wait);
    pass.group
        .observed_mut(slot)
        .effects
        .insert(name.clone(), EffectProgress { not_before, ..Default::default() });
    pass.group.edit(slot, |it| {
        it.edit_chain(|chain| chain.record_pending(index, reply.message, state, effects, timer))
    });
    pass.wait_on(
        slot,
        MachineWait::HandlerPending(name.clone(), link(&pass.group, slot, index).full_message()),
    );
    if acts {
        owner.record_effects(&mut pass.group, slot, &before);
    }
    if poll_pending(pass, owner, slot, index, handler) {
        // Its effects were ones that end at once.
        pass.wake_in(SHORTEST_WAIT);
    }
    Turn::Pending
}

fn excuse(pass: &mut Pass, slot: Slot, index: usize, why: &str, message: &str) -> Turn {
    let name = link(&pass.group, slot, index).policy();
    let event = format!("{name} failed, and is passed over because {why}: {message}");
    pass.event(EventKind::Handler, Some(slot), event);
    settle(pass, slot, index, HandlerState::Skipped, &format!("failed: {message}"));
    Turn::Done
}

/// Lets a change to the group's file reach a handler that a machine waits on. What the handler has
/// under way may be the very mistake that the file corrects, so that ends.
pub fn reconfigure(pass: &mut Pass, slot: Slot, name: &PolicyName) {
    let index = pass.group[slot].chain().and_then(|(_, chain)| chain.position(name));
    let Some(index) = index.filter(|&index| !link(&pass.group, slot, index).is_finished()) else { return };
    if pass.group.memory.policies.handler(pass.group[slot].chain_kind(), name).is_none() {
        // One that has merely gone missing has not agreed. Arrivals and departures drop their own.
        if pass.cluster.policies.get(name).is_some() && pass.group[slot].disruption().is_some() {
            settle(pass, slot, index, HandlerState::Skipped, "the group's file no longer has it");
        }
    } else if link(&pass.group, slot, index).progress() == HandlerState::Pending {
        stop_effects(pass, slot, name.clone());
        pass.group.edit(slot, |machine| machine.edit_chain(|chain| chain.restart(index)));
    }
}

fn stop_effects(pass: &mut Pass, slot: Slot, name: PolicyName) {
    if pass.group.observed_mut(slot).effects.remove(&name).is_some() {
        pass.out.actions.push(Action::Stop(slot, Lane::Effect(name)));
    }
}

/// Ends a handler's turn, and any effect of it that is running.
pub fn settle(pass: &mut Pass, slot: Slot, index: usize, progress: HandlerState, message: &str) {
    stop_effects(pass, slot, link(&pass.group, slot, index).policy().clone());
    pass.group.edit(slot, |machine| machine.edit_chain(|chain| chain.settle(index, progress, message)));
}
