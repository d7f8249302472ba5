//! One round of a machine's chain of update handlers.

use std::time::Duration;

use reeve_model::event::EventKind;
use reeve_model::policy::{Answer, Checkpoint, Progress, Question, Reply};
use reeve_model::spec::UpdateMode;
use reeve_model::status::{Failure, HandlerState};
use reeve_model::time::Timer;

use super::Pass;
use super::consult::{next_state, wait_asked};
use super::order::{Place, Turn, round};
use crate::state::{Applied, Link, Slot};

/// When a pending handler is called again, if it does not say.
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
/// A shorter wait is not stored: a handler that polls would cost a write each time, and all that
/// is at stake is one early call after a change of leader.
const SHORTEST_STORED_WAIT: Duration = Duration::from_secs(3);

impl Pass<'_> {
    /// Gives the handlers their turns, and says whether all are done.
    pub(super) fn run_chain(&mut self, slot: Slot) -> bool {
        let unfinished =
            self.disruption(slot).chain.iter().enumerate().filter(|(_, link)| !link.is_finished());
        let places: Vec<_> = unfinished.map(|(index, link)| Place { index, serial: link.serial }).collect();
        round(places, |index| self.give_turn(slot, index))
    }

    pub(super) fn link(&self, slot: Slot, index: usize) -> &Link {
        &self.disruption(slot).chain[index]
    }

    fn give_turn(&mut self, slot: Slot, index: usize) -> Turn {
        let link = self.link(slot, index).clone();
        let name = &link.policy;
        if link.progress == HandlerState::Failed {
            self.blocked_on(slot, format_args!("{name} failed: {}", link.message));
            return Turn::Stuck;
        }
        let Some(handler) = self.handler(name) else {
            let group = self.group.head.spec.name.clone();
            self.blocked_on(
                slot,
                format_args!(
                    "handler {name} has vanished: put it back, or run `reeve rollout skip {group} {name}`"
                ),
            );
            return Turn::Stuck;
        };
        if link.progress == HandlerState::Pending && !self.is_turn_due(slot, index, &handler) {
            self.wait_on_handler(slot, &link);
            return Turn::Pending;
        }
        let begins_in_place = link.claimant && link.progress == HandlerState::Waiting;
        if (begins_in_place && !self.passes(slot, Checkpoint::InPlace))
            || (link.claimant && !self.may_take_out(slot))
        {
            return Turn::Stuck;
        }

        let disruption = self.disruption_snapshot(slot, &self.disruption(slot).clone());
        let results =
            self.machine(slot).seen.turns.get(name).map(|turn| turn.results.clone()).unwrap_or_default();
        match self.ask(&handler, Some(slot), link.state, Question::Handle { disruption, results }) {
            Ok(reply) => self.take_reply(slot, index, &handler, reply),
            Err(failure) if handler.blocks() => {
                self.blocked_on(slot, failure);
                Turn::Stuck
            }
            Err(failure) => {
                self.settle(slot, index, HandlerState::Skipped, &failure);
                Turn::Done
            }
        }
    }

    /// Whether a pending handler's effects have all ended, and the wait that it asked for too.
    fn is_turn_due(&mut self, slot: Slot, index: usize, handler: &Applied) -> bool {
        let (link, now) = (self.link(slot, index), self.now);
        let stored_wait = link.timer.map(|timer| timer.remaining(now.wall)).unwrap_or_default();
        let name = link.policy.clone();
        // A leader that did not make the last call takes the wait from the store.
        let resumed = || crate::state::Turn { not_before: now.moment + stored_wait, ..Default::default() };
        let not_before = self.seen(slot).turns.entry(name).or_insert_with(resumed).not_before;
        self.run_effects(slot, index, handler) && self.has_come(not_before)
    }

    fn wait_on_handler(&mut self, slot: Slot, link: &Link) {
        let colon = if link.message.is_empty() { "" } else { ": " };
        self.wait_on(slot, format_args!("{} is pending{colon}{}", link.policy, link.message));
    }

    fn take_reply(&mut self, slot: Slot, index: usize, handler: &Applied, reply: Reply) -> Turn {
        let before = self.link(slot, index).clone();
        let progress =
            if let Answer::Handle(progress) = &reply.answer { progress } else { &Progress::Failed };
        let state = match progress {
            Progress::Done => HandlerState::Done,
            Progress::Pending(_) => HandlerState::Pending,
            Progress::Failed => HandlerState::Failed,
        };
        if state != before.progress {
            let colon = if reply.message.is_empty() { "" } else { ": " };
            let message = format!("{} {state}{colon}{}", before.policy, reply.message);
            self.event(EventKind::Handler, Some(slot), message).answers =
                vec![handler.answered(state.as_str(), "")];
        }
        let Progress::Pending(effects) = progress else {
            self.settle(slot, index, state, &reply.message);
            if state == HandlerState::Done {
                return Turn::Done;
            }
            self.handler_failed(slot, &before, &reply.message);
            return Turn::Stuck;
        };

        let acts = !effects.is_empty();
        let wait = if acts && reply.wake_after.is_none() {
            Duration::ZERO
        } else {
            wait_asked(&reply, DEFAULT_RETRY)
        };
        let link = Link {
            progress: state,
            message: reply.message.clone(),
            state: next_state(&reply, before.state.clone()),
            effects: effects.clone(),
            round: before.round + u32::from(acts),
            timer: (wait >= SHORTEST_STORED_WAIT).then_some(Timer { set_at: self.now.wall, wait }),
            ..before
        };
        let turn = crate::state::Turn { not_before: self.now.moment + wait, ..Default::default() };
        self.seen(slot).turns.insert(link.policy.clone(), turn);
        self.wait_on_handler(slot, &link);
        self.edit(slot, |machine| machine.dirty |= acts && link.claimant);
        self.edit_disruption(slot, |disruption| {
            disruption.touched |= acts;
            disruption.free &= !(acts && link.claimant);
            disruption.chain[index] = link;
        });
        if self.is_turn_due(slot, index, handler) {
            // Its effects were ones that end at once.
            self.wake_in(super::consult::SHORTEST_WAIT);
        }
        Turn::Pending
    }

    pub(super) fn settle(&mut self, slot: Slot, index: usize, state: HandlerState, message: &str) {
        let name = self.link(slot, index).policy.clone();
        if self.seen(slot).turns.remove(&name).is_some() {
            self.plan.actions.push(super::Action::Stop(slot, super::Lane::Effect(name)));
        }
        self.edit_disruption(slot, |disruption| {
            disruption.chain[index].settle(state);
            disruption.chain[index].message = message.to_owned();
        });
    }

    fn handler_failed(&mut self, slot: Slot, link: &Link, message: &str) {
        let cause = format!("handler {} failed on {}: {message}", link.policy, self.machine(slot).id);
        if self.abandon_update(slot, &link.policy) {
            return self.wake_in(Duration::ZERO);
        }
        // An update to a revision that has been given up says nothing against the present one.
        let superseded = link.claimant && self.disruption(slot).to != self.group.head.revision;
        if !superseded {
            self.halt(Failure { policy: Some(link.policy.clone()), ..self.failure(Some(slot), cause) });
            self.blocked_on(slot, format_args!("{} failed: {message}", link.policy));
        }
        // Where replacing is ruled out, the disruption stays, so that the handler can be retried.
        let retries = self.group.head.spec.disruption.update_mode == UpdateMode::InPlace && !superseded;
        if link.claimant && !retries {
            self.edit(slot, |machine| machine.dirty = true);
            self.cancel(slot, "its update in place failed, so it is dirty and will be replaced");
            self.forget_readiness(slot);
        }
    }
}
