use std::time::Duration;

use anyhow::{Result, ensure};
use console::Term;
use reeve_api::Client;
use reeve_model::control::StatusQuery;
use reeve_model::ids::GroupName;
use reeve_model::ports::backend::Offer;
use reeve_model::ports::coordinator::HostRecord;
use reeve_model::spec::{BackendKind, Mode};
use reeve_model::status::{
    ConditionKind, DisruptionStatus, GroupStatus, HandlerState, HandlerStatus, MachineState, MachineStatus,
    Phase, Status,
};

use super::policy;
use crate::findings::{self, Level};
use crate::output::{self, Format, Page, Text, Tone, list, sanitize, short_duration};
use crate::wait;

/// How many of a group's machines are listed when no group is named.
const OVERVIEW_MACHINES: usize = 20;

/// Show the leader, the hosts, and each group with its machines
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve status web --watch
  reeve status --json | jq -r '.groups[].machines[].id'
  reeve status --check >/dev/null || page-someone")]
pub struct Args {
    /// Only this group, with all of its machines
    group: Option<GroupName>,
    /// Show it again at each change
    #[arg(long, short, conflicts_with = "check")]
    watch: bool,
    /// Fail if a group is not managed, blocked, crashing, undone or short of machines, or a policy or host has an error
    #[arg(long)]
    check: bool,
    /// Leave the machines out
    #[arg(long)]
    no_machines: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let limit = (self.group.is_none() && !self.format.json).then_some(OVERVIEW_MACHINES);
        let query = StatusQuery { group: self.group.clone(), without_machines: self.no_machines, limit };
        if self.watch {
            return self.watch(client, &query).await;
        }
        let status = client.status(&query).await?;
        self.format.show(&status, |page, status| self.describe(page, status))?;
        let problems = findings::in_status(&status).into_iter().filter(|found| found.level == Level::Problem);
        let lines: String = problems
            .map(|found| format!("\n  {}: {}", sanitize(&found.subject), sanitize(&found.message)))
            .collect();
        ensure!(!self.check || lines.is_empty(), "the check failed:{lines}");
        Ok(())
    }

    async fn watch(&self, client: &Client, query: &StatusQuery) -> Result<()> {
        let screen = Some(Term::stdout()).filter(|term| term.is_term() && !self.format.json);
        let mut watch = client.watch(query);
        let mut shown = None;
        while !output::reader_gone() {
            let status = watch.next().await?;
            let mut page = Page::default();
            self.describe(&mut page, &status);
            if let Some(screen) = &screen {
                redraw(screen, &page)?;
                continue;
            }
            // In a log, the mere passing of time is no news.
            let timeless = Some(without_ages(status.clone()));
            if std::mem::replace(&mut shown, timeless) != shown {
                page.gap();
                if self.format.json { output::json_line(&status) } else { page.print() }?;
            }
        }
        Ok(())
    }

    fn describe(&self, page: &mut Page, status: &Status) {
        page.row([
            Tone::Strong.of(format!("cluster {}", status.cluster)),
            format!("leader {}", status.leader.url).into(),
            Tone::Quiet.of(format!("epoch {}", status.leader.epoch)),
        ]);
        page.indented(|page| {
            describe_hosts(page, status);
            status
                .warnings
                .iter()
                .for_each(|warning| page.line(Tone::Busy.of(format!("warning: {warning}"))));
        });
        if status.groups.is_empty() && status.unmanaged.is_empty() {
            page.gap();
            page.line("There are no groups. Create one with `reeve apply FILE`.");
        }
        for group in &status.groups {
            page.gap();
            describe_group(page, group);
            page.indented(|page| describe_machines(page, group));
        }
        policy::describe_errors(page, &status.policies);
    }
}

fn age(seconds: f64) -> String {
    short_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

fn without_ages(mut status: Status) -> Status {
    for group in &mut status.groups {
        group.age_seconds = 0.0;
        group.machines.iter_mut().for_each(|machine| machine.age_seconds = 0.0);
        group.signals.iter_mut().for_each(|signal| signal.age_seconds = 0.0);
    }
    status
}

/// Draws over the last page without clearing the screen first, which would flicker.
fn redraw(screen: &Term, page: &Page) -> Result<()> {
    let (rows, columns) = screen.size();
    let lines = page.lines().iter().take(usize::from(rows).saturating_sub(1));
    let lines: String = lines
        .map(|line| {
            format!("{}\x1b[K\n", console::truncate_str(line, usize::from(columns).saturating_sub(1), "…"))
        })
        .collect();
    output::write(format!("\x1b[H{lines}\x1b[J").as_bytes())
}

fn describe_hosts(page: &mut Page, status: &Status) {
    let leader = status.hosts.iter().find(|host| host.id == status.leader.host);
    let row = |host: &HostRecord| {
        let differing =
            leader.map(|leader| differing_policies(host, leader)).filter(|names| !names.is_empty());
        [
            (&host.url).into(),
            if host.id == status.leader.host { "leader" } else { "follower" }.into(),
            (&host.version).into(),
            Text::optional(host.machine.as_ref()),
            differing.map_or(host.policies.len().into(), |names| Tone::Busy.of(format!("differ: {names}"))),
            Tone::Bad.of(host.problem.as_deref().unwrap_or_default()),
        ]
    };
    if status.hosts.len() > 1 || status.hosts.iter().any(|host| host.problem.is_some()) {
        page.table(
            ["HOST", "ROLE", "VERSION", "MACHINE", "POLICIES", "PROBLEM"],
            status.hosts.iter().map(row),
        );
    }
}

/// The policies in which a host differs from the leader, each with the digest that the host has.
pub fn differing_policies(host: &HostRecord, leader: &HostRecord) -> String {
    let lacking = leader.policies.keys().filter(|name| !host.policies.contains_key(*name));
    let other = host.policies.iter().filter(|(name, digest)| leader.policies.get(*name) != Some(digest));
    let has_other_sidecar = |name: &&_| {
        let is_same_module =
            host.policies.get(*name).is_some_and(|digest| leader.policies.get(*name) == Some(digest));
        // A host of an earlier release says nothing of its sidecars.
        is_same_module
            && host.version == leader.version
            && host.sidecars.get(*name) != leader.sidecars.get(*name)
    };
    let sidecars =
        leader.policies.keys().filter(has_other_sidecar).map(|name| format!("{name} (its sidecar)"));
    list(
        lacking
            .map(|name| format!("{name} (missing)"))
            .chain(other.map(|(name, digest)| format!("{name} ({digest:.12})")))
            .chain(sidecars),
    )
}

fn describe_group(page: &mut Page, group: &GroupStatus) {
    let GroupStatus { ready, target, updated, min, .. } = group;
    let tone = match group.phase {
        Phase::Steady => Tone::Good,
        Phase::Scaling | Phase::Updating | Phase::Paused => Tone::Busy,
        Phase::Blocked => Tone::Bad,
    };
    page.row([
        Tone::Strong.of(&group.name),
        tone.of(if group.destroying { "being destroyed" } else { group.phase.as_str() }),
        format!("{ready}/{target} ready").into(),
        Text::optional((*updated < group.total).then(|| format!("{updated}/{target} updated"))),
        Text::optional(group.max.map(|max| format!("min {min}, max {max}"))),
        Text::optional(
            (group.phase == Phase::Blocked && group.condition(ConditionKind::Paused).is_some())
                .then_some("paused"),
        ),
        Text::optional((group.mode == Mode::Observe).then_some("only observed")),
        Tone::Quiet.of(format!("{}, revision {}", group.backend, group.revision)),
    ]);
    page.indented(|page| {
        for (label, failure) in [("halted", &group.halted), ("undone", &group.undone)] {
            failure.iter().for_each(|it| page.block(Tone::Bad, &format!("{label}: {}", wait::describe(it))));
        }
        let shown_above = group.halted.as_ref().and(group.condition(ConditionKind::Halted));
        let waits = group.waiting_on.iter().filter(|line| Some(*line) != shown_above);
        waits.for_each(|line| page.line(format!("waiting on: {line}")));
        group.warnings.iter().for_each(|line| page.line(Tone::Busy.of(format!("warning: {line}"))));
        for signal in &group.signals {
            let value = signal
                .value
                .map_or("has no value".into(), |it| format!("is {it}, {} old", age(signal.age_seconds)));
            page.line(format!("signal {} {value}", signal.name));
        }
        group
            .disruptions
            .iter()
            .take(OVERVIEW_MACHINES)
            .for_each(|disruption| describe_disruption(page, disruption));
        for run in group.lifecycle.iter().take(OVERVIEW_MACHINES) {
            page.line(format!("{} is in its {}", run.machine, run.event));
            describe_chain(page, &run.handlers);
        }
    });
}

fn describe_disruption(page: &mut Page, disruption: &DisruptionStatus) {
    let how = match &disruption.successor {
        Some(successor) => format!("gives way to {successor}"),
        None if disruption.in_place => "is updated in place".into(),
        None => "is on its way out".into(),
    };
    page.line(format!("{} {how} ({})", disruption.machine, disruption.reason));
    describe_chain(page, &disruption.handlers);
}

fn describe_chain(page: &mut Page, handlers: &[HandlerStatus]) {
    let handlers = handlers.iter().map(|handler| {
        let tone = match handler.state {
            HandlerState::Done => Tone::Good,
            HandlerState::Pending => Tone::Busy,
            HandlerState::Failed => Tone::Bad,
            HandlerState::Waiting | HandlerState::Skipped => Tone::Quiet,
        };
        [(&handler.policy).into(), tone.of(handler.state), (&handler.message).into()]
    });
    page.indented(|page| page.columns(handlers));
}

fn describe_machines(page: &mut Page, group: &GroupStatus) {
    let mut machines: Vec<_> = group.machines.iter().collect();
    machines.sort_by_key(|machine| (&machine.member, machine.launched_at, &machine.id));
    let header = ["MACHINE", "MEMBER", "STATE", "REVISION", "AGE", "TYPE", "ADDRESS", "BACKEND ID", "NOTES"];
    page.table(header, machines.iter().map(|machine| machine_row(group, machine)));
    let more = (group.total as usize).saturating_sub(machines.len());
    if more > 0 && !machines.is_empty() {
        page.line(Tone::Quiet.of(format!("and {more} more, which `reeve status {}` shows", group.name)));
    }
}

fn machine_row(group: &GroupStatus, machine: &MachineStatus) -> [Text; 9] {
    let tone = match machine.state {
        MachineState::Ready => Tone::Good,
        MachineState::Starting | MachineState::Updating => Tone::Busy,
        MachineState::Unready => Tone::Bad,
        MachineState::Parked | MachineState::Terminating => Tone::Quiet,
    };
    let marks = [
        (machine.serving && machine.state != MachineState::Ready, "still serving"),
        (machine.protected, "protected"),
        (machine.dirty, "dirty"),
        (machine.overdue, "overdue"),
    ];
    let marks = marks.into_iter().filter_map(|(set, mark)| set.then_some(mark));
    let backend_id = machine.backend_id.as_ref().map(|id| match group.backend {
        BackendKind::Docker => format!("{id:.12}"),
        _ => id.to_string(),
    });
    [
        (&machine.id).into(),
        Text::optional(machine.member.as_ref()),
        tone.of(machine.state),
        if machine.revision == group.revision { Tone::Plain } else { Tone::Busy }.of(&machine.revision),
        age(machine.age_seconds).into(),
        Text::optional(machine.machine_type.as_ref().filter(|name| name.as_str() != Offer::DEFAULT_TYPE)),
        Text::optional(machine.address()),
        Text::optional(backend_id),
        list(marks.chain(machine.detail.as_deref())).into(),
    ]
}
