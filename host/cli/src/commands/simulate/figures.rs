//! A simulation's results as tables, with a column for each set of policies.

use std::time::Duration;

use reeve_model::policy::Reason;
use reeve_sim::simulate::{GroupReport, TaskReport};

use super::Run;
use crate::output::{Page, Text, Tone, short_duration};

/// A figure's name, and its value in each run.
pub type Row = (String, Vec<String>);

pub fn of_group(groups: &[&GroupReport]) -> Vec<Row> {
    let row = |name: &str, value: &dyn Fn(&GroupReport) -> String| {
        (name.to_owned(), groups.iter().map(|it| value(it)).collect())
    };
    let mut rows = vec![row("machine-hours", &|it| format!("{:.1}", it.machine_hours))];
    if let Some(bound) = groups[0].lower_bound_machine_hours {
        rows.push(row("  lower bound", &|_| format!("{bound:.1}")));
        rows.extend(
            (bound > 0.0).then(|| row("  times the bound", &|it| format!("{:.2}", it.machine_hours / bound))),
        );
        rows.push(row("  short of demand", &|it| {
            format!("{:.1}", it.shortfall_machine_hours.unwrap_or_default())
        }));
    }
    rows.extend([
        row("lowest capacity", &|it| {
            it.lowest_capacity.map_or("never at its size".into(), |count| count.to_string())
        }),
        row("most machines", &|it| it.most_machines.to_string()),
        row("oldest age", &|it| seconds(it.oldest_age_seconds)),
        row("disruptions", &|it| it.disruptions.values().sum::<u32>().to_string()),
    ]);
    let occurred =
        Reason::ALL.iter().filter(|reason| groups.iter().any(|it| it.disruptions.contains_key(reason)));
    rows.extend(occurred.map(|reason| {
        row(&format!("  {reason}"), &|it| it.disruptions.get(reason).unwrap_or(&0).to_string())
    }));
    rows.extend([
        row("machines lost", &|it| it.lost.to_string()),
        row("halts", &|it| it.halts.to_string()),
        row("policy failures", &|it| it.policy_failures.to_string()),
        row("guard refusals", &|it| it.guard_refusals.to_string()),
        row("shadow differences", &|it| it.shadow_differences.to_string()),
        row("at the end", &|it| it.final_phase.map(|phase| phase.to_string()).unwrap_or_default()),
    ]);
    rows
}

pub fn of_tasks(tasks: &[&TaskReport]) -> Vec<Row> {
    let row = |name: &str, value: fn(&TaskReport) -> String| {
        (name.to_owned(), tasks.iter().map(|it| value(it)).collect())
    };
    vec![
        row("started", |it| it.started.to_string()),
        row("mean wait", |it| seconds(it.mean_wait_seconds)),
        row("95th percentile wait", |it| seconds(it.p95_wait_seconds)),
        row("longest wait", |it| seconds(it.longest_wait_seconds)),
        row("evicted", |it| it.evicted.to_string()),
        row("pending at the end", |it| it.pending_at_end.to_string()),
    ]
}

/// Each group, as every run reports it.
pub fn groups(runs: &[Run]) -> impl Iterator<Item = Vec<&GroupReport>> {
    (0..runs[0].report.groups.len()).map(|index| runs.iter().map(|run| &run.report.groups[index]).collect())
}

/// What each run has to say about a group.
pub fn notes(runs: &[Run], group: &[&GroupReport]) -> impl Iterator<Item = String> {
    runs.iter()
        .zip(group)
        .flat_map(|(run, it)| it.notes.iter().map(|note| format!("{}: {note}", run.policies)))
}

pub fn tasks(runs: &[Run]) -> Option<Vec<&TaskReport>> {
    runs.iter().map(|run| run.report.tasks.as_ref()).collect()
}

pub fn seconds(seconds: f64) -> String {
    if seconds < 60.0 { format!("{seconds:.1}s") } else { short_duration(Duration::from_secs_f64(seconds)) }
}

pub fn describe(page: &mut Page, runs: &[Run]) {
    let table = |page: &mut Page, title: &str, rows: Vec<Row>| {
        let heading = |index: usize| Tone::Quiet.of(runs.get(index).map_or("", |run| &run.policies));
        let rows = rows.iter().map(|(name, values)| {
            [format!("  {name}").into(), Text::optional(values.first()), Text::optional(values.get(1))]
        });
        page.gap();
        page.columns([[Tone::Strong.of(title), heading(0), heading(1)]].into_iter().chain(rows));
    };
    for group in groups(runs) {
        table(page, group[0].name.as_str(), of_group(&group));
        notes(runs, &group).for_each(|note| page.line(Tone::Busy.of(format!("  {note}"))));
    }
    tasks(runs).iter().for_each(|tasks| table(page, "tasks", of_tasks(tasks)));
}
