//! The one shape that every refusal has.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use reeve_model::control::ControlError;
use reeve_model::words;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `Retry-After` of a refusal that is transient, in seconds.
const RETRY_AFTER: HeaderValue = HeaderValue::from_static("1");

words! {
    /// Why a request was refused. Scripts branch on these, so none is ever renamed.
    ErrorCode {
        BadRequest = "bad_request",
        Unauthorized = "unauthorized",
        /// The token's role or its groups do not allow it.
        Forbidden = "forbidden",
        NotFound = "not_found",
        MethodNotAllowed = "method_not_allowed",
        /// The request is fine, but not in the present state.
        Refused = "refused",
        TooLarge = "too_large",
        /// The request was meant for another host.
        WrongHost = "wrong_host",
        /// The group file or backup is wrong.
        Invalid = "invalid",
        /// This host and the leader cannot work together until one is set up differently.
        PeerMismatch = "peer_mismatch",
        /// No leader answered in time.
        NoLeader = "no_leader",
        /// The leader cannot do it just now.
        Unavailable = "unavailable",
        /// The leader cannot store changes. It keeps no command for later.
        Stalled = "stalled",
        /// A client also takes the new codes of a later version for this.
        #[serde(other)]
        Internal = "internal",
    }
}

impl ErrorCode {
    pub fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::Refused => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::WrongHost => StatusCode::MISDIRECTED_REQUEST,
            Self::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::PeerMismatch => StatusCode::BAD_GATEWAY,
            Self::NoLeader | Self::Unavailable | Self::Stalled => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// Whether the same request may well succeed a moment later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::NoLeader | Self::Unavailable)
    }
}

/// Why a request was refused. On the wire it is under the key `error`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct ApiError {
    pub code: ErrorCode,
    pub message: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ErrorBody {
    error: ApiError,
}

impl ApiError {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(ErrorCode::Internal, format!("the host failed to answer: {cause}"))
    }

    /// Reads a response's body, unless something other than a host wrote it.
    pub(crate) fn from_body(body: &[u8]) -> Option<Self> {
        serde_json::from_slice::<ErrorBody>(body).ok().map(|body| body.error)
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        let code = match error {
            ControlError::Invalid { .. } => ErrorCode::Invalid,
            ControlError::NotFound(_) => ErrorCode::NotFound,
            ControlError::Refused(_) => ErrorCode::Refused,
            ControlError::Forbidden(_) => ErrorCode::Forbidden,
            ControlError::NotLeader => ErrorCode::NoLeader,
            ControlError::Unavailable(_) => ErrorCode::Unavailable,
            ControlError::Stalled(_) => ErrorCode::Stalled,
        };
        Self::new(code, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.code.status(), Json(ErrorBody { error: self.clone() })).into_response();
        if self.code.is_transient() {
            response.headers_mut().insert(header::RETRY_AFTER, RETRY_AFTER);
        } else if self.code == ErrorCode::Unauthorized {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // Outer layers branch on this, and need not read the body.
        response.extensions_mut().insert(self);
        response
    }
}
