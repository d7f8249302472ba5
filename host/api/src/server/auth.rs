//! Who may ask what.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{RawPathParams, Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Json, RequestExt};
use futures::StreamExt;
use reeve_model::ids::{Digest, GroupName};
use reeve_model::token::{READ_ONLY, ROOT, Scope, TOKEN_PREFIX, TokenRole};
use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

use super::Host;
use crate::wire::{FOR_HOST, JSON_LINES};
use crate::{ApiError, ErrorCode};

/// How often the token of an open stream is checked again.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

/// What a route needs.
#[derive(Clone, Copy)]
pub enum Need {
    /// The hosts' read-only token will do, which sees nothing of what group files hold.
    AnyToken,
    Role(TokenRole),
}

/// Whom a request was let in as.
#[derive(Clone)]
pub struct Caller {
    pub name: String,
    /// `None` for the hosts' read-only token.
    role: Option<TokenRole>,
    pub scope: Scope,
    /// Set for a token that is in the store.
    hash: Option<Digest>,
}

impl Caller {
    pub fn is_stored(&self) -> bool {
        self.hash.is_some()
    }

    pub fn view(&self) -> View {
        View { sees_settings: self.role == Some(TokenRole::Admin), scope: self.scope.clone() }
    }

    pub fn check_group(&self, group: &GroupName) -> Result<(), ApiError> {
        if self.scope.covers(group) { Ok(()) } else { Err(self.out_of_scope()) }
    }

    pub fn out_of_scope(&self) -> ApiError {
        ApiError::new(ErrorCode::Forbidden, self.scope.refusal())
    }

    fn check(&self, need: Need) -> Result<(), ApiError> {
        let Need::Role(needed) = need else { return Ok(()) };
        let message = match self.role {
            Some(role) if role >= needed => return Ok(()),
            Some(role) => format!("the token {} has the role {role}, and this needs {needed}", self.name),
            None => format!(
                "the read-only token does not allow this: use the full token, or one with the role {needed}"
            ),
        };
        Err(ApiError::new(ErrorCode::Forbidden, message))
    }
}

/// How much of an answer a caller is shown.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct View {
    pub sees_settings: bool,
    pub scope: Scope,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Access {
    Read,
    Full,
}

#[derive(Serialize, JsonSchema)]
pub struct TokenInfo {
    /// `full` if the role is `admin`.
    access: Access,
    name: String,
    role: TokenRole,
    /// The groups to which it is limited. If there are none, it is for all.
    groups: Scope,
}

/// Lets a request in if it is meant for this host, its token has the role needed, and the group in
/// its path is one of the token's. A route that learns its group later checks that itself.
pub async fn admit(
    State((host, need)): State<(Arc<Host>, Need)>,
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
    let caller = identify(&host, token).await?;
    caller.check(need)?;
    if caller.scope.is_limited() {
        let path = request.extract_parts::<RawPathParams>().await.map_err(|_| caller.out_of_scope())?;
        let mut groups = path.iter().filter(|(name, _)| *name == "group");
        groups.try_for_each(|(_, group)| caller.check_group(&group.into()))?;
    }
    let hash = caller.hash.clone();
    request.extensions_mut().insert(caller);
    let response = next.run(request).await;
    let is_stream = response.headers().get(header::CONTENT_TYPE).is_some_and(|media| media == JSON_LINES);
    Ok(match hash.filter(|_| is_stream) {
        Some(hash) => {
            response.map(|body| Body::from_stream(body.into_data_stream().take_until(lapse(host, hash))))
        }
        None => response,
    })
}

async fn identify(host: &Host, token: &str) -> Result<Caller, ApiError> {
    let given = |name: &str, role| Caller { name: name.into(), role, scope: Scope::default(), hash: None };
    let refusal = if same(token, &host.settings.token) {
        return Ok(given(ROOT, Some(TokenRole::Admin)));
    } else if host.settings.read_token.as_ref().is_some_and(|read| same(token, read)) {
        return Ok(given(READ_ONLY, None));
    } else if token.starts_with(TOKEN_PREFIX) {
        let hash = Digest::of(token.as_bytes());
        if let Some(it) = host.control.token(&hash).await? {
            return Ok(Caller { name: it.name, role: Some(it.role), scope: it.groups, hash: Some(hash) });
        }
        "the host does not accept this token: it is revoked, has expired, or is another cluster's"
    } else {
        "the host does not accept this token"
    };
    Err(ApiError::new(ErrorCode::Unauthorized, refusal))
}

/// Ends once this host can no longer vouch for the token.
async fn lapse(host: Arc<Host>, hash: Digest) {
    while let Ok(Some(_)) = host.control.token(&hash).await {
        tokio::time::sleep(RECHECK_INTERVAL).await;
    }
}

/// Tells a caller that was admitted what its token allows.
pub async fn access(Extension(Caller { name, role, scope, .. }): Extension<Caller>) -> Json<TokenInfo> {
    let access = if role == Some(TokenRole::Admin) { Access::Full } else { Access::Read };
    Json(TokenInfo { access, name, role: role.unwrap_or(TokenRole::Read), groups: scope })
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

/// Compares digests, so that the time taken tells neither the token's bytes nor its length.
fn same(offered: &str, token: &str) -> bool {
    Sha256::digest(offered)[..].ct_eq(&Sha256::digest(token)[..]).into()
}
