//! The typed client. It tries several hosts and waits out elections; since each write keeps one
//! request id through all its attempts, none is applied twice.

mod follow;
mod hosts;

use std::time::Duration;

use axum::http::Method;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use reeve_model::Table;
use reeve_model::control::{Accepted, MachineCommand, PolicyUpload, StatusQuery};
use reeve_model::event::Event;
use reeve_model::ids::{Digest, GroupName, MachineId, PolicyName};
use reeve_model::log::MachineLog;
use reeve_model::policy::Decision;
use reeve_model::ports::coordinator::{HostRecord, Leader};
use reeve_model::serving::ServingSet;
use reeve_model::status::{Explanation, Plan, RolloutEntry, Status};
use reeve_model::time::format_duration;
use reeve_model::token::Token;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use self::follow::Lines;
pub use self::follow::{EventFollower, StatusWatch};
use self::hosts::{Candidate, Hosts};
use crate::transport::{Outgoing, Reply, Transport, parse_url};
use crate::wire::{self, HostInfo, REQUEST_ID, RolloutVerb, new_request_id};
use crate::{ApiError, ErrorCode, RawFile};

/// How long a request is tried while hosts answer that it may soon succeed.
const RETRY_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Api(#[from] ApiError),
    /// `causes` has a line for each host. A write that is `in_doubt` may have been carried out.
    #[error("no host answers at {}", causes.join(", nor at "))]
    Unreachable { causes: Vec<String>, in_doubt: bool },
    #[error("cannot read the host's answer: {0}")]
    Garbled(String),
}

impl ClientError {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Api(error) => Some(error.code),
            _ => None,
        }
    }
}

pub struct Client {
    hosts: Hosts,
}

/// A query: each parameter that is `None` is left out.
type Parameters<'a> = &'a [(&'a str, Option<&'a str>)];

impl Client {
    pub fn new(urls: Vec<Url>, token: Option<String>, transport: Transport) -> Self {
        Self::with_token_for(urls, move |_| token.clone(), transport)
    }

    /// For a token that not every host may see. `token_for` is asked before each attempt.
    pub fn with_token_for(
        urls: Vec<Url>,
        token_for: impl Fn(&Url) -> Option<String> + Send + Sync + 'static,
        transport: Transport,
    ) -> Self {
        Self { hosts: Hosts::new(urls, Box::new(token_for), transport) }
    }

    /// What the first host that answers says of itself.
    pub async fn host(&self) -> Result<HostInfo, ClientError> {
        self.get(&["host"], &[]).await
    }

    /// What this very host says of itself, at the URL that it advertises. It is asked once.
    pub async fn peer(&self, host: &HostRecord) -> Result<HostInfo, ClientError> {
        let url = parse_url(&host.url).map_err(ClientError::Garbled)?;
        let candidate = Candidate { url, id: Some(host.id.clone()) };
        decode(&whole(self.hosts.ask(&candidate, &self.request(Method::GET, &["host"], &[])).await?)?)
    }

    pub async fn leader(&self) -> Result<Leader, ClientError> {
        self.get(&["leader"], &[]).await
    }

    pub async fn status(&self, query: &StatusQuery) -> Result<Status, ClientError> {
        let status: Status = decode(&self.send(self.status_request(query, false)).await?)?;
        self.hosts.learn(&status.hosts);
        Ok(status)
    }

    pub fn watch(&self, query: &StatusQuery) -> StatusWatch<'_> {
        StatusWatch(Lines::new(self, self.status_request(query, true)))
    }

    pub async fn events(
        &self,
        group: Option<&GroupName>,
        since: Option<Duration>,
    ) -> Result<Vec<Event>, ClientError> {
        let since = since.map(format_duration);
        self.get(&["events"], &[("group", group.map(GroupName::as_str)), ("since", since.as_deref())]).await
    }

    pub fn follow(&self, group: Option<&GroupName>, since: Option<Duration>) -> EventFollower<'_> {
        let since = since.map(format_duration);
        let parameters =
            [("group", group.map(GroupName::as_str)), ("since", since.as_deref()), ("follow", Some("true"))];
        EventFollower {
            lines: Lines::new(self, self.request(Method::GET, &["events"], &parameters)),
            last: None,
        }
    }

    pub async fn log(&self, machine: &str, after: Option<&str>) -> Result<MachineLog, ClientError> {
        self.get(&["machines", machine, "log"], &[("after", after)]).await
    }

    /// With the keys of a group file.
    pub async fn file(&self, group: &GroupName) -> Result<Table, ClientError> {
        self.get(&["groups", group.as_str()], &[]).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>, ClientError> {
        self.get(&["tokens"], &[]).await
    }

    pub async fn create_token(&self, token: &wire::CreateToken) -> Result<Accepted, ClientError> {
        self.post(&["tokens"], &[], encode(token)).await
    }

    pub async fn revoke_token(&self, name: &str) -> Result<Accepted, ClientError> {
        decode(&self.send(self.request(Method::DELETE, &["tokens", name], &[])).await?)
    }

    pub async fn endpoints(&self, group: &GroupName) -> Result<ServingSet, ClientError> {
        self.get(&["groups", group.as_str(), "endpoints"], &[]).await
    }

    pub async fn history(&self, group: &GroupName) -> Result<Vec<RolloutEntry>, ClientError> {
        self.get(&["groups", group.as_str(), "history"], &[]).await
    }

    /// `subject` is a group's name or a machine's id.
    pub async fn explain(&self, subject: &str) -> Result<Explanation, ClientError> {
        self.get(&["explain", subject], &[]).await
    }

    /// The newest `limit` policy calls in the leader's journal, oldest first.
    pub async fn decisions(
        &self,
        group: Option<&GroupName>,
        limit: usize,
    ) -> Result<Vec<Decision>, ClientError> {
        let limit = limit.to_string();
        self.get(&["decisions"], &[("group", group.map(GroupName::as_str)), ("limit", Some(&limit))]).await
    }

    pub async fn module(&self, digest: &Digest) -> Result<Bytes, ClientError> {
        self.send(self.request(Method::GET, &["modules", digest.as_str()], &[])).await
    }

    pub async fn policy_module(&self, policy: &PolicyName) -> Result<Bytes, ClientError> {
        self.send(self.request(Method::GET, &["policies", policy.as_str(), "module"], &[])).await
    }

    /// JSON text, which [`Client::restore`] takes.
    pub async fn backup(&self) -> Result<Bytes, ClientError> {
        self.send(self.request(Method::GET, &["backup"], &[])).await
    }

    pub async fn restore(&self, backup: Bytes) -> Result<Accepted, ClientError> {
        self.post(&["restore"], &[], backup).await
    }

    pub async fn plan(&self, file: &RawFile) -> Result<Plan, ClientError> {
        self.post(&["plan"], &[("file", Some(&file.name))], file.bytes.clone()).await
    }

    pub async fn apply(&self, file: &RawFile) -> Result<Accepted, ClientError> {
        self.post(&["groups"], &[("file", Some(&file.name))], file.bytes.clone()).await
    }

    /// As [`Client::apply`], but a group that exists is left as it is.
    pub async fn bootstrap(&self, file: &RawFile) -> Result<Accepted, ClientError> {
        let parameters = [("file", Some(file.name.as_str())), ("bootstrap", Some("true"))];
        self.post(&["groups"], &parameters, file.bytes.clone()).await
    }

    pub async fn scale(&self, group: &GroupName, size: u32) -> Result<Accepted, ClientError> {
        self.post(&["groups", group.as_str(), "scale"], &[], encode(&wire::Scale { size })).await
    }

    pub async fn relocate(&self, group: &GroupName) -> Result<Accepted, ClientError> {
        self.post(&["groups", group.as_str(), "relocate"], &[], Bytes::new()).await
    }

    pub async fn destroy(&self, group: &GroupName) -> Result<Accepted, ClientError> {
        decode(&self.send(self.request(Method::DELETE, &["groups", group.as_str()], &[])).await?)
    }

    pub async fn abandon(&self, group: &GroupName) -> Result<Accepted, ClientError> {
        self.post(&["groups", group.as_str(), "abandon"], &[], Bytes::new()).await
    }

    pub async fn rollout(&self, group: &GroupName, verb: RolloutVerb) -> Result<Accepted, ClientError> {
        self.post(&["groups", group.as_str(), "rollout", verb.as_str()], &[], Bytes::new()).await
    }

    pub async fn skip(&self, group: &GroupName, policy: PolicyName) -> Result<Accepted, ClientError> {
        self.post(&["groups", group.as_str(), "rollout", "skip"], &[], encode(&wire::Skip { policy })).await
    }

    pub async fn adopt(&self, group: &GroupName, backend_ids: Vec<String>) -> Result<Accepted, ClientError> {
        self.post(&["groups", group.as_str(), "adopt"], &[], encode(&wire::Adopt { backend_ids })).await
    }

    pub async fn machine(
        &self,
        machine: &MachineId,
        command: MachineCommand,
    ) -> Result<Accepted, ClientError> {
        let (verb, body) = match command {
            MachineCommand::Replace { force } => ("replace", encode(&wire::Replace { force })),
            MachineCommand::Protect => ("protect", Bytes::new()),
            MachineCommand::Unprotect => ("unprotect", Bytes::new()),
            MachineCommand::Release => ("release", Bytes::new()),
        };
        self.post(&["machines", machine.as_str(), verb], &[], body).await
    }

    pub async fn install(&self, policy: &PolicyName, upload: PolicyUpload) -> Result<Accepted, ClientError> {
        let module = upload.module.map(|bytes| BASE64_STANDARD.encode(bytes));
        let body = encode(&wire::Install { module, sidecar: upload.sidecar });
        decode(
            &self
                .send(Outgoing { body, ..self.request(Method::PUT, &["policies", policy.as_str()], &[]) })
                .await?,
        )
    }

    pub async fn uninstall(&self, policy: &PolicyName) -> Result<Accepted, ClientError> {
        decode(&self.send(self.request(Method::DELETE, &["policies", policy.as_str()], &[])).await?)
    }

    pub async fn step_down(&self) -> Result<Accepted, ClientError> {
        self.post(&["leader", "step-down"], &[], Bytes::new()).await
    }

    fn status_request(&self, query: &StatusQuery, watch: bool) -> Outgoing {
        let limit = query.limit.map(|limit| limit.to_string());
        let parameters = [
            ("group", query.group.as_ref().map(GroupName::as_str)),
            ("machines", query.without_machines.then_some("false")),
            ("limit", limit.as_deref()),
            ("watch", watch.then_some("true")),
        ];
        self.request(Method::GET, &["status"], &parameters)
    }

    fn request(&self, method: Method, path: &[&str], parameters: Parameters) -> Outgoing {
        let escape = |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
        // The router matches the fixed parts of a path as they are written, dashes included.
        let path: Vec<_> = path.iter().map(|part| escape(part).to_string().replace("%2D", "-")).collect();
        let query: Vec<_> = parameters
            .iter()
            .filter_map(|(name, value)| Some(format!("{name}={}", escape((*value)?))))
            .collect();
        let target = format!("/v1/{}?{}", path.join("/"), query.join("&"));
        let mut outgoing = Outgoing::new(method, target.trim_end_matches('?').to_owned());
        if !outgoing.method.is_safe() {
            outgoing = outgoing.with_header(REQUEST_ID, &new_request_id());
        }
        outgoing
    }

    async fn send(&self, outgoing: Outgoing) -> Result<Bytes, ClientError> {
        whole(self.hosts.send(&outgoing, RETRY_TIMEOUT).await?)
    }

    async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        parameters: Parameters<'_>,
    ) -> Result<T, ClientError> {
        decode(&self.send(self.request(Method::GET, path, parameters)).await?)
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        parameters: Parameters<'_>,
        body: Bytes,
    ) -> Result<T, ClientError> {
        decode(&self.send(Outgoing { body, ..self.request(Method::POST, path, parameters) }).await?)
    }
}

fn whole(reply: Reply) -> Result<Bytes, ClientError> {
    match reply {
        Reply::Whole { body, .. } => Ok(body),
        Reply::Lines(_) => Err(ClientError::Garbled("it is a stream".into())),
    }
}

fn encode(body: &impl Serialize) -> Bytes {
    serde_json::to_vec(body).expect("request bodies hold only text and numbers").into()
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, ClientError> {
    serde_json::from_slice(body).map_err(|error| ClientError::Garbled(error.to_string()))
}
