//! What an update handler asks the host to do, and what comes of it.

use serde::Deserialize;
use serde_json::Value;

use crate::{Duration, Labels};

/// The most characters of an output that are quoted in a message.
const EXCERPT_CHARACTERS: usize = 400;

/// Something for the host to do. It runs at least once, and may arrive late.
///
/// The host fills in `{{reeve.NAME}}` placeholders, secrets among them, as it runs the effect.
#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    /// What to do.
    pub request: Request,
    /// How long it may take. `None` means the host's default.
    pub timeout: Option<Duration>,
}

/// An effect's kind and details.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Runs a program. It needs the operator's grant.
    Exec(Exec),
    /// Sends a request. It needs the operator's grant.
    Http(Http),
    /// Changes the machine's labels, and its node's if it has one.
    Label {
        /// The labels to add or change.
        set: Labels,
        /// The keys to remove.
        remove: Vec<String>,
    },
    /// Closes the machine's node to new tasks, and ends once assignments have settled.
    Cordon,
    /// Moves all tasks off the machine's node, and ends once they have stopped.
    Drain,
    /// An effect that is newer than this SDK.
    Other {
        /// Its kind.
        kind: String,
        /// Its details.
        request: Value,
    },
}

impl From<Request> for Effect {
    fn from(request: Request) -> Self {
        Self { request, timeout: None }
    }
}

/// A program to run on the leader, without a shell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exec {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Variables to add to its environment.
    pub env: Labels,
    /// Its standard input.
    pub stdin: String,
}

impl Exec {
    /// A program and its arguments.
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

impl From<Exec> for Effect {
    fn from(exec: Exec) -> Self {
        Request::Exec(exec).into()
    }
}

/// An HTTP request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Http {
    /// Without one, `POST` if there is a body, else `GET`.
    pub method: Option<String>,
    /// Where it goes.
    pub url: String,
    /// Its headers.
    pub headers: Labels,
    /// A body of text.
    pub body: Option<String>,
    /// A JSON body, in place of `body`. Placeholders are filled in before it is encoded.
    pub json: Option<Value>,
}

impl Http {
    /// A `GET` request.
    pub fn get(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    /// A `POST` request with a JSON body.
    pub fn post(url: impl Into<String>, json: Value) -> Self {
        Self { json: Some(json), ..Self::get(url) }
    }
}

impl From<Http> for Effect {
    fn from(http: Http) -> Self {
        Request::Http(http).into()
    }
}

/// JSON text in which the host finds no placeholder.
///
/// Use it to pass on what others wrote. A changed field may hold `{{reeve.secret.NAME}}`, and
/// would otherwise be sent with the secret filled in.
pub fn literal_json(value: &Value) -> String {
    // Two opening braces meet only inside a string, where the escape means the same.
    value.to_string().replace("{{", "{\\u007b")
}

/// What came of an [`Effect`].
#[derive(Clone, Debug, PartialEq)]
pub enum EffectResult {
    /// The program ran, whatever its exit code.
    Exec(ExecOutput),
    /// The server replied, whatever the status.
    Http(HttpOutput),
    /// The labels are changed.
    Label,
    /// The node is closed to new tasks.
    Cordon,
    /// The node's tasks have stopped.
    Drain,
    /// The output of an effect that is newer than this SDK.
    Other {
        /// The effect's kind.
        kind: String,
        /// Its output.
        output: Value,
    },
    /// There is no output: the effect timed out, could not run, or followed one that failed.
    Error {
        /// The effect's kind.
        kind: String,
        /// What went wrong.
        message: String,
    },
}

/// How a program ended.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ExecOutput {
    /// 128 plus the signal's number if a signal ended it.
    pub exit_code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl ExecOutput {
    /// The end of its standard error, or else of its standard output, short enough for a message.
    pub fn excerpt(&self) -> &str {
        let text = if self.stderr.trim().is_empty() { self.stdout.trim() } else { self.stderr.trim() };
        text.char_indices().nth_back(EXCERPT_CHARACTERS - 1).map_or(text, |(start, _)| &text[start..])
    }
}

/// A server's reply.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct HttpOutput {
    /// Its status code.
    pub status: u16,
    /// Its headers, with names in lower case.
    pub headers: Labels,
    /// Its body.
    pub body: String,
}

impl HttpOutput {
    /// The start of its body, short enough for a message.
    pub fn excerpt(&self) -> &str {
        let text = self.body.trim();
        text.char_indices().nth(EXCERPT_CHARACTERS).map_or(text, |(end, _)| &text[..end])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn literal_json_means_the_same_and_holds_no_placeholder() {
        let value = json!({"a": {"{{reeve.ip}}": "{{{reeve.secret.key}} \\{{{{ reeve.port }}"}});
        let text = literal_json(&value);
        assert!(!text.contains("{{"), "{text}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
    }

    #[test]
    fn excerpts_are_cut_between_characters() {
        let text = format!("start{}end", "é".repeat(1000));
        let exec = ExecOutput { stderr: text.clone(), ..ExecOutput::default() };
        let http = HttpOutput { body: text, ..HttpOutput::default() };
        assert!(exec.excerpt().ends_with("end") && http.excerpt().starts_with("start"));
        assert_eq!(
            [exec.excerpt(), http.excerpt()].map(|text| text.chars().count()),
            [EXCERPT_CHARACTERS; 2]
        );
    }
}
