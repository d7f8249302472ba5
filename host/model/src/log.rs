//! A machine's output, a page at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{Digest, GroupName, MachineId};

/// The most output that one page holds.
pub const MAX_LOG_PAGE: usize = 256 * 1024;

/// What a backend has read. A page starts where a line does, so that no cursor can cut a secret
/// into parts too short to be hidden.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogPage {
    pub text: String,
    /// Where the next page starts, in the backend's own terms.
    pub cursor: String,
}

impl LogPage {
    /// For a backend that has only the last lines. The cursor tells which line was the last before.
    pub fn of_tail(tail: &str, after: Option<&str>) -> Self {
        let lines: Vec<_> = tail.lines().collect();
        let mark =
            |end: usize| Digest::of(lines[end.saturating_sub(3)..end].join("\n").as_bytes()).to_string();
        let start = after.and_then(|after| (1..=lines.len()).rfind(|end| mark(*end) == after)).unwrap_or(0);
        Self {
            text: lines[start..].iter().flat_map(|line| [line, "\n"]).collect(),
            cursor: mark(lines.len()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MachineLog {
    pub group: GroupName,
    pub machine: MachineId,
    /// With secrets hidden.
    pub text: String,
    /// Send it as `after` to get what follows.
    pub cursor: String,
    /// The group no longer has the machine.
    pub ended: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_gives_each_line_once() {
        let first = LogPage::of_tail("a\nb\nc\nd", None);
        assert_eq!(first.text, "a\nb\nc\nd\n");
        assert_eq!(LogPage::of_tail("a\nb\nc\nd", Some(&first.cursor)).text, "");
        assert_eq!(LogPage::of_tail("b\nc\nd\nd\ne", Some(&first.cursor)).text, "d\ne\n");
        assert_eq!(LogPage::of_tail("x\ny", Some(&first.cursor)).text, "x\ny\n");
    }
}
