//! What a scenario's commands and HTTP services answer.

use reeve_model::Table;
use reeve_model::input::scripted_outcome;
use reeve_model::ports::backend::BackendError;
use serde::Deserialize;

use super::range::Range;
use crate::world::Program;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    /// A program, as the policy spells it.
    pub command: Option<String>,
    /// The start of a URL, as the policy spells it.
    pub url: Option<String>,
    takes: Option<Range>,
    /// For each machine, run by run. The last repeats.
    results: Vec<Table>,
}

impl Reply {
    /// The program and its name in the world. The error is the rest of a key, and what is wrong there.
    pub fn program(&self) -> Result<(String, Program), (String, String)> {
        let refuse = |key: &str, message: &str| Err((key.to_owned(), message.to_owned()));
        let (kind, name) = match (&self.command, &self.url) {
            (Some(command), None) => ("exec", command),
            (None, Some(url)) if url.contains("://") => ("http", url),
            (None, Some(_)) => return refuse(".url", "write it with its scheme, such as \"https://\""),
            _ => return refuse("", "a reply needs either `command` or `url`"),
        };
        if self.results.is_empty() {
            return refuse(".results", "give at least one result");
        }
        let outcome = |(n, given)| {
            scripted_outcome(kind, given).map_err(|error| match error {
                BackendError::Invalid { key: Some(key), message } => {
                    (format!(".results[{n}].{key}"), message)
                }
                other => (format!(".results[{n}]"), other.to_string()),
            })
        };
        let outcomes = self.results.iter().enumerate().map(outcome).collect::<Result<_, _>>()?;
        let takes = self.takes.as_ref().map_or(Program::default().takes, |range| range.0.clone());
        Ok((name.clone(), Program { takes, outcomes, ..Program::default() }))
    }
}
