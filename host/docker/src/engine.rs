//! The connection to one Docker engine, and the ways in which a call to it fails.

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::SystemInfo;
use bollard::{API_DEFAULT_VERSION, BollardRequest, ClientVersion, Docker};
use parking_lot::Mutex;
use reeve_model::root_cause;
use reeve_model::time::{Timestamp, format_duration};
use reqwest::{Certificate, Identity};
use serde::de::DeserializeOwned;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

/// Longer than the 20 s that an engine gives a Swarm call, so that its own explanation arrives first.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(30);

const AUTH_HEADER: &str = "X-Registry-Auth";

/// A Docker engine, which is not contacted until something is asked of it. Cheap to clone.
#[derive(Clone)]
pub struct Engine(Arc<Connection>);

struct Connection {
    host: String,
    /// The folder of `ca.pem`, `cert.pem` and `key.pem`, if the engine is reached by TLS.
    certificates: Option<PathBuf>,
    /// A client that has agreed on a version with the engine.
    client: Mutex<Option<Docker>>,
    /// For [`Engine::get`].
    reader: Mutex<Option<reqwest::Client>>,
}

/// A call that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("could not {attempt} on the Docker engine at {host}: {cause}")]
pub(crate) struct Failure {
    attempt: String,
    host: String,
    /// The engine's HTTP status. Without one, the call may or may not have had its effect.
    pub status: Option<u16>,
    pub cause: String,
}

impl Engine {
    /// The engine that `DOCKER_HOST`, `DOCKER_TLS_VERIFY` and `DOCKER_CERT_PATH` describe.
    pub fn from_env() -> Self {
        let host = variable("DOCKER_HOST").unwrap_or_else(|| DEFAULT_HOST.to_owned());
        let is_secure = variable("DOCKER_TLS_VERIFY").is_some() || host.starts_with("https://");
        let certificates = || variable("DOCKER_CERT_PATH").map_or_else(config_folder, PathBuf::from);
        Self::new(host, is_secure.then(certificates))
    }

    /// The engine at `unix://PATH` or `tcp://HOST:PORT`, without TLS.
    pub fn at(host: impl Into<String>) -> Self {
        Self::new(host.into(), None)
    }

    /// The engine at `tcp://HOST:PORT`, with `ca.pem`, `cert.pem` and `key.pem` from a folder.
    pub fn with_tls(host: impl Into<String>, certificates: impl Into<PathBuf>) -> Self {
        Self::new(host.into(), Some(certificates.into()))
    }

    fn new(host: String, certificates: Option<PathBuf>) -> Self {
        Self(Arc::new(Connection { host, certificates, client: Mutex::new(None), reader: Mutex::new(None) }))
    }

    pub(crate) fn host(&self) -> &str {
        &self.0.host
    }

    /// Makes one call. `attempt` completes "could not ...".
    pub(crate) async fn call<T, F: Future<Output = Result<T, Error>>>(
        &self,
        attempt: &str,
        call: impl FnOnce(Docker) -> F,
    ) -> Result<T, Failure> {
        let client = self.client(attempt).await?;
        self.within(CALL_TIMEOUT, attempt, call(client)).await
    }

    /// Reads a reply into a type of the caller's, for which bollard has no call.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        attempt: &str,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<T, Failure> {
        let version = self.client(attempt).await?.client_version();
        let origin = match (self.host().split_once("://").unwrap_or_default(), &self.0.certificates) {
            (("unix", _), _) => "http://docker".to_owned(),
            ((_, address), None) => format!("http://{}", address.trim_end_matches('/')),
            ((_, address), Some(_)) => format!("https://{}", address.trim_end_matches('/')),
        };
        let reader = self.reader().map_err(|cause| self.failure(attempt, None, cause))?;
        let exchange = async {
            let broken = |error| Error::from(std::io::Error::other(root_cause(&error)));
            let reply = reader
                .get(format!("{origin}/v{version}/{path}"))
                .query(query)
                .send()
                .await
                .map_err(broken)?;
            let (status, body) = (reply.status(), reply.bytes().await.map_err(broken)?);
            if status.is_success() {
                return Ok(serde_json::from_slice(&body)?);
            }
            let said: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
            let message = said["message"].as_str().map_or_else(|| status.to_string(), str::to_owned);
            Err(Error::DockerResponseServerError { status_code: status.as_u16(), message })
        };
        self.within(CALL_TIMEOUT, attempt, exchange).await
    }

    pub(crate) async fn info(&self) -> Result<SystemInfo, Failure> {
        self.call("read the engine's details", async |docker| docker.info().await).await
    }

    pub(crate) async fn client(&self, attempt: &str) -> Result<Docker, Failure> {
        if let Some(client) = self.0.client.lock().clone() {
            return Ok(client);
        }
        let client = self.connect().map_err(|cause| self.failure(attempt, None, cause))?;
        let negotiated = self.within(CALL_TIMEOUT, attempt, client.negotiate_version()).await;
        // A status here says nothing about what the caller asked: 404 is not "no such container".
        let client = negotiated.map_err(|failure| Failure { status: None, ..failure })?;
        let version = client.client_version();
        let client = client.with_request_modifier(move |request| mend(request, &version));
        *self.0.client.lock() = Some(client.clone());
        Ok(client)
    }

    /// Waits for an answer. bollard's own timeout ends with the headers, so it is not enough.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        attempt: &str,
        answer: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let cause = match tokio::time::timeout(limit, answer).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(Error::DockerResponseServerError { status_code, message })) => {
                return Err(self.failure(attempt, Some(status_code), message));
            }
            // A failure that the engine reports once it has begun to stream its answer.
            Ok(Err(Error::DockerStreamError { error })) => {
                return Err(self.failure(attempt, Some(500), error));
            }
            Ok(Err(error)) => root_cause(&error),
            Err(_) => format!("no answer in {}", format_duration(limit)),
        };
        // The engine may come back as another version.
        *self.0.client.lock() = None;
        *self.0.reader.lock() = None;
        Err(self.failure(attempt, None, cause))
    }

    fn connect(&self) -> Result<Docker, String> {
        /// Callers set the real limit, through `within`.
        const SECONDS: u64 = 24 * 3600;
        let host = self.host();
        let client = match (host.split_once("://").map(|(scheme, _)| scheme), &self.0.certificates) {
            (Some("unix"), _) => Docker::connect_with_unix(host, SECONDS, API_DEFAULT_VERSION),
            (Some("tcp" | "http"), None) => Docker::connect_with_http(host, SECONDS, API_DEFAULT_VERSION),
            (Some("tcp" | "https"), Some(folder)) => {
                let [key, cert, ca] = ["key.pem", "cert.pem", "ca.pem"].map(|name| readable(folder, name));
                Docker::connect_with_ssl(host, &key?, &cert?, &ca?, SECONDS, API_DEFAULT_VERSION)
            }
            _ => return Err("set DOCKER_HOST to unix://PATH or tcp://HOST:PORT".to_owned()),
        };
        client.map_err(|error| match error {
            Error::SocketNotFoundError(_) => {
                "there is no such socket; start Docker, or set DOCKER_HOST".into()
            }
            other => root_cause(&other),
        })
    }

    fn reader(&self) -> Result<reqwest::Client, String> {
        if let Some(reader) = self.0.reader.lock().clone() {
            return Ok(reader);
        }
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but is the provider that is built"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let build = || -> Result<_, Box<dyn std::error::Error>> {
            let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            let builder = match (self.host().strip_prefix("unix://"), &self.0.certificates) {
                (Some(socket), _) => builder.unix_socket(socket).tls_certs_only([]),
                (None, None) => builder.tls_certs_only([]),
                (None, Some(folder)) => {
                    let [key, cert, ca] =
                        ["key.pem", "cert.pem", "ca.pem"].map(|name| std::fs::read(folder.join(name)));
                    let identity = Identity::from_pem(&[key?, cert?].join(&b'\n'))?;
                    builder.identity(identity).tls_certs_only(Certificate::from_pem_bundle(&ca?)?)
                }
            };
            Ok(builder.build()?)
        };
        let reader = build().map_err(|error| root_cause(&*error))?;
        Ok(self.0.reader.lock().insert(reader).clone())
    }

    fn failure(&self, attempt: &str, status: Option<u16>, cause: String) -> Failure {
        Failure { attempt: attempt.to_owned(), host: self.host().to_owned(), status, cause }
    }
}

/// bollard leaves the version out of a request's path, and writes a login in base64 where Docker
/// reads base64url.
fn mend(mut request: BollardRequest, version: &ClientVersion) -> BollardRequest {
    let uri = request.uri();
    if let (Some(scheme), Some(authority), Some(path)) = (uri.scheme(), uri.authority(), uri.path_and_query())
        && let Ok(versioned) = format!("{scheme}://{authority}/v{version}{path}").parse()
    {
        *request.uri_mut() = versioned;
    }
    let login = request.headers().get(AUTH_HEADER).and_then(|login| login.to_str().ok());
    if let Some(Ok(login)) = login.map(|login| login.replace('+', "-").replace('/', "_").parse()) {
        request.headers_mut().insert(AUTH_HEADER, login);
    }
    request
}

impl Failure {
    pub fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    /// Whether a Swarm object was not at the version given. That has no status of its own.
    pub fn is_stale_version(&self) -> bool {
        self.status.is_some() && self.cause.contains("update out of sequence")
    }
}

/// Turns "not found" into `None`.
pub(crate) fn found<T>(answer: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(failure) if failure.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// A listing's filters.
pub(crate) fn filters(pairs: &[(&str, &str)]) -> Option<HashMap<String, Vec<String>>> {
    let mut filters = HashMap::<_, Vec<_>>::new();
    for &(name, value) in pairs {
        filters.entry(name.to_owned()).or_default().push(value.to_owned());
    }
    Some(filters)
}

/// Reads one of Docker's times.
pub(crate) fn timestamp(text: Option<&str>) -> Option<Timestamp> {
    text?.parse().ok()
}

/// Where the Docker client keeps its settings.
pub(crate) fn config_folder() -> PathBuf {
    variable("DOCKER_CONFIG")
        .map_or_else(|| env::home_dir().unwrap_or_default().join(".docker"), PathBuf::from)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// bollard would go on without a key that it cannot read, and fail in the handshake.
fn readable(folder: &Path, name: &str) -> Result<PathBuf, String> {
    let path = folder.join(name);
    match std::fs::File::open(&path) {
        Ok(_) => Ok(path),
        Err(error) => Err(format!("cannot read {}: {error}; check DOCKER_CERT_PATH", path.display())),
    }
}
