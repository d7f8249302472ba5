//! The built-in `drain` policy: closes a Swarm node, lets its work end, and then empties it.

use reeve_sdk::{
    Assessment, Availability, Checkpoint, Disruption, Duration, Effect, EffectResult, Node, Reason, Request,
    Step, Timestamp, Update,
};
use serde::{Deserialize, Serialize};

#[cfg(test)]
mod tests;

/// How often a busy node is looked at.
const POLL: Duration = Duration::from_secs(1);
/// The wait after Swarm has failed to cordon or drain.
const RETRY: Duration = Duration::from_secs(5);
/// The longest that each step may take on a broken machine. A node that is down never reports that
/// its tasks have ended.
const REPAIR_LIMIT: Duration = Duration::from_secs(15);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    max_wait: Duration,
    on_timeout: OnTimeout,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnTimeout {
    #[default]
    Force,
    Block,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Progress {
    cordoned_at: Option<Timestamp>,
}

struct Drain;

reeve_sdk::export!(Drain: Update, priority = 100, serial = true);

impl Update for Drain {
    type Settings = Settings;

    fn assess(disruption: &Disruption, _: &Settings, _: Checkpoint) -> Assessment {
        match disruption.machine.node {
            Some(_) => Assessment::take_part(),
            None => Assessment::abstain(),
        }
    }

    fn handle(disruption: &Disruption, settings: &Settings, results: &[EffectResult]) -> Step {
        let Some(node) = &disruption.machine.node else {
            return Step::done().because("the machine has left the Swarm");
        };
        let broken = disruption.reason == Reason::Unhealthy && !disruption.machine.ready;
        let turn = match broken {
            true => Turn { node, broken, max_wait: settings.max_wait.min(REPAIR_LIMIT), force: true },
            false => Turn {
                node,
                broken,
                max_wait: settings.max_wait,
                force: settings.on_timeout == OnTimeout::Force,
            },
        };
        let now = disruption.now();
        let stored: Progress = disruption.state();
        let just_cordoned = match results.first() {
            Some(EffectResult::Drain) => return Step::done(),
            Some(EffectResult::Error { kind, message }) => return turn.after_error(kind, message),
            result => result == Some(&EffectResult::Cordon),
        };
        // `min`, so that a clock set back starts the wait afresh and does not add to it.
        let Some(cordoned_at) = stored.cordoned_at.or(just_cordoned.then_some(now)).map(|at| at.min(now))
        else {
            return turn.cordon();
        };
        let step = turn.after_cordon(now.since(cordoned_at), just_cordoned);
        match step.state {
            Some(_) => step,
            None => step.remember_if_changed(&stored, &Progress { cordoned_at: Some(cordoned_at) }),
        }
    }
}

/// One node, and the terms on which it is emptied.
struct Turn<'a> {
    node: &'a Node,
    broken: bool,
    max_wait: Duration,
    force: bool,
}

impl Turn<'_> {
    fn cordon(&self) -> Step {
        self.run(Request::Cordon).because(format!("cordoning node {}", self.node.hostname))
    }

    fn drain(&self) -> Step {
        self.run(Request::Drain).because(format!("draining {}", self.describe()))
    }

    fn run(&self, request: Request) -> Step {
        Step::run(Effect { request, timeout: self.broken.then_some(REPAIR_LIMIT) })
    }

    fn after_cordon(&self, waited: Duration, just_cordoned: bool) -> Step {
        let closed = self.node.availability != Availability::Active;
        let busy = self.node.work().next().is_some();
        let timed_out = waited >= self.max_wait;
        if (closed && !busy && self.node.idle_since.is_some()) || (timed_out && self.force) {
            self.drain()
        } else if timed_out && busy {
            self.halt(format!("after {}, work has not ended on {}", self.max_wait, self.describe()))
        } else if !closed && !just_cordoned {
            // Someone has reopened it, and its work would never end.
            self.cordon()
        } else {
            let wait = if timed_out { POLL } else { POLL.min(self.max_wait - waited) };
            Step::wait(
                wait,
                format!("waiting up to {} for work to end on {}", self.max_wait, self.describe()),
            )
        }
    }

    fn after_error(&self, kind: &str, error: &str) -> Step {
        let message = format!("could not {kind} {}: {error}", self.describe());
        // Swarm took the order, so it is the tasks that would not stop.
        let overran = kind == "drain" && self.node.availability == Availability::Drain;
        if self.broken || (overran && self.force) {
            Step::done().because(message)
        } else if overran {
            self.halt(message)
        } else {
            Step::wait(RETRY, message)
        }
    }

    /// Forgets the cordon, so that a retry gets a whole new wait.
    fn halt(&self, message: String) -> Step {
        Step::failed(format!("{message}; on_timeout is \"block\"")).remember(&Progress::default())
    }

    fn describe(&self) -> String {
        let (name, mut work) = (&self.node.hostname, self.node.work());
        match (work.next(), work.count()) {
            (None, _) => format!("node {name}"),
            (Some(task), 0) => format!("node {name} (task {} of {})", task.id, task.service),
            (Some(task), more) => {
                format!("node {name} (task {} of {} and {more} more)", task.id, task.service)
            }
        }
    }
}
