//! What update handlers and lifecycle policies ask the host to do, and the operator's grants that allow it.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::placeholders::{self, Values};
use crate::policy::Kind;
use crate::ports::backend::RESERVED_PREFIX;
use crate::time::optional_duration;
use crate::urls::origin_of;
use crate::{Labels, Table, credential, is_default};

/// The most effects in one answer.
pub const MAX_EFFECTS: usize = 16;
/// How long an effect may take if it does not say.
pub const DEFAULT_EFFECT_TIMEOUT: Duration = Duration::from_secs(300);
/// How much of a command's output streams, or of a reply's body, is kept.
pub const MAX_EFFECT_OUTPUT: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    #[serde(flatten)]
    pub request: Request,
    #[serde(default, with = "optional_duration", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

impl Effect {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_EFFECT_TIMEOUT)
    }
}

/// An effect's kind and details. It is written as `{"exec": {…}}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Exec(Exec),
    Http(Http),
    /// Changes the machine's labels, and its node's if it has one.
    Label {
        #[serde(default)]
        set: Labels,
        #[serde(default)]
        remove: Vec<String>,
    },
    /// Closes the machine's node to new tasks, and ends once assignments have settled.
    Cordon {},
    /// Moves all tasks off the machine's node, and ends once they have stopped.
    Drain {},
}

impl Request {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Exec(_) => "exec",
            Self::Http(_) => "http",
            Self::Label { .. } => "label",
            Self::Cordon {} => "cordon",
            Self::Drain {} => "drain",
        }
    }

    /// Refuses an effect that a policy of this kind may not ask for.
    pub fn check_kind(&self, kind: Kind) -> Result<(), String> {
        match self {
            Self::Cordon {} | Self::Drain {} if kind != Kind::Update => {
                Err(format!("only an update handler may ask for a {} effect", self.kind()))
            }
            _ => Ok(()),
        }
    }

    /// Refuses to change one of Reeve's labels. `is_reserved` tells any that the group adds to those.
    pub fn check_labels(&self, is_reserved: impl Fn(&str) -> bool) -> Result<(), String> {
        let Self::Label { set, remove } = self else { return Ok(()) };
        match set.keys().chain(remove).find(|key| key.starts_with(RESERVED_PREFIX) || is_reserved(key)) {
            Some(key) => Err(format!("the label {key:?} is Reeve's own")),
            None => Ok(()),
        }
    }
}

/// Runs a program on the leader, without a shell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Labels,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdin: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Http {
    /// Without one, `POST` if there is a body, else `GET`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub method: Option<String>,
    pub url: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: Labels,
    #[serde(default, skip_serializing_if = "is_default")]
    pub body: Option<String>,
    /// A JSON body. Placeholders in its strings are filled in before it is encoded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub json: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExecOutput {
    /// 128 plus the signal's number if a signal ended the command.
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HttpOutput {
    pub status: u16,
    /// With names in lower case.
    pub headers: Labels,
    pub body: String,
}

/// What came of an effect, as its handler gets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EffectResult {
    pub kind: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Output(Value),
    Error(String),
}

/// The `[allow]` table of a sidecar.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// Programs, spelled exactly as the policy spells them.
    pub exec: Vec<String>,
    /// Origins. `{{reeve.ip}}` and `{{reeve.port}}` stand for the disrupted machine's.
    pub http: Vec<String>,
    /// The secrets that are filled in: `NAME` for `{{reeve.secret.NAME}}`, or `swarm_token`.
    /// A loaded policy also has those that its sidecar's settings name.
    pub secrets: Vec<String>,
}

impl Grants {
    /// Also grants the secrets whose placeholders are in a sidecar's `settings`.
    pub fn add_secrets_in(&mut self, settings: &Table) {
        let names = settings.values().flat_map(placeholders::names_in_json);
        let granted: BTreeSet<_> =
            names.filter_map(grant_for).map(String::from).chain(self.secrets.drain(..)).collect();
        self.secrets.extend(granted);
    }

    /// Says why `request` is not allowed, if it is not. `values` need not hold the secrets: none
    /// may choose a program or an origin.
    pub fn check(&self, request: &Request, values: &Values) -> Result<(), String> {
        self.check_content(request, values)?;
        match request {
            Request::Exec(exec) => self.check_exec(exec),
            Request::Http(http) => self.check_origin(&origin_of(&http.url, values)?, values),
            Request::Label { .. } | Request::Cordon {} | Request::Drain {} => Ok(()),
        }
    }

    /// The part of [`Self::check`] that is about placeholders and credentials.
    pub fn check_content(&self, request: &Request, values: &Values) -> Result<(), String> {
        if !matches!(request, Request::Exec(_) | Request::Http(_)) {
            return Ok(());
        }
        let content = json!(request);
        placeholders::check_json(&content).map_err(|error| error.to_string())?;
        for name in placeholders::names_in_json(&content) {
            if let Some(grant) = grant_for(name).filter(|grant| self.secrets.iter().all(|it| it != grant)) {
                return Err(format!(
                    "{{{{reeve.{name}}}}} is not granted: add `secrets = [{grant:?}]` under [allow] in the policy's sidecar"
                ));
            }
        }
        match request {
            Request::Http(http) => {
                credential::check(&http.url, &http.headers, &json!([http.body, http.json]), values)
            }
            _ => Ok(()),
        }
    }

    fn check_origin(&self, url: &Url, values: &Values) -> Result<(), String> {
        let granted = |grant: &String| origin_of(grant, values).is_ok_and(|it| it.origin() == url.origin());
        if self.http.iter().any(granted) {
            return Ok(());
        }
        let origin = url.origin().ascii_serialization();
        Err(format!("{origin} is not granted: add it to `http` under [allow] in the policy's sidecar"))
    }

    fn check_exec(&self, exec: &Exec) -> Result<(), String> {
        let program = exec.command.first().ok_or("an exec effect needs a command")?;
        if !self.exec.contains(program) {
            return Err(format!(
                "{program:?} is not granted: add it to `exec` under [allow] in the policy's sidecar"
            ));
        }
        // These decide which code runs, so setting one would get around the grant.
        let picks_code = |name: &&String| {
            matches!(name.as_str(), "PATH" | "BASH_ENV" | "ENV")
                || name.starts_with("LD_")
                || name.starts_with("DYLD_")
        };
        match exec.env.keys().find(picks_code) {
            Some(name) => Err(format!("an exec effect may not set {name}")),
            None => Ok(()),
        }
    }
}

/// What stands in `secrets` for a placeholder, if it needs a grant.
fn grant_for(placeholder: &str) -> Option<&str> {
    placeholders::is_secret(placeholder)
        .then(|| placeholders::secret_name(placeholder).unwrap_or(placeholder))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(url: &str) -> bool {
        let origins = ["https://cmdb.example.com", "http://{{reeve.ip}}:{{reeve.port}}"];
        let secrets = vec!["key".into(), "host".into()];
        let grants = Grants { http: origins.map(String::from).into(), secrets, ..Default::default() };
        let mut values = Values::default();
        values.set("ip", "127.0.0.1");
        values.set("port", 8000);
        grants.check(&Request::Http(Http { url: url.into(), ..Default::default() }), &values).is_ok()
    }

    #[test]
    fn a_grant_covers_one_origin() {
        assert!(allows("https://CMDB.example.com:443/a?key={{reeve.secret.key}}"));
        assert!(allows("http://{{reeve.ip}}:{{reeve.port}}/reload"));
        for url in [
            "http://cmdb.example.com/",
            "https://cmdb.example.com:8443/",
            "https://cmdb.example.com.example.org/",
            "https://cmdb.example.com@example.org/",
            "https://example.org\\@cmdb.example.com/",
            "https://{{reeve.secret.host}}/",
            "http://127.0.0.1:8001/",
            "file:///etc/passwd",
        ] {
            assert!(!allows(url), "{url}");
        }
    }

    #[test]
    fn only_the_secrets_that_a_sidecar_names_are_filled_in() {
        let (exec, http) = (vec!["backup".into()], vec!["https://a.example".into()]);
        let mut grants = Grants { exec, http, secrets: vec!["listed".into()] };
        grants.add_secrets_in(
            json!({"headers": {"X": ["Bearer {{ reeve.secret.set }}"]}}).as_object().unwrap(),
        );
        for request in [
            r#"{"exec": {"command": ["backup", "TEXT"]}}"#,
            r#"{"exec": {"command": ["backup"], "env": {"A": "TEXT"}}}"#,
            r#"{"exec": {"command": ["backup"], "stdin": "TEXT"}}"#,
            r#"{"http": {"url": "https://a.example/?a=TEXT"}}"#,
            r#"{"http": {"url": "https://me:TEXT@a.example"}}"#,
            r#"{"http": {"url": "https://a.example", "headers": {"A": "TEXT"}}}"#,
            r#"{"http": {"url": "https://a.example", "body": "TEXT"}}"#,
            r#"{"http": {"url": "https://a.example", "json": {"a": [{"b": "TEXT"}]}}}"#,
        ] {
            let check = |text: &str| {
                grants
                    .check(&serde_json::from_str(&request.replace("TEXT", text)).unwrap(), &Values::default())
            };
            assert_eq!(check("{{reeve.secret.listed}}{{reeve.secret.set}}{{reeve.swarm_manager}}"), Ok(()));
            for (text, advice) in [
                ("{{reeve.secret.set}}{{reeve.secret.other}}", "add `secrets = [\"other\"]` under [allow]"),
                ("{{reeve.swarm_token}}", "add `secrets = [\"swarm_token\"]`"),
                ("{{reeve.secret.prod/db}}", "is not a placeholder"),
            ] {
                assert!(check(text).unwrap_err().contains(advice), "{text} in {request}");
            }
        }
    }

    #[test]
    fn a_grant_covers_one_program_and_no_other_code() {
        let grants = Grants { exec: vec!["/bin/backup".into()], ..Default::default() };
        let check = |program: &str, variable: &str| {
            let env = [(variable.to_owned(), "x".to_owned())].into();
            let exec = Exec { command: vec![program.into()], env, ..Default::default() };
            grants.check(&Request::Exec(exec), &Values::default())
        };
        assert_eq!(check("/bin/backup", "MODE"), Ok(()));
        assert!(check("/bin/backup2", "MODE").unwrap_err().contains("[allow]"));
        assert!(check("/bin/backup", "LD_PRELOAD").is_err());
    }
}
