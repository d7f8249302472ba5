//! Running a provider for one call, and what its exit means.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use reeve_model::ids::Location;
use reeve_model::placeholders::{Values, names_in_json, secret_name};
use reeve_model::ports::backend::{BackendError, invalid};
use reeve_model::ports::local::Secrets;
use reeve_model::spec::Provider;
use reeve_model::{Labels, Table, words};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use crate::command::{Orphan, Run};
use crate::os::child;

/// The version of the requests.
const VERSION: u32 = 1;
/// `EX_DATAERR` and `EX_UNAVAILABLE` of `sysexits.h`.
const REFUSED: i32 = 65;
const NO_CAPACITY: i32 = 69;

/// Room for a listing of some 100,000 machines.
const MAX_REPLY: usize = 64 << 20;
/// How much of the end of its error stream a failed call is quoted with.
const MAX_MESSAGE: usize = 1024;
/// How many calls of each kind run at once, so that slow ones hold up no other kind.
const MAX_CALLS: usize = 8;
/// The longest pause between listings that fail.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

words! {
    /// The last argument of a provider.
    Call {
        Create = "create",
        List = "list",
        Delete = "delete",
    }
}

pub struct Program {
    provider: Provider,
    base_dir: PathBuf,
    secrets: Arc<dyn Secrets>,
    turns: [Semaphore; 3],
    /// How many listings in a row have failed.
    failed_listings: AtomicU32,
}

impl Program {
    pub fn new(provider: Provider, base_dir: PathBuf, secrets: Arc<dyn Secrets>) -> Self {
        let turns = [(); 3].map(|()| Semaphore::new(MAX_CALLS));
        Self { provider, base_dir, secrets, turns, failed_listings: AtomicU32::new(0) }
    }

    pub fn check(&self) -> Result<(), BackendError> {
        let program = self.provider.command.first().map_or("", String::as_str);
        child::check_program(program, &self.base_dir, &child::search_path())
            .map_err(|why| invalid("command", why))
    }

    /// A provider does not say where it looks, so its command and its connection stand for that. The
    /// digest is too short to give a secret away.
    pub async fn location(&self) -> Result<Location, BackendError> {
        let mut connection = Value::from(self.connection().await?.0);
        connection.sort_all_objects();
        let digest = hex::encode(&Sha256::digest(connection.to_string())[..2]);
        Ok(format!("the provider {} with connection {digest}", self.provider.command.join(" ")).into())
    }

    pub fn pause_after_failures(&self) -> Duration {
        Duration::from_secs(self.failed_listings.load(Ordering::Relaxed).into()).min(LONGEST_PAUSE)
    }

    /// The connection with its secrets filled in, and those secrets.
    async fn connection(&self) -> Result<(Table, Values), BackendError> {
        let (mut values, connection) = (Values::default(), &self.provider.connection);
        for name in connection.values().flat_map(names_in_json).collect::<Vec<_>>() {
            let secret = self.secrets.read(secret_name(name).unwrap_or_default()).await;
            values.set(name, secret.map_err(BackendError::Unknown)?);
        }
        let rendered = values.render_table(connection).map_err(|error| invalid("connection", error))?;
        Ok((rendered, values))
    }

    /// Makes a call, and reads its reply. No message shows a secret of `values` or of the connection.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        call: Call,
        request: Value,
        values: &Values,
    ) -> Result<T, BackendError> {
        let answer = self.call(call, request, values).await.and_then(|reply| {
            let reply = reply.trim_start_matches('\u{feff}');
            // The reply may hold a root password, so an error gives only the place of the fault.
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(reply))
                .map_err(|error| format!("at {}, {}", error.path(), fault(error.inner())))
                .and_then(|value| match serde_json::from_str::<serde::de::IgnoredAny>(reply) {
                    Ok(_) => Ok(value),
                    Err(_) => Err("more follows the first value".into()),
                })
                .map_err(|why| BackendError::Unknown(format!("the reply to `{call}` is malformed: {why}")))
        });
        if call == Call::List {
            let before = self.failed_listings.load(Ordering::Relaxed);
            self.failed_listings
                .store(if answer.is_ok() { 0 } else { before.saturating_add(1) }, Ordering::Relaxed);
        }
        answer
    }

    /// Makes a call, and gives its standard output.
    pub async fn call(
        &self,
        call: Call,
        mut request: Value,
        values: &Values,
    ) -> Result<String, BackendError> {
        let _turn = self.turns[call as usize].acquire().await;
        let (connection, own_values) = self.connection().await?;
        (request["version"], request["connection"]) = (json!(VERSION), connection.into());
        let command = [&self.provider.command[..], &[call.to_string()]].concat();
        let mut secrets = Values::default();
        for (index, secret) in values.secrets().chain(own_values.secrets()).enumerate() {
            secrets.set(&format!("secret.{index}"), secret);
        }
        let run = Run {
            command: &command,
            dir: &self.base_dir,
            env: Labels::new(),
            stdin: format!("{request}\n"),
            values: &secrets,
            timeout: self.provider.timeout,
            output_limit: MAX_REPLY,
            if_host_dies: if call == Call::List { Orphan::RunsOn } else { Orphan::KeepsTimeout },
            hides_in_stdout: false,
        };
        let output = run.output().await;
        let output = output
            .map_err(|error| BackendError::Unknown(format!("`{call}` failed: {}", String::from(error))))?;
        let said = output.stderr.trim();
        let said = &said[said.ceil_char_boundary(said.len().saturating_sub(MAX_MESSAGE))..];
        let separator = if said.is_empty() { "" } else { ": " };
        let message = format!("`{call}` exited with code {}{separator}{said}", output.exit_code);
        match (output.exit_code, call) {
            (0, _) if output.stdout.len() >= MAX_REPLY => Err(BackendError::Unknown(format!(
                "the reply to `{call}` is larger than the limit of {} MiB",
                MAX_REPLY >> 20
            ))),
            (0, _) => Ok(output.stdout),
            (NO_CAPACITY, Call::Create) => Err(BackendError::NoCapacity(message)),
            (REFUSED, Call::Create | Call::Delete) => Err(BackendError::Refused(message)),
            _ => Err(BackendError::Unknown(message)),
        }
    }
}

/// What is wrong with a reply, without the value that serde would quote.
fn fault(error: &serde_json::Error) -> String {
    let message = error.to_string();
    match message.rsplit_once(", expected ") {
        _ if error.is_eof() => "it ends too soon".into(),
        _ if error.is_syntax() => format!("it is not JSON: {message}; write messages to standard error"),
        Some((_, expected)) => format!("expected {expected}"),
        None => message,
    }
}
