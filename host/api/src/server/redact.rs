//! What only an admin is shown: the values of policies' settings, and the parts of messages that
//! may quote a credential from a sidecar or a group file. A limited token sees only its own groups.

use std::cmp::Reverse;

use reeve_model::event::Event;
use reeve_model::policy::{DepartureReason, PolicyInfo, PolicySet};
use reeve_model::status::{Explanation, GroupStatus, MachineStatus, Plan, RolloutEntry, Status};
use reeve_model::token::Scope;
use serde_json::Value;

use super::auth::View;

const HIDDEN: &str = "[hidden]";
/// Shorter settings, such as `5s` or `last`, also occur in messages that do not quote them.
const MIN_QUOTED_LENGTH: usize = 6;

/// An answer that has something to hide from a reader.
pub trait Redact: Sized {
    fn redact(&mut self, redactor: &Redactor);

    /// Leaves out the groups beyond a limited scope.
    fn narrow(&mut self, _: &Scope) {}

    /// The answer as a caller may see it.
    fn shown_to(mut self, view: &View, policies: &PolicySet) -> Self {
        if view.scope.is_limited() {
            self.narrow(&view.scope);
        }
        if !view.sees_settings {
            self.redact(&Redactor::new(policies.in_order().iter().map(|policy| policy.info())));
        }
        self
    }
}

pub struct Redactor {
    /// The sidecars' settings, longest first, so that one that contains another is hidden whole.
    settings: Vec<String>,
}

impl Redactor {
    fn new<'a>(policies: impl Iterator<Item = &'a PolicyInfo>) -> Self {
        let mut settings = Vec::new();
        for info in policies {
            let is_public = |text: &str| {
                info.allow.exec.iter().any(|program| program == text)
                    || DepartureReason::ALL.iter().any(|reason| reason.as_str() == text)
                    || ["arrival", "disruption", "departure"].contains(&text)
            };
            // The last word is the credential in `Bearer TOKEN` and `--password=TOKEN`.
            let quotable = info.settings.values().flat_map(strings_in).flat_map(|text| {
                [text, text.trim_end_matches('=').rsplit([' ', '=']).next().unwrap_or_default()]
            });
            let private = quotable.filter(|text| text.len() >= MIN_QUOTED_LENGTH && !is_public(text));
            // Each also as it stands in a message that has been cut.
            settings.extend(
                private.flat_map(|text| [text.into(), cut(text), cut(&text.escape_debug().to_string())]),
            );
        }
        settings.sort_by_cached_key(|text| (Reverse(text.len()), text.clone()));
        settings.dedup();
        Self { settings }
    }

    fn hide_in<'a>(&self, messages: impl IntoIterator<Item = &'a mut String>) {
        for message in messages {
            *message = cut(message);
            self.hide_settings(message);
        }
    }

    fn hide_settings(&self, text: &mut String) {
        for setting in &self.settings {
            if text.contains(setting) {
                *text = text.replace(setting, HIDDEN);
            }
        }
    }
}

fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(table) => table.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

/// Takes out what can be told by its form, whichever file it came from.
fn cut(text: &str) -> String {
    let lines = text.split('\n').map(|line| with_only_origins(&without_file_error(line)));
    lines.collect::<Vec<_>>().join("\n")
}

/// Cuts a line after `NAME.toml:LINE:COLUMN: `. The reason for rejecting a sidecar quotes values
/// that no loaded policy has, and events keep it long after the file is fixed.
fn without_file_error(line: &str) -> String {
    let place_end = line.match_indices(".toml").find_map(|(at, ending)| {
        let rest = line[at + ending.len()..].trim_start_matches(|c: char| c == ':' || c.is_ascii_digit());
        let end = line.len() - rest.len();
        (line[..end].ends_with(':') && rest.starts_with(' ')).then_some(end)
    });
    place_end.map_or_else(|| line.to_owned(), |end| format!("{} {HIDDEN}", &line[..end]))
}

/// Cuts each URL down to its origin. Services take credentials in every other part.
fn with_only_origins(mut line: &str) -> String {
    let mut shown = String::new();
    while let Some((before, after)) = line.split_once("://") {
        let word = after.split(char::is_whitespace).next().unwrap_or_default();
        let url = word.trim_end_matches([':', ';', ',', '.', ')', '"', '\'', '`']);
        let (authority, rest) = url.split_at(url.find(['/', '?', '#']).unwrap_or(url.len()));
        let host = authority.rsplit('@').next().unwrap_or_default();
        shown += &match rest {
            "" | "/" => format!("{before}://{host}{rest}"),
            // A password with a slash in it, which makes its start look like the host.
            _ if rest.contains('@') => format!("{before}://{HIDDEN}"),
            _ => format!("{before}://{host}/{HIDDEN}"),
        };
        line = &after[url.len()..];
    }
    shown + line
}

impl Redact for Status {
    fn narrow(&mut self, scope: &Scope) {
        self.groups.retain(|group| scope.covers(&group.name));
        self.unmanaged.retain(|group, _| scope.covers(group));
        // These may name any group.
        self.warnings.clear();
        self.policies.iter_mut().for_each(|policy| policy.error = None);
    }

    fn redact(&mut self, redactor: &Redactor) {
        for policy in &mut self.policies {
            policy.info.settings.values_mut().for_each(|value| *value = HIDDEN.into());
            policy.info.allow.http.iter_mut().for_each(|origin| *origin = with_only_origins(origin));
            redactor.hide_in(&mut policy.error);
        }
        for host in &mut self.hosts {
            redactor
                .hide_in(host.copies.values_mut().flat_map(|copy| &mut copy.error).chain(&mut host.problem));
        }
        redactor.hide_in(self.warnings.iter_mut().chain(self.unmanaged.values_mut()));
        self.groups.redact(redactor);
    }
}

impl Redact for GroupStatus {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.hide_in(self.waiting_on.iter_mut().chain(&mut self.warnings));
        redactor.hide_in(self.conditions.iter_mut().map(|condition| &mut condition.message));
        for failure in self.halted.iter_mut().chain(&mut self.undone) {
            redactor.hide_in(failure.log.iter_mut().chain([&mut failure.cause]));
        }
        redactor.hide_in(self.signals.iter_mut().flat_map(|signal| &mut signal.error));
        let handlers = self.disruptions.iter_mut().flat_map(|disruption| &mut disruption.handlers);
        let handlers = handlers.chain(self.lifecycle.iter_mut().flat_map(|run| &mut run.handlers));
        redactor.hide_in(handlers.map(|handler| &mut handler.message));
        self.machines.redact(redactor);
    }
}

impl Redact for MachineStatus {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.hide_in(&mut self.detail);
    }
}

impl Redact for Event {
    fn redact(&mut self, redactor: &Redactor) {
        let answers = self.answers.iter_mut().map(|answer| &mut answer.message);
        redactor.hide_in(answers.chain([&mut self.message]));
    }
}

impl Redact for Explanation {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.hide_in(&mut self.summary);
        for decision in &mut self.decisions {
            let answers = decision.answers.iter_mut().map(|answer| &mut answer.message);
            redactor.hide_in(answers.chain([&mut decision.verdict]));
        }
        self.events.redact(redactor);
    }
}

impl Redact for String {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.hide_in([self]);
    }
}

/// A machine's output, for a caller who may see the group's file. Its URLs hold nothing that the file does not.
pub struct Output(pub String);

impl Redact for Output {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.hide_settings(&mut self.0);
    }
}

impl Redact for Plan {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.hide_in(self.steps.iter_mut().flat_map(|step| &mut step.note).chain(&mut self.notes));
    }
}

impl Redact for RolloutEntry {
    fn redact(&mut self, redactor: &Redactor) {
        redactor.hide_in(&mut self.cause);
    }
}

impl<T: Redact> Redact for Vec<T> {
    fn redact(&mut self, redactor: &Redactor) {
        self.iter_mut().for_each(|item| item.redact(redactor));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(message: &str) -> String {
        let settings = json!({
            "command": ["/bin/backup", "--password=hunter2"],
            "headers": {"authorization": "Bearer c2VjcmV0=="},
            "key": "a \"quoted\" b",
            "reasons": ["update"],
            "mode": "ask",
        });
        let info = json!({"allow": {"exec": ["/bin/backup"]}, "settings": settings});
        let info: PolicyInfo = serde_json::from_value(info).unwrap();
        let mut message = message.to_owned();
        Redactor::new([&info].into_iter()).hide_in([&mut message]);
        message
    }

    #[test]
    fn a_quoted_setting_is_hidden_and_what_is_public_anyway_is_not() {
        assert_eq!(shown("/bin/backup said: hunter2 is wrong"), "/bin/backup said: [hidden] is wrong");
        assert_eq!(shown("401: no token c2VjcmV0"), "401: no token [hidden]");
        assert_eq!(shown(r#"found "a \"quoted\" b""#), r#"found "[hidden]""#);
        assert_eq!(shown("ask before an update"), "ask before an update");
    }

    #[test]
    fn a_url_keeps_only_its_origin() {
        for (message, expected) in [
            ("https://me:p@ss@example.com: refused", "https://example.com: refused"),
            ("(http://a:1/hooks/T0/key), http://b?key=é", "(http://a:1/[hidden]), http://b/[hidden]"),
            ("postgres://me:12/34@db/main\nnext", "postgres://[hidden]\nnext"),
            ("host http://127.0.0.1:7370/: down ://", "host http://127.0.0.1:7370/: down ://"),
        ] {
            assert_eq!(shown(message), expected);
        }
    }

    #[test]
    fn a_rejected_sidecar_keeps_only_the_place_of_its_mistake() {
        assert_eq!(shown("rejected: a.toml:3:1: found \"x\""), "rejected: a.toml:3:1: [hidden]");
        assert_eq!(shown("a.toml: found \"x\"\nnext"), "a.toml: [hidden]\nnext");
        assert_eq!(shown("a.toml is fine"), "a.toml is fine");
    }
}
