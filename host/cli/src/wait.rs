//! `--wait`: following a group from an accepted command to its outcome.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use reeve_api::{Client, ClientError, ErrorCode, WITHOUT_MACHINES};
use reeve_model::control::{Accepted, StatusQuery};
use reeve_model::ids::GroupName;
use reeve_model::spec::Mode;
use reeve_model::status::{ConditionKind, Failure, GroupStatus, Phase};
use reeve_model::time::{format_duration, parse_duration};

use crate::findings::next_steps;
use crate::output::{self, sanitize, short_duration};

const SPINNER_INTERVAL: Duration = Duration::from_millis(100);
/// In a log, a line that differs only in what is waited on comes at most this often.
const DETAIL_INTERVAL: Duration = Duration::from_secs(1);

type Answer = Result<Accepted, ClientError>;

#[derive(clap::Args)]
pub struct Wait {
    /// Wait until the group is steady; fail as soon as it halts
    #[arg(long)]
    wait: bool,
    /// Wait no longer than this, such as 10m; the work itself goes on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Steady,
    /// Steady, at the revision that the command left the group with.
    Shipped,
    /// A rollout holds at canaries that have proved themselves.
    Canary,
    Gone,
}

impl Wait {
    /// Sends a command and prints its answer, and then waits if that was asked for.
    pub async fn submit(
        &self,
        goal: Goal,
        client: &Client,
        command: impl Future<Output = Answer>,
    ) -> Result<()> {
        self.submit_all(goal, client, [command]).await
    }

    /// Sends all before it waits for any, so that a caller who is stopped has left no work half ordered.
    pub async fn submit_all(
        &self,
        goal: Goal,
        client: &Client,
        commands: impl IntoIterator<Item = impl Future<Output = Answer>>,
    ) -> Result<()> {
        if self.is_asked() {
            return until_all(goal, client, commands, self.timeout).await;
        }
        send(commands).await.map(drop)
    }

    pub fn is_asked(&self) -> bool {
        self.wait || self.timeout.is_some()
    }
}

/// Sends a command, and follows its group to the goal.
pub async fn until(
    goal: Goal,
    client: &Client,
    command: impl Future<Output = Answer>,
    timeout: Option<Duration>,
) -> Result<()> {
    until_all(goal, client, [command], timeout).await
}

async fn until_all(
    goal: Goal,
    client: &Client,
    commands: impl IntoIterator<Item = impl Future<Output = Answer>>,
    timeout: Option<Duration>,
) -> Result<()> {
    // This tells the client of the other hosts first, since a command may end the one that takes it.
    client.status(&WITHOUT_MACHINES).await?;
    let (answers, began) = (send(commands).await?, Instant::now());
    for accepted in &answers {
        reach(goal, client, accepted, timeout, began).await?;
    }
    Ok(())
}

pub async fn send(commands: impl IntoIterator<Item = impl Future<Output = Answer>>) -> Result<Vec<Accepted>> {
    let mut answers = Vec::new();
    for command in commands {
        output::say(&answers.push_mut(command.await?).message)?;
    }
    Ok(answers)
}

/// Follows the group of an answer to the goal. The timeout counts from `began`.
pub async fn reach(
    goal: Goal,
    client: &Client,
    accepted: &Accepted,
    timeout: Option<Duration>,
    began: Instant,
) -> Result<()> {
    let Some(name) = &accepted.group else { bail!("the host did not say which group to wait for") };
    let mut progress = Progress::new();
    let following = follow(goal, client, name, accepted, &mut progress);
    let left = timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(began.elapsed()));
    let outcome = tokio::time::timeout(left, following).await;
    let (took, latest) = progress.finish();
    match outcome {
        Ok(outcome) if took.as_secs() < 60 => {
            output::say(&format!("{} ({:.1}s)", outcome?, took.as_secs_f64()))
        }
        Ok(outcome) => output::say(&format!("{} ({})", outcome?, short_duration(took))),
        Err(_) => {
            let waiting_on =
                latest.map_or(vec!["an answer from the leader".into()], |group| group.waiting_on);
            let lines: String = waiting_on.iter().map(|line| format!("\n  {}", sanitize(line))).collect();
            bail!(
                "timed out after {}; {name} is waiting on:{lines}",
                format_duration(timeout.unwrap_or(took))
            )
        }
    }
}

async fn follow(
    goal: Goal,
    client: &Client,
    name: &GroupName,
    accepted: &Accepted,
    progress: &mut Progress,
) -> Result<String> {
    let mut watch = client.watch(&StatusQuery::brief(Some(name.clone())));
    loop {
        let group = match watch.next().await {
            Err(error) if error.code() == Some(ErrorCode::NotFound) => None,
            status => status?.groups.into_iter().find(|group| group.name == *name),
        };
        if let Some(outcome) = judge(goal, name, accepted, group.as_ref()) {
            return outcome;
        }
        if let Some(group) = group.filter(|group| Some(group.generation) >= accepted.generation) {
            progress.show(group)?;
        }
    }
}

/// How the wait has ended, if it has.
fn judge(
    goal: Goal,
    name: &GroupName,
    accepted: &Accepted,
    group: Option<&GroupStatus>,
) -> Option<Result<String>> {
    let group = match (goal, group) {
        (Goal::Gone, None) => return Some(Ok(format!("{name} is gone"))),
        (_, None) => return Some(Err(anyhow!("{name} has been destroyed"))),
        (_, Some(group)) if Some(group.generation) < accepted.generation => return None,
        (_, Some(group)) => group,
    };
    if let Some(failure) = &group.halted {
        let next = format!("To go on, {}.", next_steps(group, failure));
        return Some(Err(anyhow!("{name} has halted: {}\n{next}", describe(failure))));
    }
    match (goal, &group.undone) {
        (Goal::Gone, _) => None,
        (_, Some(failure)) => {
            Some(Err(anyhow!("the rollout of {name} failed and is undone: {}", describe(failure))))
        }
        _ if group.destroying => Some(Err(anyhow!("{name} is being destroyed"))),
        (Goal::Shipped, _)
            if let Some(revision) = accepted.revision.as_ref().filter(|it| **it != group.revision) =>
        {
            Some(Err(anyhow!(
                "revision {revision} has not shipped: someone has moved {name} to revision {}",
                group.revision
            )))
        }
        (Goal::Shipped, _) if accepted.health.as_ref().is_some_and(|it| *it != group.health) => Some(Err(
            anyhow!("the health check has not shipped: someone has undone or changed that of {name}"),
        )),
        _ if needs_managing(group) => Some(Err(anyhow!(
            "{name} is only observed, so it will not become steady: `reeve explain {name}` shows what \
             mode = \"manage\" would do"
        ))),
        (Goal::Canary, _) if group.phase == Phase::Steady => {
            Some(Err(anyhow!("{name} is steady at revision {}, and has no canary", group.revision)))
        }
        (Goal::Canary, _) => (group.condition(ConditionKind::AtCanary)).map(|_| {
            Ok(format!("{name} is at its canary, with {} at revision {}", group.updated, group.revision))
        }),
        _ => (group.phase == Phase::Steady).then(|| {
            Ok(format!("{name} is steady, with {} ready at revision {}", group.ready, group.revision))
        }),
    }
}

/// An observed group can still turn ready by itself, but not change its size or revision.
fn needs_managing(group: &GroupStatus) -> bool {
    let differs = group.total != group.target || group.updated != group.total;
    group.mode == Mode::Observe && group.phase == Phase::Paused && differs
}

/// The cause, and the end of the machine's log.
pub fn describe(failure: &Failure) -> String {
    let mut text = failure.cause.clone();
    if let Some(log) = failure.log.as_deref().filter(|log| !log.trim().is_empty()) {
        text += &format!(
            "\nThe log of {} ends:",
            failure.machine.as_ref().map_or("the machine", |id| id.as_str())
        );
        text.extend(log.lines().map(|line| format!("\n  | {line}")));
    }
    text
}

/// A live line on a terminal, and a plain line for each change elsewhere.
struct Progress {
    started: Instant,
    bar: Option<ProgressBar>,
    latest: Option<GroupStatus>,
    printed: Option<(String, String, Instant)>,
}

impl Progress {
    fn new() -> Self {
        let target = ProgressDrawTarget::stdout();
        let bar = (std::io::stdout().is_terminal() && !target.is_hidden()).then(|| {
            let style = ProgressStyle::with_template(
                "{spinner} {bar:24.green/dim} {prefix} {elapsed:.dim}\n  {wide_msg:.dim}",
            );
            let style = style.expect("the template is fixed").progress_chars("━╸─");
            let bar = ProgressBar::with_draw_target(Some(1), target).with_style(style);
            bar.enable_steady_tick(SPINNER_INTERVAL);
            bar
        });
        Self { started: Instant::now(), bar, latest: None, printed: None }
    }

    fn show(&mut self, group: GroupStatus) -> Result<()> {
        let GroupStatus { name, phase, ready, target, updated, total, .. } = &group;
        let counts = match group.destroying {
            true => format!("{name}: {total} left"),
            false => format!("{name} {phase}: {ready}/{target} ready, {updated}/{target} updated"),
        };
        let detail = match group.waiting_on.as_slice() {
            [] => String::new(),
            [only] => format!("waiting on: {only}"),
            [first, rest @ ..] => format!("waiting on: {first} (and {} more)", rest.len()),
        };
        if let Some(bar) = &self.bar {
            bar.set_length((*target).max(*total).into());
            bar.set_position((*ready).min(*updated).into());
            bar.set_prefix(sanitize(&counts));
            bar.set_message(sanitize(&detail));
        } else if self.printed.as_ref().is_none_or(|(last_counts, last_detail, at)| {
            let stands_still = matches!(phase, Phase::Paused | Phase::Blocked);
            counts != *last_counts
                || (detail != *last_detail && (stands_still || at.elapsed() >= DETAIL_INTERVAL))
        }) {
            output::say(format!("{counts}; {detail}").trim_end_matches("; "))?;
            self.printed = Some((counts, detail, Instant::now()));
        }
        self.latest = Some(group);
        Ok(())
    }

    fn finish(self) -> (Duration, Option<GroupStatus>) {
        self.bar.inspect(ProgressBar::finish_and_clear);
        (self.started.elapsed(), self.latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::tests::steady_group;

    fn outcome(
        goal: Goal,
        generation: u64,
        change: impl FnOnce(&mut GroupStatus),
    ) -> Option<Result<String, String>> {
        let mut group = steady_group();
        change(&mut group);
        let accepted =
            Accepted { generation: Some(generation), revision: Some("r".into()), ..Default::default() };
        judge(goal, &group.name, &accepted, Some(&group))
            .map(|outcome| outcome.map_err(|error| error.to_string()))
    }

    #[test]
    fn a_status_from_before_the_command_decides_nothing() {
        assert_eq!(outcome(Goal::Steady, 2, |_| {}), None);
        assert_eq!(outcome(Goal::Steady, 2, |group| group.halted = Some(Failure::default())), None);
        assert!(matches!(outcome(Goal::Steady, 1, |_| {}), Some(Ok(_))));
    }

    #[test]
    fn a_health_check_that_was_taken_back_has_not_shipped() {
        let (group, accepted) =
            (steady_group(), Accepted { health: Some("new".into()), ..Default::default() });
        let error = judge(Goal::Shipped, &group.name, &accepted, Some(&group)).unwrap().unwrap_err();
        assert!(error.to_string().contains("has not shipped"), "{error}");
    }

    #[test]
    fn a_rollout_that_was_undone_fails_though_the_group_is_steady() {
        let failure = Failure { cause: "503".into(), log: Some("out of luck".into()), ..Default::default() };
        let error = outcome(Goal::Steady, 1, |group| group.undone = Some(failure)).unwrap().unwrap_err();
        assert!(error.contains("503") && error.contains("| out of luck"), "{error}");
    }

    #[test]
    fn an_observed_group_is_waited_for_only_while_it_can_become_steady_unaided() {
        let observed = |target| {
            outcome(Goal::Steady, 1, |group| {
                (group.mode, group.phase, group.target) = (Mode::Observe, Phase::Paused, target);
            })
        };
        assert_eq!(observed(3), None);
        assert!(observed(4).unwrap().unwrap_err().contains("only observed"));
    }

    #[test]
    fn only_absence_ends_the_wait_for_a_group_to_go() {
        assert_eq!(outcome(Goal::Gone, 1, |group| group.destroying = true), None);
        assert!(judge(Goal::Gone, &"web".into(), &Accepted::default(), None).unwrap().is_ok());
        assert!(judge(Goal::Steady, &"web".into(), &Accepted::default(), None).unwrap().is_err());
    }
}
