//! The server's life: binding, its background tasks, and stopping without dropping a request.

mod auth;
mod commands;
mod connections;
mod dashboard;
mod discovery;
mod forward;
mod machines;
mod metrics;
mod peers;
mod queries;
mod redact;
mod routes;
mod shared_status;
mod sizes;
mod streams;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures::StreamExt;
use reeve_model::control::{Control, Route};
use reeve_model::ids::HostId;
use reeve_model::policy::PolicySource;
use reeve_model::ports::local::Journal;
use reeve_model::time::Timestamp;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

pub use self::auth::TokenInfo;
pub use self::dashboard::dashboard_link;
pub use self::discovery::TargetGroup;
pub use self::machines::{MachinePage, MachineParameters};
pub use self::sizes::Sample;
use crate::transport::{Transport, install_crypto};

/// How long a new connection may stay silent.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long requests in flight may take once the host stops.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// What the API answers from.
pub struct Sources {
    pub control: Arc<dyn Control>,
    pub policies: Arc<dyn PolicySource>,
    pub journal: Arc<dyn Journal>,
}

pub struct ServerSettings {
    pub id: HostId,
    /// The URL that this host advertises.
    pub url: String,
    pub token: String,
    pub read_token: Option<String>,
    /// Tells how long a dead leader may still be named as the leader.
    pub lease_ttl: Duration,
    /// For reaching other hosts.
    pub transport: Transport,
}

/// A bound port. Binding comes before the controller starts, so that a host that cannot serve
/// never takes the lease.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<RustlsConfig>,
}

impl Listener {
    /// `tls` names the PEM files of a certificate chain and of its key.
    pub async fn bind(address: &str, tls: Option<(&Path, &Path)>) -> Result<Self, String> {
        install_crypto();
        let tls = match tls {
            Some((chain, key)) => {
                let unusable = |error: String| {
                    let (chain, key) = (chain.display(), key.display());
                    format!("cannot use the certificate {chain} with the key {key}: {error}")
                };
                let [chain, key] =
                    [chain, key].map(|file| crate::transport::read_pem(file).map_err(unusable));
                Some(
                    RustlsConfig::from_pem(chain?, key?)
                        .await
                        .map_err(|error| unusable(error.to_string()))?,
                )
            }
            None => None,
        };
        let refused = |error| format!("cannot listen on {address}: {error}; choose another with --listen");
        let socket = TcpListener::bind(address).await.map_err(refused)?;
        Ok(Self { address: socket.local_addr().map_err(refused)?, socket, tls })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }
}

fn now() -> Timestamp {
    Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// What every request and background task shares.
struct Host {
    control: Arc<dyn Control>,
    policies: Arc<dyn PolicySource>,
    journal: Arc<dyn Journal>,
    settings: ServerSettings,
    status: shared_status::SharedStatus,
    peers: peers::Peers,
    events: metrics::EventCounts,
    sizes: sizes::Sizes,
    /// Only wakes those who wait for another route; they ask `control` what it is.
    route: watch::Sender<Route>,
    stopping: watch::Sender<bool>,
}

impl Host {
    async fn track_route(self: Arc<Self>) {
        let mut changes = self.control.changes();
        loop {
            let route = self.control.route();
            if *self.route.borrow() != route {
                self.route.send_replace(route);
            }
            if changes.next().await.is_none() {
                return;
            }
        }
    }

    /// Ends once requests no longer go by `route`.
    async fn left(&self, route: &Route) {
        let _ = self.route.subscribe().wait_for(|_| self.control.route() != *route).await;
    }

    async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }
}

/// A running API.
pub struct Server {
    host: Arc<Host>,
    handle: axum_server::Handle<SocketAddr>,
    serving: JoinHandle<std::io::Result<()>>,
    background: JoinSet<()>,
}

impl Server {
    pub fn start(listener: Listener, sources: Sources, settings: ServerSettings) -> Self {
        let Sources { control, policies, journal } = sources;
        let host = Arc::new(Host {
            status: shared_status::SharedStatus::new(control.clone(), policies.clone()),
            peers: peers::Peers::default(),
            events: metrics::EventCounts::new(),
            sizes: sizes::Sizes::default(),
            route: watch::Sender::new(control.route()),
            stopping: watch::Sender::new(false),
            control,
            policies,
            journal,
            settings,
        });
        let mut background = JoinSet::new();
        let connections = connections::Connections::new();
        background.spawn(connections.clone().close_idle());
        background.spawn(host.clone().track_route());
        background.spawn(peers::keep_checking(host.clone()));
        background.spawn(metrics::count_events(host.clone()));
        background.spawn(sizes::keep_sampling(host.clone()));

        let handle = axum_server::Handle::new();
        let service = routes::router(&host).into_make_service_with_connect_info::<SocketAddr>();
        let server = axum_server::Server::from_listener(listener.socket)
            .handle(handle.clone())
            .first_request_timeout(FIRST_REQUEST_TIMEOUT);
        let serving = match listener.tls {
            Some(tls) => {
                tokio::spawn(server.acceptor(RustlsAcceptor::new(tls).acceptor(connections)).serve(service))
            }
            None => tokio::spawn(server.acceptor(connections).serve(service)),
        };
        Self { host, handle, serving, background }
    }

    /// Takes no more connections, ends the streams, and lets the other requests finish.
    pub async fn stop(mut self) {
        self.background.abort_all();
        self.host.stopping.send_replace(true);
        self.handle.graceful_shutdown(Some(STOP_TIMEOUT));
        if let Ok(Err(error)) = self.serving.await {
            tracing::warn!("the API did not stop cleanly: {error}");
        }
    }
}
