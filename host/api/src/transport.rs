//! Calling a host over HTTP or HTTPS, for the client and for other hosts alike.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use bytes::Bytes;
use reeve_model::ids::HostId;
use reeve_model::root_cause;
use reeve_model::urls::is_loopback;
use reqwest::{Certificate, ClientBuilder, redirect};
use url::Url;

use crate::wire::{FOR_HOST, JSON_LINES};
use crate::{ApiError, ErrorCode};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// While an answer is awaited, the host is asked this often whether it still lives. So a slow
/// request may take its time, and a frozen host is still found out soon.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The longest that even a living host may take to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);

/// Connections to hosts, and whom to trust for TLS. Clones share their connections.
#[derive(Clone)]
pub struct Transport {
    /// For plain HTTP, and for HTTPS when an authority was given.
    own: reqwest::Client,
    /// For HTTPS by the system's authorities. Reading those is slow and a small image has none, so
    /// it waits for the first use.
    system: Option<Arc<OnceLock<Result<reqwest::Client, String>>>>,
    allow_plain_http: bool,
}

#[derive(Clone)]
pub(crate) struct Outgoing {
    pub method: Method,
    /// The encoded path and query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Outgoing {
    pub fn new(method: Method, target: String) -> Self {
        Self { method, target, headers: HeaderMap::new(), body: Bytes::new() }
    }

    /// Text that cannot be a header is left out, and the host then says what it misses.
    pub fn with_header(mut self, name: HeaderName, text: &str) -> Self {
        if let Ok(mut value) = HeaderValue::from_str(text) {
            value.set_sensitive(name == header::AUTHORIZATION);
            self.headers.insert(name, value);
        }
        self
    }

    pub fn with_token(self, token: &str) -> Self {
        self.with_header(header::AUTHORIZATION, &format!("Bearer {token}"))
    }
}

pub(crate) enum Reply {
    Whole { status: StatusCode, headers: HeaderMap, body: Bytes },
    Lines(reqwest::Response),
}

/// No answer came.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct NoAnswer {
    pub cause: String,
    /// Whether the host may have got the request.
    pub sent: bool,
}

impl From<reqwest::Error> for NoAnswer {
    fn from(error: reqwest::Error) -> Self {
        Self { cause: root_cause(&error), sent: !error.is_connect() && !error.is_builder() }
    }
}

impl Transport {
    /// Trusts the certificates in the PEM file `authority`, or else the system's.
    pub fn new(authority: Option<&Path>) -> Result<Self, String> {
        install_crypto();
        let certificates = authority.map(read_certificates).transpose()?.unwrap_or_default();
        let own = builder().tls_certs_only(certificates).build();
        let own = own.map_err(|error| format!("cannot use the TLS authority: {}", root_cause(&error)))?;
        Ok(Self { own, system: authority.is_none().then(Arc::default), allow_plain_http: false })
    }

    /// Whether plain HTTP may leave this computer, as on a network that is encrypted anyway.
    pub fn allow_plain_http(self, allow_plain_http: bool) -> Self {
        Self { allow_plain_http, ..self }
    }

    pub fn allows_plain_http(&self) -> bool {
        self.allow_plain_http
    }

    /// Whether a token may be sent to this URL. Nothing at all is sent to any other.
    pub fn may_call(&self, url: &Url) -> bool {
        self.allow_plain_http || !is_in_the_clear(url)
    }

    /// As [`Transport::send`], for a URL that a cluster gave for one of its hosts. From here it may
    /// lead to a stranger, so the token follows only once that host has answered without it.
    pub(crate) async fn send_to(
        &self,
        id: &HostId,
        url: &Url,
        outgoing: Outgoing,
    ) -> Result<Reply, NoAnswer> {
        let greeting = Outgoing::new(Method::GET, "/v1/host".into()).with_header(FOR_HOST, id.as_str());
        let unsent = |cause| NoAnswer { cause, sent: false };
        let (status, code) = match self.send(url, &greeting).await.map_err(|failure| unsent(failure.cause))? {
            Reply::Whole { status, body, .. } => (status, ApiError::from_body(&body).map(|error| error.code)),
            Reply::Lines(response) => (response.status(), None),
        };
        match code {
            // A host checks whom a request is for before it checks the token.
            Some(ErrorCode::Unauthorized) => {
                self.send(url, &outgoing.with_header(FOR_HOST, id.as_str())).await
            }
            Some(ErrorCode::WrongHost) => Err(unsent("another host answers there".into())),
            _ => Err(unsent(format!("something else answers there, with {status}"))),
        }
    }

    /// Sends a request and reads the answer to its end, unless that is a stream.
    pub(crate) async fn send(&self, host: &Url, outgoing: &Outgoing) -> Result<Reply, NoAnswer> {
        let client = self.client_for(host).map_err(|cause| NoAnswer { cause, sent: false })?;
        let base = base(host);
        let request = client
            .request(outgoing.method.clone(), format!("{base}{}", outgoing.target))
            .headers(outgoing.headers.clone())
            .body(outgoing.body.clone());
        let exchange = async {
            let response = request.send().await?;
            if response.headers().get(header::CONTENT_TYPE).is_some_and(|media| media == JSON_LINES) {
                return Ok(Reply::Lines(response));
            }
            let (status, headers) = (response.status(), response.headers().clone());
            Ok(Reply::Whole { status, headers, body: response.bytes().await? })
        };
        let frozen = async {
            loop {
                tokio::time::sleep(PING_INTERVAL).await;
                let ping = client.get(format!("{base}/healthz")).timeout(PING_TIMEOUT).send().await;
                // A host that refuses connections may be stopping, and still finish this request.
                if ping.is_err_and(|error| error.is_timeout()) {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            reply = exchange => reply,
            _ = tokio::time::timeout(ANSWER_TIMEOUT, frozen) => {
                Err(NoAnswer { cause: "it does not answer".into(), sent: true })
            }
        }
    }

    fn client_for(&self, host: &Url) -> Result<reqwest::Client, String> {
        if !self.may_call(host) {
            return Err("a token would cross the network in the clear: \
                        use https://, or give --allow-plain-http if the network is encrypted"
                .into());
        }
        match &self.system {
            Some(system) if host.scheme() == "https" => {
                system.get_or_init(|| builder().build().map_err(|error| root_cause(&error))).clone()
            }
            _ => Ok(self.own.clone()),
        }
    }
}

/// Requests carry a token, so they go to the host that was named and to no proxy or redirect.
fn builder() -> ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(redirect::Policy::none())
        // No resolver has a say in this name, since plain HTTP may go to it.
        .resolve_to_addrs("localhost", &[(Ipv4Addr::LOCALHOST, 0).into(), (Ipv6Addr::LOCALHOST, 0).into()])
        .http1_only()
        .connect_timeout(CONNECT_TIMEOUT)
}

pub(crate) fn install_crypto() {
    // It fails only if a provider is installed already.
    #[expect(deprecated, reason = "the provider with post-quantum key exchange is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub(crate) fn read_pem(file: &Path) -> Result<Vec<u8>, String> {
    let bytes = std::fs::read(file).map_err(|error| error.to_string())?;
    Ok(reeve_model::input::decode(&bytes)?.into_owned().into())
}

fn read_certificates(file: &Path) -> Result<Vec<Certificate>, String> {
    let name = file.display();
    let pem = read_pem(file).map_err(|error| format!("cannot read the TLS authority {name}: {error}"))?;
    Certificate::from_pem_bundle(&pem)
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| format!("{name} holds no certificate: give --tls-ca a PEM file"))
}

/// The innermost error, which is the one that says what happened.
/// Reads a host's URL. A bare `HOST:PORT` means plain HTTP.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let whole = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    Url::parse(&whole)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .filter(|url| url.query().is_none() && url.fragment().is_none())
        .filter(|url| url.username().is_empty() && url.password().is_none())
        .ok_or_else(|| format!("{text:?} is not a URL such as https://10.0.0.5:7370"))
}

/// Whether requests to this URL leave this computer without TLS.
pub fn is_in_the_clear(url: &Url) -> bool {
    url.scheme() != "https" && !is_loopback(url)
}

/// A host's URL as people write it, with no slash at the end.
pub fn base(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}
