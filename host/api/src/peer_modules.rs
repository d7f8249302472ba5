//! Fetching a policy's module from another host.

use async_trait::async_trait;
use axum::http::Method;
use reeve_model::ids::Digest;
use reeve_model::policy::Peers;
use reeve_model::ports::coordinator::HostRecord;

use crate::transport::{Outgoing, Reply, Transport, parse_url};
use crate::{ApiError, ErrorCode};

pub struct PeerModules {
    pub transport: Transport,
    pub token: String,
}

#[async_trait]
impl Peers for PeerModules {
    async fn module(&self, host: &HostRecord, digest: &Digest) -> Result<Vec<u8>, String> {
        let request =
            Outgoing::new(Method::GET, format!("/v1/host/modules/{digest}")).with_token(&self.token);
        let reply = self.transport.send_to(&host.id, &parse_url(&host.url)?, request).await;
        match reply.map_err(|failure| failure.cause)? {
            Reply::Whole { status, body, .. } if status.is_success() => Ok(body.into()),
            Reply::Whole { status, body, .. } => Err(match ApiError::from_body(&body) {
                Some(error) if error.code == ErrorCode::NotFound => "it lacks the module".into(),
                Some(error) => error.message,
                None => format!("it answers with {status}"),
            }),
            Reply::Lines(_) => Err("it answers with a stream".into()),
        }
    }
}
