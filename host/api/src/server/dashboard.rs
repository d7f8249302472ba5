//! The dashboard's files, which are embedded. They hold no data, so they need no token.

use std::sync::{Arc, LazyLock};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::Host;
use crate::{ApiError, ErrorCode};

/// Only this host's own files and API and the page's one script, and no way to turn a string into markup or code.
static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = PAGE.split("<script>").nth(1).and_then(|rest| rest.split("</script>").next());
    let hash = BASE64_STANDARD.encode(Sha256::digest(script.unwrap_or_default()));
    format!(
        "default-src 'none'; script-src 'self' 'sha256-{hash}'; style-src 'self'; \
         img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'"
    )
});

macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../dashboard/", $name))),)*]
    };
}

const PAGE: &str = include_str!("../../dashboard/index.html");
const FILES: &[(&str, &str)] = embed![
    "address.js",
    "api.js",
    "app.js",
    "details.js",
    "dom.js",
    "feed.js",
    "format.js",
    "icon.svg",
    "layout.css",
    "parts.css",
    "session.js",
    "state.js",
    "theme.css",
    "view-actions.js",
    "view-chart.js",
    "view-drawer.js",
    "view-events.js",
    "view-frame.js",
    "view-group.js",
    "view-machines.js",
    "view-overview.js",
    "view-parts.js",
    "view-policies.js",
    "view-rollout.js",
    "view-sign-in.js",
    "view-why.js",
];

/// A link that opens the dashboard signed in. Browsers never send the fragment to a server.
pub fn dashboard_link(url: &str, token: &str) -> String {
    format!("{}/#token={}", url.trim_end_matches('/'), utf8_percent_encode(token, NON_ALPHANUMERIC))
}

/// The page is told the host's choice, since a proxy may serve it over plain HTTP unknown to the host.
pub async fn page(State(host): State<Arc<Host>>) -> Response {
    const MEDIA: &str = "text/html; charset=utf-8";
    match host.settings.transport.allows_plain_http() {
        true => serve(MEDIA, PAGE.replace("<body>", "<body data-allow-plain-http>")),
        false => serve(MEDIA, PAGE),
    }
}

pub async fn file(Path(name): Path<String>) -> Result<Response, ApiError> {
    let (_, text) = FILES
        .iter()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| ApiError::new(ErrorCode::NotFound, format!("the dashboard has no file {name}")))?;
    let media = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(serve(media, *text))
}

fn serve(media: &'static str, text: impl Into<Body>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY.as_str()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // So that an upgraded host's page never runs with the scripts of the version before.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text.into()).into_response()
}
