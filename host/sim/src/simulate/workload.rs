//! Traces of jobs and of signals, as CSV files. An error gives the line, and the caller adds the file.

use std::collections::BTreeMap;
use std::time::Duration;

use csv::{ReaderBuilder, StringRecord, Trim};
use reeve_model::input;
use reeve_model::policy::Resources;

use super::curve::Curve;
use super::scenario::LONGEST;

pub const MAX_TRACE_SIZE: usize = 64 << 20;
const JOB_COLUMNS: [&str; 4] = ["arrival_s", "duration_s", "cpus", "memory_mib"];
/// The names of a signal's time column, each with its unit in seconds.
const TIME_COLUMNS: [(&str, f64); 3] = [("second", 1.0), ("minute", 60.0), ("hour", 3600.0)];
/// Spreadsheets that write a decimal comma separate with semicolons.
const DELIMITERS: [u8; 3] = *b",;\t";
/// How many lines of titles and comments may stand above the header.
const MAX_PREAMBLE: usize = 20;

#[derive(Clone)]
pub(super) struct Job {
    pub arrival: Duration,
    pub duration: Duration,
    pub reserves: Resources,
}

/// The jobs, in the order of their arrival.
pub(super) fn jobs(bytes: &[u8]) -> Result<Vec<Job>, String> {
    let sheet = Sheet::read(bytes, &JOB_COLUMNS[..1])?;
    let [arrival, duration, cpus, memory] = JOB_COLUMNS.map(|name| sheet.column(name));
    let (arrival, duration, cpus, memory) = (arrival?, duration?, cpus?, memory?);
    let job = |row: &StringRecord| {
        let nano_cpus = (sheet.number(row, cpus)? * 1e9).round() as u64;
        let memory = (sheet.number(row, memory)? * f64::from(1 << 20)).round() as u64;
        // More than any machine has, and little enough to add up.
        let [nano_cpus, memory] = [nano_cpus, memory].map(|amount| amount.min(1 << 50));
        let reserves = Resources { nano_cpus, memory, ..Resources::default() };
        Ok(Job {
            arrival: sheet.time(row, arrival, 1.0)?,
            duration: sheet.time(row, duration, 1.0)?,
            reserves,
        })
    };
    let mut jobs = sheet.rows.iter().map(job).collect::<Result<Vec<_>, String>>()?;
    jobs.sort_by_key(|job| job.arrival);
    Ok(jobs)
}

/// The values, and how long the trace is. The last value lasts as long as the one before it.
pub(super) fn signal(bytes: &[u8], column: Option<&str>) -> Result<(Curve<f64>, Duration), String> {
    let sheet = Sheet::read(bytes, &TIME_COLUMNS.map(|(name, _)| name))?;
    let times = TIME_COLUMNS.iter().filter_map(|(name, unit)| Some((sheet.column(name).ok()?, *unit)));
    let [(time, unit)] = times.collect::<Vec<_>>()[..] else {
        return Err("give the time in one column only: second, minute or hour".into());
    };
    let others = Vec::from_iter(
        (0..sheet.header.len()).filter(|it| *it != time && !["", "#"].contains(&&*sheet.header[*it])),
    );
    let value = match (column, &others[..]) {
        (Some(name), _) => sheet.column(name)?,
        (None, [only]) => *only,
        (None, _) => return Err(format!("name the values' column with `column`; it has {}", sheet.names())),
    };
    let mut values = BTreeMap::new();
    for row in &sheet.rows {
        let (at, value) = (sheet.time(row, time, unit)?, sheet.number(row, value)?);
        if values.insert(at, value).is_some_and(|earlier| earlier != value) {
            return Err(sheet.fault(row, time, "an earlier line has another value for this time"));
        }
    }
    let mut latest = values.keys().rev().copied();
    let last = latest.next().unwrap_or_default();
    let step = latest.next().map_or(Duration::from_secs_f64(unit), |before| last - before);
    Ok((Curve(values), last + step))
}

struct Sheet {
    header: Vec<String>,
    rows: Vec<StringRecord>,
    delimiter: u8,
}

/// A column's name as it is compared.
fn key(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '-'], "_")
}

impl Sheet {
    /// The header is the first line that has one of these names.
    fn read(bytes: &[u8], names: &[&str]) -> Result<Self, String> {
        let text = input::decode(bytes)?;
        for delimiter in DELIMITERS {
            let mut builder = ReaderBuilder::new();
            builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
            let mut records = builder.from_reader(text.as_bytes()).into_records();
            let is_header = |row: &StringRecord| row.iter().any(|cell| names.contains(&key(cell).as_str()));
            let Some(header) = records.by_ref().take(MAX_PREAMBLE).flatten().find(is_header) else {
                continue;
            };
            let mut rows = records.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
            // A full row may start with `#` too, as an id does.
            let is_comment =
                |row: &StringRecord| row[0].starts_with('#') && row.iter().skip(1).all(str::is_empty);
            rows.retain(|row| row.iter().any(|cell| !cell.is_empty()) && *row != header && !is_comment(row));
            rows.iter_mut().for_each(|row| skip_blank_lines(row, &text));
            let sheet = Self { header: header.iter().map(key).collect(), rows, delimiter };
            return match sheet.rows.iter().find(|row| row.iter().skip(header.len()).any(|it| !it.is_empty()))
            {
                Some(row) => Err(format!("line {} has more cells than the header", line(row))),
                None if sheet.rows.is_empty() => Err("it has no line below its header".into()),
                None => Ok(sheet),
            };
        }
        Err(format!("it needs a header line with the column {}", names.join(" or ")))
    }

    fn names(&self) -> String {
        format!("{:.200}", self.header.join(", "))
    }

    fn column(&self, name: &str) -> Result<usize, String> {
        match Vec::from_iter((0..self.header.len()).filter(|at| self.header[*at] == key(name)))[..] {
            [column] => Ok(column),
            [] => Err(format!("it has no column {name}, only {}", self.names())),
            _ => Err(format!("it has the column {name} twice")),
        }
    }

    fn fault(&self, row: &StringRecord, column: usize, why: &str) -> String {
        let cell = format!("{:.40}", row.get(column).unwrap_or_default());
        format!("line {}: {} is {cell:?}: {why}", line(row), self.header[column])
    }

    fn number(&self, row: &StringRecord, column: usize) -> Result<f64, String> {
        // After a space, the reader leaves a cell its quotes.
        let cell = row.get(column).unwrap_or_default().trim_matches('"');
        let is_thousands =
            |(whole, rest): (&str, &str)| rest.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0";
        let has_decimal_commas = self.delimiter == b';';
        if cell.split_once(if has_decimal_commas { '.' } else { ',' }).is_some_and(is_thousands) {
            return Err(self.fault(
                row,
                column,
                &format!(
                    "that may be thousands or a decimal: write 1250, or 1{}250 for a decimal",
                    if has_decimal_commas { ',' } else { '.' }
                ),
            ));
        }
        let number = cell.replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
        number.ok_or_else(|| self.fault(row, column, "write a number of 0 or more, such as 1250 or 0.5"))
    }

    fn time(&self, row: &StringRecord, column: usize, unit: f64) -> Result<Duration, String> {
        let time = Duration::from_millis((self.number(row, column)? * unit * 1000.0).round() as u64);
        let too_late = || self.fault(row, column, "that is over 366 days; count from the start of the trace");
        Some(time).filter(|time| *time <= LONGEST).ok_or_else(too_late)
    }
}

/// The reader says that a row starts at the blank lines before it.
fn skip_blank_lines(row: &mut StringRecord, text: &str) {
    let Some(mut position) = row.position().cloned() else { return };
    let blank =
        text.as_bytes().iter().skip(position.byte() as usize).take_while(|byte| **byte == b'\n').count();
    position.set_line(position.line() + blank as u64);
    row.set_position(Some(position));
}

fn line(row: &StringRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Result<Vec<(u64, f64)>, String> {
        signal(text.as_bytes(), None)
            .map(|(curve, _)| curve.0.into_iter().map(|(at, it)| (at.as_secs(), it)).collect())
    }

    #[test]
    fn a_trace_is_the_same_however_it_was_saved() {
        for text in [
            "minute,requests\n0,2.5\n1,1200\n",
            "\u{feff}Minute;Requests\r\n0;2,5\r\n1;1200\r\n;\r\n",
            "Exported load\n\n requests \t minute\n1.2e3\t1\n\"2.5\"\t0",
            "#,minute,requests\n#1,0, \"2.5\"\n# a remark\n#2,1,1200\n",
            "# by the second\nsecond,requests,\n0,2.5,\n\nsecond,requests,\n60,1200,\n",
        ] {
            assert_eq!(values(text), Ok(vec![(0, 2.5), (60, 1200.0)]), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        assert!(values("minute,requests\n0,1\n\n\n# c\n\n#N/A,1\n").unwrap_err().starts_with("line 7"));
        for (text, words) in [
            ("", "a header line"),
            ("minute,requests\n", "no line below"),
            ("minute,a,b\n0,1,2", "`column`"),
            ("minute,requests\n0,1\n1,1,200", "line 3 has more cells"),
            ("minute,requests\n0,\"1,200\"", "line 2: requests is \"1,200\""),
            ("minute;requests\n0;1.200", "thousands"),
            ("minute,requests\n0,NaN", "line 2"),
            ("minute,requests\n0,1\n1", "line 3: requests is \"\""),
            ("minute,requests\n0,1\n0,2", "another value"),
            ("second,requests\n1894017600,1", "over 366 days"),
        ] {
            let error = values(text).unwrap_err();
            assert!(error.contains(words), "{text}: {error}");
        }
    }
}
