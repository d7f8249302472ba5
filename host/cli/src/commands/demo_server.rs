use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use axum::Router;
use tokio::net::TcpListener;

use crate::output;

/// The web server that the machines of `reeve serve --dev` run
#[derive(clap::Args)]
pub struct Args {
    /// The port on loopback
    #[arg(long)]
    port: u16,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { port } = self;
        let variable = |name| std::env::var(name).unwrap_or_else(|_| "unknown".into());
        let greeting =
            format!("Hello from {}, release {}\n", variable("REEVE_MACHINE_ID"), variable("RELEASE"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        output::say(&format!("serving on port {port}"))?;
        Ok(axum::serve(listener, Router::new().fallback(async move || greeting)).await?)
    }
}
