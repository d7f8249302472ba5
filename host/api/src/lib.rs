//! The HTTP API: the server that every host runs, and the typed client that talks to it.
//!
//! This crate owns the routes, the tokens, TLS, `/metrics`, the dashboard, and the forwarding by
//! which any host takes any request. It knows the controller only as
//! [`reeve_model::control::Control`].

mod client;
mod error;
mod peer_modules;
mod raw_file;
mod server;
mod transport;
pub mod wire;

pub use client::{Client, ClientError, EventFollower, StatusWatch};
pub use error::{ApiError, ErrorCode};
pub use peer_modules::PeerModules;
pub use raw_file::RawFile;
pub use server::{Listener, Server, ServerSettings, Sources, dashboard_link};
pub use transport::{Transport, is_in_the_clear, parse_url};
pub use url::Url;
pub use wire::{HostInfo, MAX_BACKUP_SIZE, RolloutVerb, WITHOUT_MACHINES, random_hex};
