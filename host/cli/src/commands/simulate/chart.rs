//! A simulation's results as one HTML page with no scripts and no outside assets.

use std::time::Duration;

use reeve_model::time::format_duration;
use reeve_sim::simulate::Sample;

use super::Run;
use super::figures::{self, Row};

const STYLE: &str = include_str!("chart.css");
const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 160.0;
/// The steps, in seconds, between which the time axis chooses.
const TIME_STEPS: [u64; 9] = [1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400];
const MOST_TICKS: f64 = 14.0;

/// One line of a chart.
struct Series {
    /// Its classes in the style sheet.
    class: String,
    values: Vec<f64>,
}

pub fn page(scenario: &str, runs: &[Run]) -> String {
    let span = runs[0].report.duration_seconds;
    let mut body =
        format!("<h1>{}</h1><p>{}, seed {}</p>", escape(scenario), duration(span), runs[0].report.seed);
    for group in figures::groups(runs) {
        let series = |style: &'static str, value: fn(&Sample) -> f64| {
            let values = group.iter().map(move |report| report.timeline.iter().map(value).collect());
            values
                .enumerate()
                .map(move |(run, values)| Series { class: format!("line run{run}{style}"), values })
        };
        let size = series("", |it| it.healthy.into()).chain(series(" dashed", |it| it.target.into()));
        body += &format!("<h2>{}</h2>", escape(group[0].name.as_str()));
        body += &table(runs, figures::of_group(&group));
        body.extend(figures::notes(runs, &group).map(|note| format!("<p>{}</p>", escape(&note))));
        if group[0].lower_bound_machine_hours.is_some() {
            let values = group[0].timeline.iter().map(|it| it.demand.unwrap_or_default()).collect();
            let both = [Series { class: "demand".into(), values }]
                .into_iter()
                .chain(series("", |it| it.machines.into()));
            body += &chart("Demand (shaded) against capacity, in machines, each at its highest", span, both);
        }
        body += &chart("Healthy machines, and the target (dashed)", span, size);
        body += &chart(
            "Age of the oldest machine, in hours",
            span,
            series("", |it| it.oldest_age_seconds / 3600.0),
        );
    }
    if let Some(tasks) = figures::tasks(runs) {
        let pending = tasks.iter().map(|report| report.pending.iter().map(|count| *count as f64).collect());
        body += "<h2>Tasks</h2>";
        body += &table(runs, figures::of_tasks(&tasks));
        body += &chart(
            "Pending tasks",
            span,
            pending.enumerate().map(|(run, values)| Series { class: format!("line run{run}"), values }),
        );
    }
    let head = format!(
        "<meta charset=\"utf-8\"><title>Simulation of {}</title><style>{STYLE}</style>",
        escape(scenario)
    );
    format!("<!doctype html>\n<html lang=\"en\"><head>{head}</head><body>{body}</body></html>\n")
}

fn table(runs: &[Run], rows: Vec<Row>) -> String {
    let heading =
        |(index, run): (usize, &Run)| format!("<th class=\"run{index}\">{}</th>", escape(&run.policies));
    let row = |(name, values): Row| {
        let cells: String = values.iter().map(|value| format!("<td>{}</td>", escape(value))).collect();
        format!("<tr><th>{}</th>{cells}</tr>", escape(&name))
    };
    let headings: String = runs.iter().enumerate().map(heading).collect();
    format!(
        "<table><thead><tr><td></td>{headings}</tr></thead>{}</table>",
        rows.into_iter().map(row).collect::<String>()
    )
}

fn chart(title: &str, span: f64, series: impl Iterator<Item = Series>) -> String {
    let series: Vec<_> = series.collect();
    let highest =
        series.iter().flat_map(|it| &it.values).fold(1.0, |highest: f64, value| highest.max(*value));
    let magnitude = 10f64.powf((highest / 5.0).log10().floor()).max(1.0);
    let step = [1.0, 2.0, 5.0]
        .map(|it| it * magnitude)
        .into_iter()
        .find(|it| highest / it <= 5.0)
        .unwrap_or(10.0 * magnitude);
    let lines = (highest / step).ceil();
    let y = |value: f64| HEIGHT * (1.0 - value / (lines * step));

    let mut svg = String::new();
    for value in (0..=lines as u32).map(|line| f64::from(line) * step) {
        let y = y(value);
        svg += &format!(
            "<path class=\"grid\" d=\"M0 {y:.1}H{WIDTH}\"/><text x=\"-8\" y=\"{y:.1}\" dy=\"4\" text-anchor=\"end\">{value}</text>"
        );
    }
    let every = TIME_STEPS.into_iter().find(|step| span / *step as f64 <= MOST_TICKS).unwrap_or(u64::MAX);
    for time in (0..=span as u64).step_by(every as usize).map(|time| time as f64) {
        svg += &format!(
            "<text x=\"{:.1}\" y=\"{HEIGHT}\" dy=\"18\" text-anchor=\"middle\">{}</text>",
            WIDTH * time / span,
            duration(time)
        );
    }
    for Series { class, values } in &series {
        let x = |index: usize| WIDTH * (index + 1) as f64 / values.len() as f64;
        let steps: String = values
            .iter()
            .enumerate()
            .map(|(index, value)| format!("V{:.1}H{:.1}", y(*value), x(index)))
            .collect();
        svg += &format!("<path class=\"{class}\" d=\"M0 {HEIGHT}{steps}V{HEIGHT}\"/>");
    }
    let view = format!("-50 -10 {} {}", WIDTH + 70.0, HEIGHT + 36.0);
    format!(
        "<figure><figcaption>{title}</figcaption><svg viewBox=\"{view}\" role=\"img\" aria-label=\"{title}\">{svg}</svg></figure>"
    )
}

fn duration(seconds: f64) -> String {
    format_duration(Duration::from_secs_f64(seconds))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
