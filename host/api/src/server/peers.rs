//! Whether this host can work with its peers, found out before a fail-over depends on it.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use futures::future::join_all;
use parking_lot::Mutex;
use reeve_model::control::Route;
use reeve_model::ids::HostId;
use reeve_model::ports::coordinator::HostRecord;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::Host;
use crate::transport::{Outgoing, Reply, parse_url};
use crate::wire::WITHOUT_MACHINES;
use crate::{ApiError, ErrorCode};

const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// Checks are at least this far apart, however many forwards fail.
const CHECK_PAUSE: Duration = Duration::from_millis(250);
const ROLL_CALL_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Peers {
    problem: Mutex<Option<String>>,
    due: Notify,
}

impl Peers {
    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    pub fn check_soon(&self) {
        self.due.notify_one();
    }
}

/// A host, as the coordinator lists it.
pub struct Peer<'a> {
    /// What messages call it.
    pub role: &'a str,
    pub id: &'a HostId,
    pub url: &'a str,
}

impl Peer<'_> {
    /// Sends a request that no other host will accept. A failure that a host's death or restart
    /// would explain is `NoLeader`; one that only its set-up explains is `PeerMismatch`.
    pub async fn send(
        &self,
        host: &Host,
        outgoing: Outgoing,
        is_hosts_token: bool,
    ) -> Result<Reply, ApiError> {
        let Self { role, url, .. } = self;
        let address = parse_url(url).ok().filter(|url| !is_unspecified(url)).ok_or_else(|| {
            let message = format!(
                "{role} advertises {url}, which other hosts cannot reach: \
                 start it with --advertise and its real address"
            );
            ApiError::new(ErrorCode::PeerMismatch, message)
        })?;
        if !host.settings.transport.may_call(&address) {
            let message = format!(
                "{role} advertises {url}, to which a token would cross the network in the clear: \
                 give it --tls-cert and --tls-key, or give every host --allow-plain-http"
            );
            return Err(ApiError::new(ErrorCode::PeerMismatch, message));
        }
        let unreachable = |cause: &str| {
            let message = format!(
                "cannot reach {role} at {url}: {cause}; if it runs, check its --advertise, \
                 this host's --tls-ca and the firewall"
            );
            ApiError::new(ErrorCode::NoLeader, message)
        };
        let reply = host.settings.transport.send_to(self.id, &address, outgoing).await;
        let reply = reply.map_err(|failure| unreachable(&failure.cause))?;
        let Reply::Whole { status, body, .. } = &reply else { return Ok(reply) };
        match *status {
            status if status.is_success() => Ok(reply),
            StatusCode::MISDIRECTED_REQUEST => Err(unreachable("another host answers there")),
            // This host let the token in for this route, so the two disagree. Of a stored token, the leader knows more.
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if is_hosts_token => {
                let message = format!(
                    "{role} at {url} does not accept the token of the host at {}: \
                     give every host the same REEVE_TOKEN and REEVE_READ_TOKEN",
                    host.settings.url
                );
                Err(ApiError::new(ErrorCode::PeerMismatch, message))
            }
            _ if ApiError::from_body(body).is_some() => Ok(reply),
            status => Err(unreachable(&format!("something else answers there, with {status}"))),
        }
    }

    async fn verify(&self, host: &Host) -> Result<(), ApiError> {
        let outgoing = Outgoing::new(Method::GET, "/v1/host".into()).with_token(&host.settings.token);
        self.send(host, outgoing, true).await.map(drop)
    }
}

/// The other hosts that do not answer now. One that has died is listed until its entry runs out.
pub async fn silent(State(host): State<Arc<Host>>) -> Result<Json<Vec<HostId>>, ApiError> {
    let mut others = host.control.status(&WITHOUT_MACHINES).await?.hosts;
    others.retain(|other| other.id != host.settings.id);
    let call = async |other: HostRecord| {
        let peer = Peer { role: "the host", id: &other.id, url: &other.url };
        let answers = matches!(timeout(ROLL_CALL_TIMEOUT, peer.verify(&host)).await, Ok(Ok(())));
        (!answers).then_some(other.id)
    };
    Ok(Json(join_all(others.into_iter().map(call)).await.into_iter().flatten().collect()))
}

fn is_unspecified(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_unspecified(),
        Some(url::Host::Ipv6(address)) => address.is_unspecified(),
        _ => false,
    }
}

pub async fn keep_checking(host: Arc<Host>) {
    let mut failing_since = None;
    loop {
        let route = host.control.route();
        match check(&host, &route).await {
            None => {}
            Some(Ok(())) => {
                failing_since = None;
                report(&host, None);
            }
            // A leader that has died is named until its lease runs out, which is nobody's fault.
            Some(Err(error)) => {
                let lasted = failing_since.get_or_insert_with(Instant::now).elapsed();
                if error.code == ErrorCode::PeerMismatch || lasted > 2 * host.settings.lease_ttl {
                    report(&host, Some(error.message));
                } else {
                    host.peers.check_soon();
                }
            }
        }
        sleep(CHECK_PAUSE).await;
        tokio::select! {
            biased;
            () = host.left(&route) => failing_since = None,
            () = host.peers.due.notified() => {}
            () = sleep(CHECK_INTERVAL) => {}
        }
    }
}

/// `None` if nothing can be told just now.
async fn check(host: &Host, route: &Route) -> Option<Result<(), ApiError>> {
    let own = Peer { role: "this host", id: &host.settings.id, url: &host.settings.url };
    match route {
        Route::Nowhere(_) => None,
        Route::Here(_) => {
            let alone = host
                .control
                .status(&WITHOUT_MACHINES)
                .await
                .ok()?
                .hosts
                .iter()
                .all(|peer| peer.id == *own.id);
            Some(if alone { Ok(()) } else { own.verify(host).await })
        }
        // Its predecessor at this address is named until its lease runs out, and does not answer.
        Route::There(leader) if leader.url == own.url => {
            let answers =
                Peer { role: "the leader", id: &leader.host, url: &leader.url }.verify(host).await.is_ok();
            let message = format!(
                "this host and the leader both advertise {}: give each host's --advertise an address of its own, \
         and not a load balancer's",
                own.url
            );
            Some(Err(ApiError::new(
                if answers { ErrorCode::PeerMismatch } else { ErrorCode::NoLeader },
                message,
            )))
        }
        Route::There(leader) => {
            let leader = Peer { role: "the leader", id: &leader.host, url: &leader.url };
            Some(futures::try_join!(leader.verify(host), own.verify(host)).map(drop))
        }
    }
}

fn report(host: &Host, problem: Option<String>) {
    if std::mem::replace(&mut *host.peers.problem.lock(), problem.clone()) == problem {
        return;
    }
    match &problem {
        Some(problem) => tracing::error!("{problem}"),
        None => tracing::info!("this host works with its peers again"),
    }
    host.control.report_problem(problem);
}
