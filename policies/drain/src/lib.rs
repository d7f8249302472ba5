//! The built-in `drain` policy: closes a Swarm node, lets its jobs end, and then empties it.

use reeve_sdk::{
    Assessment, Availability, Checkpoint, Disruption, Duration, Effect, EffectResult, Node, Reason, Request,
    Step, Task, Timestamp, Update,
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
    /// Without one, jobs are waited for without limit, and other work not at all.
    max_wait: Option<Duration>,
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

    fn assess(disruption: &Disruption, settings: &Settings, checkpoint: Checkpoint) -> Assessment {
        let Some(node) = &disruption.machine.node else { return Assessment::abstain() };
        let has_begun = checkpoint != Checkpoint::Start || disruption.successor.is_some();
        // A closed node gets no new job, so it can wait in the queue, where it takes up no budget.
        if node.is_closed() && node.work().any(Task::is_job) && settings.max_wait.is_none() && !has_begun {
            return Assessment::defer(waiting_for_job(node));
        }
        Assessment::take_part()
    }

    fn handle(disruption: &Disruption, settings: &Settings, results: &[EffectResult]) -> Step {
        let Some(node) = &disruption.machine.node else {
            return Step::done().because("the machine has left the Swarm");
        };
        let has_job = node.work().any(Task::is_job);
        // A job on a machine that fails its check may still finish, so it gets all its time.
        let broken = disruption.reason == Reason::Unhealthy && !disruption.machine.ready && !has_job;
        let max_wait = settings.max_wait.map(|it| if broken { it.min(REPAIR_LIMIT) } else { it });
        let force = broken || settings.on_timeout == OnTimeout::Force;
        let drain = NodeDrain { node, has_job, broken, max_wait, force };
        let now = disruption.now();
        let stored: Progress = disruption.state();
        let just_cordoned = match results.first() {
            Some(EffectResult::Drain) => return Step::done(),
            Some(EffectResult::Error { kind, message }) => return drain.after_error(kind, message),
            result => result == Some(&EffectResult::Cordon),
        };
        // `min`, so that a clock set back starts the wait afresh and does not add to it.
        let Some(cordoned_at) = stored.cordoned_at.or(just_cordoned.then_some(now)).map(|at| at.min(now))
        else {
            return drain.cordon();
        };
        let step = drain.after_cordon(now.since(cordoned_at), just_cordoned);
        match step.state {
            Some(_) => step,
            None => step.remember_if_changed(&stored, &Progress { cordoned_at: Some(cordoned_at) }),
        }
    }
}

fn waiting_for_job(node: &Node) -> String {
    format!("waiting for a job to end on {}; only max_wait limits this", describe(node))
}

fn describe(node: &Node) -> String {
    let (name, first) = (&node.hostname, node.work().find(|task| task.is_job()).or(node.work().next()));
    match (first, node.work().count().saturating_sub(1)) {
        (None, _) => format!("node {name}"),
        (Some(task), 0) => format!("node {name} (task {} of {})", task.id, task.service),
        (Some(task), more) => format!("node {name} (task {} of {} and {more} more)", task.id, task.service),
    }
}

/// One node, and the terms on which it is emptied.
struct NodeDrain<'a> {
    node: &'a Node,
    has_job: bool,
    broken: bool,
    max_wait: Option<Duration>,
    force: bool,
}

impl NodeDrain<'_> {
    fn cordon(&self) -> Step {
        self.run(Request::Cordon).because(format!("cordoning node {}", self.node.hostname))
    }

    fn drain(&self) -> Step {
        let loss = if self.has_job { ", which stops a job: max_wait has passed" } else { "" };
        self.run(Request::Drain).because(format!("draining {}{loss}", describe(self.node)))
    }

    fn run(&self, request: Request) -> Step {
        Step::run(Effect { request, timeout: self.broken.then_some(REPAIR_LIMIT) })
    }

    fn after_cordon(&self, waited: Duration, just_cordoned: bool) -> Step {
        let closed = self.node.availability != Availability::Active;
        let busy = self.node.work().next().is_some();
        // Someone has reopened it, so its work would never end, and a job may be on its way.
        let reopened = !closed && !just_cordoned;
        let max_wait = match self.max_wait {
            Some(max_wait) => max_wait,
            None if reopened => return self.cordon(),
            None if self.has_job => return Step::wait(POLL, waiting_for_job(self.node)),
            None => Duration::default(),
        };
        let timed_out = waited >= max_wait;
        if (closed && !busy && self.node.idle_since.is_some()) || (timed_out && self.force) {
            self.drain()
        } else if timed_out && busy {
            self.halt(format!("after {max_wait}, work has not ended on {}", describe(self.node)))
        } else if reopened {
            self.cordon()
        } else {
            let wait = if timed_out { POLL } else { POLL.min(max_wait - waited) };
            Step::wait(wait, format!("waiting up to {max_wait} for work to end on {}", describe(self.node)))
        }
    }

    fn after_error(&self, kind: &str, error: &str) -> Step {
        let message = format!("could not {kind} {}: {error}", describe(self.node));
        // Swarm took the order, so it is the tasks that would not stop.
        let overran = kind == "drain" && self.node.availability == Availability::Drain;
        let keeps_job = self.has_job && self.max_wait.is_none();
        if keeps_job {
            Step::wait(RETRY, message)
        } else if self.broken || (overran && self.force) {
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
}
