//! Everything that the commands print. Names and messages come from policies, machines and
//! services, so no text reaches a terminal without passing through here.

mod page;

use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use reeve_model::time::{Timestamp, format_duration};
use serde::Serialize;

pub use self::page::{Page, Text, Tone};

static READER_GONE: AtomicBool = AtomicBool::new(false);

/// The `--json` of reading commands.
#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `value`, as JSON or as `describe` lays it out.
    pub fn show<T: Serialize + ?Sized>(self, value: &T, describe: impl FnOnce(&mut Page, &T)) -> Result<()> {
        if self.json {
            return write(json_text(serde_json::to_string_pretty(value)?).as_bytes());
        }
        let mut page = Page::default();
        describe(&mut page, value);
        page.print()
    }
}

/// Writes to standard output. A reader that has gone is no error, and changes no exit code:
/// `reeve apply --wait | head -1` still tells how the rollout ended.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => READER_GONE.store(true, Ordering::Relaxed),
        written => written.context("cannot write to standard output")?,
    }
    Ok(())
}

/// Whether there is no point in printing more.
pub fn reader_gone() -> bool {
    READER_GONE.load(Ordering::Relaxed)
}

/// Prints one line.
pub fn say(text: &str) -> Result<()> {
    write(format!("{}\n", sanitize(text)).as_bytes())
}

/// Prints a value as one line of a stream.
pub fn json_line(value: &impl Serialize) -> Result<()> {
    write(json_text(serde_json::to_string(value)?).as_bytes())
}

/// JSON escapes only some of what a terminal obeys. The rest can only be inside strings.
fn json_text(mut json: String) -> String {
    if !json.is_ascii() || json.contains('\x7f') {
        json = replace(&json, |c| c != '\n' && needs_escape(c), |c| format!("\\u{:04x}", u32::from(c)));
    }
    json + "\n"
}

/// Says why nothing is being printed, where it does not disturb what a script reads.
pub fn notice(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

pub fn error(message: &str) {
    let label = console::style("error:").for_stderr().red().bold();
    let lines: Vec<_> = message.lines().map(sanitize).collect();
    // With standard error closed as well, there is no one left to tell.
    let _ = writeln!(std::io::stderr(), "{label} {}", lines.join("\n"));
}

/// One line of text in which nothing moves the cursor, recolours or reorders.
pub fn sanitize(text: &str) -> String {
    replace(text, needs_escape, |c| if c == '\t' { " ".into() } else { c.escape_default().to_string() })
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace(text: &str, harmful: impl Fn(char) -> bool, escape: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if harmful(c) { safe += &escape(c) } else { safe.push(c) }
    }
    safe
}

/// A span in its two largest units, such as `3d4h` or `12s`.
pub fn short_duration(span: Duration) -> String {
    let seconds = span.as_secs();
    let step = match seconds {
        0..3600 => 1,
        3600..86_400 => 60,
        _ => 3600,
    };
    format_duration(Duration::from_secs(seconds - seconds % step))
}

/// A time in the user's zone, to the second.
pub fn local_time(at: Timestamp) -> String {
    match i64::try_from(at.0).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok()) {
        Some(time) => {
            jiff::tz::TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string()
        }
        None => at.to_string(),
    }
}

pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Such as `1 machine` or `3 machines`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_obeys_is_left_in_text() {
        assert_eq!(sanitize("a\x1b[2Jb\r\n\u{9b}\u{202e}\té"), "a\\u{1b}[2Jb\\r\\n\\u{9b}\\u{202e} é");
    }

    #[test]
    fn nothing_that_a_terminal_obeys_is_left_in_json() {
        let printed =
            ["a", "\x1b", "\x7f", "é\u{202e}"].map(|text| json_text(serde_json::json!(text).to_string()));
        assert_eq!(printed, ["\"a\"\n", "\"\\u001b\"\n", "\"\\u007f\"\n", "\"é\\u202e\"\n"]);
    }

    #[test]
    fn spans_keep_their_two_largest_units() {
        let spans = [0, 59, 61, 3725, 90_061].map(|seconds| short_duration(Duration::from_secs(seconds)));
        assert_eq!(spans, ["0s", "59s", "1m1s", "1h2m", "1d1h"]);
    }
}
