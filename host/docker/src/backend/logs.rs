//! A container's output, a page at a time. The cursor is the engine's stamp on the last line.

use bollard::query_parameters::LogsOptions;
use futures::TryStreamExt;
use jiff::Timestamp;
use reeve_model::log::{LogPage, MAX_LOG_PAGE};

/// How many lines a first page has at most.
const FIRST_LINES: usize = 1000;

pub async fn page(
    docker: bollard::Docker,
    id: &str,
    after: Option<&str>,
) -> Result<LogPage, bollard::errors::Error> {
    let after = after.and_then(|cursor| cursor.parse::<Timestamp>().ok());
    let options = LogsOptions {
        stdout: true,
        stderr: true,
        timestamps: true,
        since: after.and_then(|it| i32::try_from(it.as_second()).ok()).unwrap_or_default().max(0),
        tail: if after.is_some() { "all".into() } else { FIRST_LINES.to_string() },
        ..Default::default()
    };
    let (mut text, mut last) = (String::new(), after);
    let mut chunks = docker.logs(id, Some(options));
    while let Some(chunk) = chunks.try_next().await? {
        for line in String::from_utf8_lossy(chunk.as_ref()).split_inclusive('\n') {
            let stamped = line.split_once(' ').and_then(|(stamp, rest)| Some((stamp.parse().ok()?, rest)));
            let (stamp, line) = stamped.map_or((last, line), |(stamp, rest)| (Some(stamp), rest));
            if after.is_none() || stamp > after {
                text += line;
                last = last.max(stamp);
            }
        }
        if text.len() > MAX_LOG_PAGE {
            if after.is_some() {
                break;
            }
            let excess = text.ceil_char_boundary(text.len() - MAX_LOG_PAGE);
            text.drain(..text[excess..].find('\n').map_or(excess, |at| excess + at + 1));
        }
    }
    Ok(LogPage { text, cursor: last.map(|stamp| stamp.to_string()).unwrap_or_default() })
}
