//! Who may ask what.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Host;
use crate::wire::FOR_HOST;
use crate::{ApiError, ErrorCode};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Full,
}

#[derive(Serialize, JsonSchema)]
pub struct TokenInfo {
    access: Access,
}

/// Lets a request in if it is meant for this host and its token gives the access needed.
pub async fn admit(
    State((host, needed)): State<(Arc<Host>, Access)>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    // Before the token, so that a caller can find out whom a URL leads to without showing one.
    if request.headers().get(FOR_HOST).is_some_and(|id| id != host.settings.id.as_str()) {
        return Err(ApiError::new(ErrorCode::WrongHost, "another host answers there"));
    }
    let Some(token) = bearer(request.headers()) else {
        return Err(ApiError::new(ErrorCode::Unauthorized, "the request has no bearer token"));
    };
    let access = if same(token, &host.settings.token) {
        Access::Full
    } else if host.settings.read_token.as_ref().is_some_and(|read| same(token, read)) {
        Access::Read
    } else {
        return Err(ApiError::new(ErrorCode::Unauthorized, "the host does not accept this token"));
    };
    if access < needed {
        let message = "the read-only token does not allow this: use the full token";
        return Err(ApiError::new(ErrorCode::Forbidden, message));
    }
    request.extensions_mut().insert(access);
    Ok(next.run(request).await)
}

/// Tells a caller that was admitted what its token allows.
pub async fn access(Extension(access): Extension<Access>) -> Json<TokenInfo> {
    Json(TokenInfo { access })
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

/// Compares digests, so that the time taken tells neither the token's bytes nor its length.
fn same(offered: &str, token: &str) -> bool {
    Sha256::digest(offered)[..].ct_eq(&Sha256::digest(token)[..]).into()
}
