//! The table of results, printed as Markdown while it grows.

use std::process::ExitCode;
use std::time::Duration;

pub struct Report {
    measuring: bool,
    missed: Vec<String>,
}

/// A figure, and what it is held to.
pub enum Target {
    /// The ratio to the baseline, and the highest that will do.
    Within(f64, f64),
    /// How many times faster than the baseline, and the least that will do.
    Faster(f64, f64),
    /// The target in words, and whether it is met.
    Stated(&'static str, bool),
    /// The figure is only reported.
    None,
}

impl Target {
    pub fn within(measured: Duration, baseline: Duration, limit: f64) -> Self {
        Self::Within(measured.div_duration_f64(baseline), limit)
    }
}

impl Report {
    pub fn new(measuring: bool) -> Self {
        println!("| Work | Reeve | Baseline | Ratio | Target |\n|---|---|---|---|---|");
        Self { measuring, missed: Vec::new() }
    }

    /// Picks the size for a measurement, or the one that only shows that the benchmark runs.
    pub fn size<T>(&self, real: T, toy: T) -> T {
        if self.measuring { real } else { toy }
    }

    pub fn row(&mut self, work: &str, measured: &str, baseline: &str, target: Target) {
        let (ratio, wanted, met) = match target {
            Target::Within(ratio, limit) => (short(ratio), format!("at most {limit}"), ratio <= limit),
            Target::Faster(ratio, least) => {
                (format!("{} times faster", short(ratio)), format!("at least {least}"), ratio >= least)
            }
            Target::Stated(words, met) => (String::new(), words.to_owned(), met),
            Target::None => (String::new(), String::new(), true),
        };
        let missed = self.measuring && !met;
        println!(
            "| {work} | {measured} | {baseline} | {ratio} | {wanted}{} |",
            if missed { ": **missed**" } else { "" }
        );
        self.missed.extend(missed.then(|| work.to_owned()));
    }

    pub fn skipped(&mut self, name: &str) {
        self.missed.extend(self.measuring.then(|| format!("{name}, which was skipped")));
    }

    pub fn failed(&mut self, name: &str) {
        self.missed.push(format!("{name}, which failed"));
    }

    pub fn finish(self) -> ExitCode {
        if !self.measuring {
            println!("These ran at toy sizes, and their figures mean nothing. `scripts/bench` measures.");
        }
        self.missed.iter().for_each(|work| eprintln!("Not met: {work}"));
        ExitCode::from(u8::from(!self.missed.is_empty()))
    }
}

/// The value at or below which this share of the samples lies.
pub fn percentile(samples: &[Duration], share: f64) -> Duration {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[((sorted.len() as f64 * share).ceil() as usize).max(1) - 1]
}

pub fn median(samples: &[Duration]) -> Duration {
    percentile(samples, 0.5)
}

/// Three significant digits.
pub fn short(number: f64) -> String {
    let decimals = (2.0 - number.abs().log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{number:.decimals$}")
}

pub fn time(span: Duration) -> String {
    match span.as_secs_f64() {
        seconds if seconds < 1.0 => format!("{} ms", short(seconds * 1000.0)),
        seconds => format!("{} s", short(seconds)),
    }
}

pub fn bytes(count: u64) -> String {
    match count as f64 / 1024.0 {
        kibibytes if kibibytes < 1024.0 => format!("{} KiB", short(kibibytes)),
        kibibytes => format!("{} MiB", short(kibibytes / 1024.0)),
    }
}

/// `10,000`.
pub fn count(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}
