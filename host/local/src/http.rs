//! HTTP requests for probes, effects and signals.

use std::sync::OnceLock;
use std::time::Duration;

use reeve_model::credential::Credential;
use reeve_model::placeholders::{self, Values};
use reeve_model::time::format_duration;
use reeve_model::urls::{self, UrlParts};
use reeve_model::{Labels, root_cause};
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, redirect};
use serde_json::Value;
use url::Url;

use crate::output::Capture;

pub const USER_AGENT: &str = concat!("reeve/", env!("CARGO_PKG_VERSION"));

/// How much of a reply is quoted in an error.
const QUOTED_SIZE: usize = 1024;

/// These decide where a request goes and where it ends, so setting one would get around a grant.
const FRAMING_HEADERS: [HeaderName; 3] = [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING];

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<String>,
    pub has_credential: bool,
}

impl Request {
    /// A `GET`, from a URL and headers with their placeholders still in them.
    pub fn new(url: &str, headers: &Labels, values: &Values) -> Result<Self, String> {
        Self::carrying(url, headers, &Value::Null, values)
    }

    /// As [`Self::new`], for one to which the caller will add `content`, which may name secrets.
    pub fn carrying(url: &str, headers: &Labels, content: &Value, values: &Values) -> Result<Self, String> {
        let credential = Credential::find(url, headers, content);
        // No encoding keeps these two from being read as steps along the path.
        let is_dots = |name: &&str| matches!(values.get(name), Some("." | ".."));
        if let Some(name) = placeholders::names_in(url).find(is_dots) {
            return Err(format!("the value of {{{{reeve.{name}}}}} would change the path of the URL"));
        }
        let rendered = values.render_url(url).map_err(|error| error.to_string())?;
        let url = Url::parse(&rendered).map_err(|error| format!("it is not a URL: {error}"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("it is not an http or https URL".into());
        }
        credential.iter().try_for_each(|it| it.check_destination(&url, values))?;
        let mut rendered = HeaderMap::new();
        for (name, value) in headers {
            let parsed = HeaderName::try_from(name).ok().filter(|name| !FRAMING_HEADERS.contains(name));
            let parsed = parsed.ok_or_else(|| format!("{name:?} is not a header that can be set"))?;
            let value = header_value(name, value, values)?;
            rendered.try_append(parsed, value).map_err(|_| "there are too many headers")?;
        }
        Ok(Self {
            method: Method::GET,
            url,
            headers: rendered,
            body: None,
            has_credential: credential.is_some(),
        })
    }

    /// Readies it to be sent through no proxy.
    pub fn direct(&self) -> Result<RequestBuilder, String> {
        self.prepare(false)
    }

    /// Sends it through the environment's proxy, unless it is for this computer or the machine, which
    /// a proxy could not reach. So a credential passes a proxy only inside TLS.
    pub async fn send(&self, values: &Values) -> Result<Response, String> {
        let proxy = !urls::is_loopback(&self.url) && !urls::is_own_machine(&self.url, values);
        self.prepare(proxy)?.send().await.map_err(cause)
    }

    fn prepare(&self, proxy: bool) -> Result<RequestBuilder, String> {
        let client = client(self.url.scheme() == "https", proxy)?;
        let mut request = client.request(self.method.clone(), self.url.clone()).headers(self.headers.clone());
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        Ok(request)
    }
}

pub fn header_value(name: &str, value: &str, values: &Values) -> Result<HeaderValue, String> {
    let value = values.render_header(value).map_err(|error| error.to_string())?;
    HeaderValue::try_from(value).map_err(|_| format!("the header {name} is not one line"))
}

pub fn redirect_target(response: &Response) -> Option<Url> {
    let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(&String::from_utf8_lossy(location.as_bytes())).ok()
}

/// Describes a redirect that is not followed. Only the origin is named: a sign-in page is often
/// given the whole of the first URL, secrets included, in an encoding of its own.
pub fn unfollowed(response: &Response) -> String {
    let target = redirect_target(response).map(|url| format!(" to {}", url.origin().ascii_serialization()));
    format!(
        "it answered {}, a redirect{} that is not followed: check the credentials, or use the final URL",
        response.status(),
        target.unwrap_or_default()
    )
}

/// No connection is kept: a probe must show that the machine still accepts new ones.
fn client(encrypted: bool, by_proxy: bool) -> Result<&'static Client, String> {
    static CLIENTS: [[OnceLock<Client>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let slot = &CLIENTS[usize::from(encrypted)][usize::from(by_proxy)];
    if let Some(client) = slot.get() {
        return Ok(client);
    }
    // It fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is the provider that is built")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder().redirect(redirect::Policy::none()).pool_max_idle_per_host(0);
    if !by_proxy {
        builder = builder.no_proxy();
    }
    if !encrypted {
        // Plain HTTP must work on a computer that has no root certificates.
        builder = builder.tls_certs_only([]);
    }
    let client = builder.user_agent(USER_AGENT).build().map_err(cause)?;
    Ok(slot.get_or_init(|| client))
}

/// What went wrong, without the URL, which may hold a secret.
pub fn cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

/// The start of a reply's body, with secrets hidden.
pub async fn body(mut response: Response, limit: usize, values: &Values) -> Result<String, String> {
    let mut capture = Capture::new(limit);
    while response.chunk().await.map_err(cause)?.is_some_and(|chunk| capture.push(&chunk)) {}
    Ok(capture.redacted(values))
}

/// Describes an unwelcome reply.
pub async fn refusal(response: Response, values: &Values) -> String {
    let status = response.status();
    match body(response, QUOTED_SIZE, values).await.unwrap_or_default().trim() {
        "" => format!("it answered {status}"),
        said => format!("it answered {status}: {said}"),
    }
}

/// Limits the time of an exchange, and describes its failure.
pub async fn exchange<T>(
    subject: &str,
    timeout: Duration,
    values: &Values,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let late = |_| Err(format!("no answer within {}", format_duration(timeout)));
    tokio::time::timeout(timeout, work)
        .await
        .unwrap_or_else(late)
        .map_err(|why| describe(subject, &why, values))
}

/// Words a failure with `subject` in front and no secret in it.
pub fn describe(subject: &str, why: &str, values: &Values) -> String {
    // Errors reach those who may only read, and a URL's login or query is often a credential.
    let subject = match UrlParts::of(subject) {
        Some(UrlParts { scheme, address, rest, .. }) => {
            format!("{scheme}://{address}{}", rest.split('?').next().unwrap_or_default())
        }
        None => subject.to_owned(),
    };
    let subject = values.render(&subject).unwrap_or(subject);
    values.redact(&format!("{subject}: {why}"))
}
