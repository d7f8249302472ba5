//! The real server and client, over loopback, around a fake controller.

mod client;
mod dashboard;
mod fake;
mod forwarding;
mod routes;
mod status;
mod tls;
