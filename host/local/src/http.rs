//! HTTP requests for probes, effects and signals.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use reeve_model::Labels;
use reeve_model::placeholders::{self, Values};
use reeve_model::time::format_duration;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode, redirect};
use url::{Host, Url};

use crate::output::Capture;

const MAX_REDIRECTS: usize = 10;
/// How much of a reply is quoted in an error.
const QUOTED_SIZE: usize = 1024;

/// These decide where a request goes and where it ends, so setting one would get around a grant.
const FRAMING_HEADERS: [HeaderName; 3] = [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING];

pub struct Request {
    pub method: Method,
    pub url: Url,
    /// Any of these may be a credential, so they go only to the origin of `url`.
    pub private_headers: HeaderMap,
    pub public_headers: HeaderMap,
    pub body: Option<String>,
}

impl Request {
    /// A `GET`, from a URL and headers with their placeholders still in them.
    pub fn new(url: &str, headers: &Labels, values: &Values) -> Result<Self, String> {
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
        let mut private_headers = HeaderMap::new();
        for (name, value) in headers {
            let parsed = HeaderName::try_from(name).ok().filter(|name| !FRAMING_HEADERS.contains(name));
            let parsed = parsed.ok_or_else(|| format!("{name:?} is not a header that can be set"))?;
            let value = values.render_header(value).map_err(|error| error.to_string())?;
            let value =
                HeaderValue::try_from(value).map_err(|_| format!("the header {name} is not one line"))?;
            private_headers.try_append(parsed, value).map_err(|_| "there are too many headers")?;
        }
        Ok(Self { method: Method::GET, url, private_headers, public_headers: HeaderMap::new(), body: None })
    }

    /// Sends it once, through no proxy.
    pub async fn send_direct(&self) -> Result<Response, String> {
        self.send(false).await
    }

    /// Sends it, and follows redirects. `allow` is asked before each request, the first too.
    pub async fn follow(
        mut self,
        values: &Values,
        allow: impl Fn(&Url) -> Result<(), String>,
    ) -> Result<Response, String> {
        allow(&self.url)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(!is_nearby(&self.url, values)).await?;
            let Some(next) = redirect_target(&self.url, &response) else { return Ok(response) };
            allow(&next).map_err(|why| format!("it was redirected, and {why}"))?;
            let becomes_get = match response.status() {
                StatusCode::SEE_OTHER => self.method != Method::HEAD,
                StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => self.method == Method::POST,
                _ => false,
            };
            if becomes_get {
                (self.method, self.body) = (Method::GET, None);
                self.private_headers.remove(header::CONTENT_TYPE);
            }
            if next.origin() != self.url.origin() {
                if self.body.as_ref().is_some_and(|body| values.redact(body) != *body) {
                    let origin = next.origin().ascii_serialization();
                    return Err(format!("it was redirected to {origin}, and its body holds a secret"));
                }
                let content_type = self.private_headers.remove(header::CONTENT_TYPE);
                self.private_headers =
                    content_type.map(|it| (header::CONTENT_TYPE, it)).into_iter().collect();
            }
            self.url = next;
        }
        Err(format!("it was redirected more than {MAX_REDIRECTS} times"))
    }

    async fn send(&self, by_proxy: bool) -> Result<Response, String> {
        let client = client(self.url.scheme() == "https", by_proxy)?;
        let mut request = client.request(self.method.clone(), self.url.clone());
        request = request.headers(self.private_headers.clone()).headers(self.public_headers.clone());
        if let Some(body) = &self.body {
            request = request.body(body.clone());
        }
        request.send().await.map_err(cause)
    }
}

fn redirect_target(from: &Url, response: &Response) -> Option<Url> {
    let redirects = matches!(response.status().as_u16(), 301 | 302 | 303 | 307 | 308);
    from.join(response.headers().get(header::LOCATION).filter(|_| redirects)?.to_str().ok()?).ok()
}

/// Whether a URL is this computer's or the machine's own, which a proxy could not reach.
fn is_nearby(url: &Url, values: &Values) -> bool {
    let loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    };
    loopback || url.host_str() == values.get("ip")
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
    let client = builder.user_agent(concat!("reeve/", env!("CARGO_PKG_VERSION"))).build().map_err(cause)?;
    Ok(slot.get_or_init(|| client))
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.last().unwrap_or(&error).to_string()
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
    match gist(body(response, QUOTED_SIZE, values).await.unwrap_or_default().trim()) {
        "" => format!("it answered {status}"),
        said => format!("it answered {status}: {said}"),
    }
}

/// A web page's title, or else the whole text. Frameworks call plain text HTML, so the type of the
/// content does not tell.
fn gist(text: &str) -> &str {
    let lower = text.to_ascii_lowercase();
    if !lower.starts_with("<!doctype html") && !lower.starts_with("<html") {
        return text;
    }
    let title = || text.get(lower.find("<title>")? + "<title>".len()..lower.find("</title>")?);
    title().unwrap_or_default().trim()
}

/// Limits the time of an exchange, and words its failure with `subject` in front and no secret in it.
pub async fn exchange<T>(
    subject: &str,
    timeout: Duration,
    values: &Values,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let late = |_| Err(format!("no answer within {}", format_duration(timeout)));
    tokio::time::timeout(timeout, work).await.unwrap_or_else(late).map_err(|why| {
        let subject = values.render(subject).unwrap_or_else(|_| subject.to_owned());
        values.redact(&format!("{subject}: {why}"))
    })
}
