//! `reeve serve`: starting a host, and stopping it so that nobody notices.

mod bootstrap;
mod dev;
mod logging;
mod options;
mod ports;

use std::collections::BTreeMap;
use std::env;
use std::fs::DirBuilder;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use reeve_api::{
    Client, Listener, Server, ServerSettings, Sources, dashboard_link, is_in_the_clear, parse_url, random_hex,
};
use reeve_controller::{Controller, Settings};
use reeve_docker::{Engine, own_container, own_swarm_address};
use reeve_model::Table;
use reeve_model::ids::PolicyName;
use reeve_model::ports::coordinator::HostRecord;

use self::bootstrap::Bootstrap;
use self::dev::Demo;
use self::options::CoordinatorChoice;
pub use self::options::{Args, DEFAULT_POLICY_DIR};
use crate::connection::Connection;
use crate::signals::Signals;
use crate::token_urls::Listing;
use crate::{files, output, token};

const SELF_UPDATE_VARIABLE: &str = "INFRAKIT_GROUP_POLICY_LEADER_SELF_UPDATE";

impl Args {
    /// Refuses options that do not go together. The parser cannot, as it takes those from the
    /// `--config` file for defaults.
    pub fn check(&self, connection: &Connection) -> Result<()> {
        for (name, cert, key) in
            [("tls", &self.tls_cert, &self.tls_key), ("etcd", &self.etcd_cert, &self.etcd_key)]
        {
            ensure!(cert.is_some() == key.is_some(), "--{name}-cert and --{name}-key go together: give both");
        }
        if connection.allow_plain_http {
            return Ok(());
        }
        ensure!(
            self.tls_cert.is_some() || parse_url(&self.listen).is_ok_and(|url| !is_in_the_clear(&url)),
            "with --listen {}, tokens would cross the network in the clear: \
             give --tls-cert and --tls-key, or --allow-plain-http if the network is encrypted",
            self.listen
        );
        if let Some(url) = &self.advertise {
            ensure!(
                !is_in_the_clear(&parse_url(url).map_err(Error::msg)?),
                "with --advertise {url}, tokens would cross the network in the clear: \
                 advertise https://, or give --allow-plain-http if the network is encrypted"
            );
        }
        Ok(())
    }

    pub async fn run(mut self, connection: &Connection) -> Result<()> {
        logging::start(self.log_format, self.log_level.clone());
        let mut signals = Signals::new().context("cannot catch signals")?;

        // All that can be wrong is found before the controller starts and may take the lease.
        reeve_local::check_kernel()?;
        let default_settings = default_settings()?;
        let bootstrap = self.bootstrap.as_deref().map(Bootstrap::read).transpose()?;
        let tls = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        let listener = Listener::bind(&self.listen, tls).await.map_err(Error::msg)?;
        let state_dir = connection.state_dir()?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&state_dir);
        made.with_context(|| format!("cannot make the state directory {}", state_dir.display()))?;
        files::check_trusted("state directory", &state_dir)?;
        let generated = token::generated_path(&state_dir);
        for file in
            connection.token_file().into_iter().chain(self.read_token_file.as_deref()).chain([&*generated])
        {
            files::check_trusted("token file", file)?;
        }
        let engine = Engine::from_env();
        if self.advertise.is_none() {
            self.advertise = self.swarm_url(&listener, &engine).await;
        }
        let api = self.api_settings(connection, &listener, &state_dir)?;
        let _listing = self.list_urls(&listener, &api, &state_dir)?;
        let (bound, url) = (listener.url(), api.url.clone());
        let own_url = if self.tls_cert.is_some() { &url } else { &bound };
        let own_url = parse_url(&own_url.replace("//0.0.0.0:", "//127.0.0.1:")).map_err(Error::msg)?;
        let dashboard = dashboard_link(own_url.as_str(), &api.token);
        let own_client = Client::new(vec![own_url], Some(api.token.clone()), api.transport.clone());
        let ports = ports::assemble(&self, connection, &state_dir, &engine, &api)?;
        let working_dir = env::current_dir().context("cannot find the working directory")?;
        let settings = Settings {
            cluster: self.cluster.clone(),
            host: HostRecord {
                id: api.id.clone(),
                url: url.clone(),
                machine: self.own_machine(&engine).await,
                version: env!("CARGO_PKG_VERSION").into(),
                ..Default::default()
            },
            lease_ttl: self.lease_ttl,
            exe: env::current_exe()
                .context("cannot find this program's own file")?
                .to_string_lossy()
                .into_owned(),
            working_dir: Path::new(&*working_dir.to_string_lossy()).into(),
            default_settings,
            ..Default::default()
        };
        if listener.address().ip().is_unspecified() && self.advertise.is_none() {
            tracing::warn!("other hosts cannot reach this one at {bound}: give --advertise");
        }

        let journal = ports.journal.clone();
        let controller = Controller::start(ports, settings);
        let policies = controller.policies();
        let server = Server::start(listener, Sources { control: controller.clone(), policies, journal }, api);
        tracing::info!("listening on {bound}");
        let bootstrap = bootstrap.map(|bootstrap| tokio::spawn(bootstrap.submit(controller.clone())));

        let outcome = if self.dev {
            self.run_demo(own_client, &bound, &dashboard, &state_dir, &mut signals).await
        } else {
            signals.next().await;
            Ok(())
        };

        bootstrap.inspect(|task| task.abort());
        let stop = async {
            // The lease goes first, so that a slow request never delays the successor.
            controller.shutdown().await;
            server.stop().await;
        };
        tokio::select! {
            () = stop => tracing::info!("stopped"),
            () = signals.next() => tracing::warn!("stopped without waiting"),
        }
        outcome
    }

    async fn run_demo(
        &self,
        client: Client,
        url: &str,
        dashboard: &str,
        state_dir: &Path,
        signals: &mut Signals,
    ) -> Result<()> {
        // Not interrupted, since a group that was made unnoticed would not be removed.
        let demo =
            Demo::start(client, state_dir, &self.cluster).await.context("cannot start the example group")?;
        let announce = async {
            if let Err(error) = demo.announce(url, dashboard, state_dir).await {
                output::error(&format!("{error:#}"));
            }
            std::future::pending().await
        };
        tokio::select! {
            () = announce => {}
            () = signals.next() => {}
        }
        let removed = tokio::select! {
            removed = demo.remove() => removed,
            () = signals.next() => Err(anyhow!("interrupted")),
        };
        removed.context("the example group may still run, until `reeve serve --dev` is next stopped")
    }

    /// One service on all managers cannot be given an `--advertise` for each.
    async fn swarm_url(&self, listener: &Listener, engine: &Engine) -> Option<String> {
        let bound = listener.address();
        (matches!(self.coordinator, CoordinatorChoice::Swarm) && bound.ip().is_unspecified()).then_some(())?;
        let address = SocketAddr::new(own_swarm_address(engine).await?, bound.port());
        Some(format!("{}://{address}", if self.tls_cert.is_some() { "https" } else { "http" }))
    }

    fn api_settings(
        &self,
        connection: &Connection,
        listener: &Listener,
        state_dir: &Path,
    ) -> Result<ServerSettings> {
        let token = connection.given_token()?.map_or_else(|| token::generated(state_dir), Ok)?;
        let read_token = token::token(self.read_token_file.as_deref(), token::READ_TOKEN_VARIABLE)?;
        ensure!(
            read_token.as_ref() != Some(&token),
            "the read-only token is the full token: make them differ"
        );
        Ok(ServerSettings {
            id: random_hex::<8>().into(),
            url: self.advertise.clone().unwrap_or_else(|| listener.url()),
            token,
            read_token,
            lease_ttl: self.lease_ttl,
            transport: connection.transport()?,
        })
    }

    /// Tells the commands on this computer where the generated token may go, if it is this host's.
    fn list_urls(
        &self,
        listener: &Listener,
        api: &ServerSettings,
        state_dir: &Path,
    ) -> Result<Option<Listing>> {
        if !token::find_generated(state_dir).is_ok_and(|token| token.as_ref() == Some(&api.token)) {
            return Ok(None);
        }
        let (scheme, port) =
            (if self.tls_cert.is_some() { "https" } else { "http" }, listener.address().port());
        let loopback: &[&str] = match listener.address().ip() {
            IpAddr::V4(Ipv4Addr::LOCALHOST | Ipv4Addr::UNSPECIFIED) => &["127.0.0.1", "localhost"],
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => &["127.0.0.1", "localhost", "[::1]"],
            _ => &[],
        };
        let hosts = loopback.iter().copied().chain(self.listen.rsplit_once(':').map(|(host, _)| host));
        let urls =
            hosts.map(|host| format!("{scheme}://{host}:{port}")).chain([listener.url(), api.url.clone()]);
        let urls: Vec<_> = urls.flat_map(|url| parse_url(&url)).collect();
        let listing = Listing::create(state_dir, api.id.as_str(), &urls);
        listing
            .map(Some)
            .with_context(|| format!("cannot write to the state directory {}", state_dir.display()))
    }

    async fn own_machine(&self, engine: &Engine) -> Option<String> {
        let mut named = [self.own_machine.clone(), env::var("REEVE_MACHINE_ID").ok()].into_iter().flatten();
        match named.find(|id| !id.is_empty()) {
            Some(id) => Some(id),
            None => own_container(engine).await.map(|id| id.to_string()),
        }
    }
}

fn default_settings() -> Result<BTreeMap<PolicyName, Table>> {
    let mode = env::var_os(SELF_UPDATE_VARIABLE).unwrap_or_default().to_string_lossy().trim().to_lowercase();
    match mode.as_str() {
        "" => Ok(BTreeMap::new()),
        "last" | "never" => {
            Ok([("self-update".into(), Table::from_iter([("mode".into(), mode.into())]))].into())
        }
        _ => bail!("{SELF_UPDATE_VARIABLE} is {mode:?}: set it to last or never"),
    }
}
