//! The host's flags. Each is also a variable and a key of the `--config` file.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use reeve_model::ids::{ClusterName, check_name};
use reeve_model::time::{format_duration, parse_duration};

use super::logging::{LogFormat, parse_filter};
use crate::connection::DEFAULT_ADDRESS;

pub const DEFAULT_POLICY_DIR: &str = "./policies.d";

/// Below this, an ordinary hiccup would end a lease.
const MIN_LEASE_TTL: Duration = Duration::from_millis(500);
const MAX_LEASE_TTL: Duration = Duration::from_secs(3600);

/// Run a host
#[derive(clap::Args)]
#[command(after_help = "\
The API's token is REEVE_TOKEN, or else one that is generated into the state directory.
REEVE_READ_TOKEN is a second one, which allows only reading.

Examples:
  reeve serve --dev
  reeve serve --config /etc/reeve/reeve.toml
  reeve serve --coordinator etcd://10.0.0.2:2379,10.0.0.3:2379 \\
      --listen 0.0.0.0:7370 --advertise https://10.0.0.5:7370 --token-file token \\
      --tls-cert host.pem --tls-key host.key --tls-ca ca.pem")]
pub struct Args {
    /// Where the API listens; port 0 takes a free one, and any address but loopback needs TLS
    #[arg(long, env = "REEVE_LISTEN", value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    #[arg(value_parser = parse_listen)]
    pub listen: String,
    /// The URL at which other hosts reach this one [default: from --listen]
    #[arg(long, env = "REEVE_ADVERTISE", value_name = "URL", value_parser = parse_advertise)]
    pub advertise: Option<String>,
    /// The directory of policies, which is watched
    #[arg(long, env = "REEVE_POLICY_DIR", value_name = "DIR", default_value = DEFAULT_POLICY_DIR)]
    pub policy_dir: PathBuf,
    /// Where the lease and the store are: file, swarm, or etcd://HOST:PORT[,HOST:PORT]
    #[arg(long, env = "REEVE_COORDINATOR", default_value = "file", value_parser = parse_coordinator)]
    pub coordinator: CoordinatorChoice,
    /// Separates clusters that share a coordinator or a backend
    #[arg(long, env = "REEVE_CLUSTER", value_name = "NAME", default_value = "default")]
    #[arg(value_parser = |name: &str| check_name(name).map(|()| ClusterName::from(name)))]
    pub cluster: ClusterName,
    /// How long a dead leader goes unreplaced
    #[arg(long, env = "REEVE_LEASE_TTL", value_name = "DURATION", default_value = "5s", value_parser = parse_ttl)]
    pub lease_ttl: Duration,
    /// The machine that this host runs on [default: $REEVE_MACHINE_ID, or its Swarm node or container]
    #[arg(long = "self", env = "REEVE_SELF", value_name = "ID")]
    pub own_machine: Option<String>,
    /// A directory with one file for each {{reeve.secret.NAME}}
    #[arg(long, env = "REEVE_SECRET_DIR", value_name = "DIR")]
    pub secret_dir: Option<PathBuf>,
    /// Where compiled policies are kept; no other user may write to it [default: in the state directory]
    #[arg(long, env = "REEVE_CACHE_DIR", value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
    /// Create the group of this file if it does not exist
    #[arg(long, env = "REEVE_BOOTSTRAP", value_name = "FILE")]
    pub bootstrap: Option<PathBuf>,
    /// Run an example group of web servers, and remove it on exit
    #[arg(long, env = "REEVE_DEV", value_parser = BoolishValueParser::new())]
    pub dev: bool,
    /// How the log on standard error is written
    #[arg(long, env = "REEVE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// What is logged: error, warn, info or debug, or a filter such as info,reeve_api=debug
    #[arg(long, env = "REEVE_LOG_LEVEL", value_name = "LEVEL", default_value = "info", value_parser = parse_filter)]
    pub log_level: tracing_subscriber::filter::Targets,

    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, env = "REEVE_TLS_CERT", value_name = "FILE", help_heading = "Security")]
    pub tls_cert: Option<PathBuf>,
    /// The PEM key of --tls-cert
    #[arg(long, env = "REEVE_TLS_KEY", value_name = "FILE", help_heading = "Security")]
    pub tls_key: Option<PathBuf>,
    /// A file that holds the read-only token, in place of REEVE_READ_TOKEN
    #[arg(long, env = "REEVE_READ_TOKEN_FILE", value_name = "FILE", help_heading = "Security")]
    pub read_token_file: Option<PathBuf>,

    /// Use TLS, and check etcd's certificates against this PEM file
    #[arg(long, env = "REEVE_ETCD_CA", value_name = "FILE", help_heading = "etcd")]
    pub etcd_ca: Option<PathBuf>,
    /// The PEM certificate that this host shows to etcd
    #[arg(long, env = "REEVE_ETCD_CERT", value_name = "FILE", help_heading = "etcd")]
    pub etcd_cert: Option<PathBuf>,
    /// The PEM key of --etcd-cert
    #[arg(long, env = "REEVE_ETCD_KEY", value_name = "FILE", help_heading = "etcd")]
    pub etcd_key: Option<PathBuf>,
    /// The user in etcd; the password is REEVE_ETCD_PASSWORD
    #[arg(long, env = "REEVE_ETCD_USER", value_name = "NAME", help_heading = "etcd")]
    pub etcd_user: Option<String>,
    /// A file that holds the password, in place of REEVE_ETCD_PASSWORD
    #[arg(long, env = "REEVE_ETCD_PASSWORD_FILE", value_name = "FILE", help_heading = "etcd")]
    pub etcd_password_file: Option<PathBuf>,
}

#[derive(Clone)]
pub enum CoordinatorChoice {
    File,
    Swarm,
    Etcd(Vec<String>),
}

fn parse_coordinator(text: &str) -> Result<CoordinatorChoice, &'static str> {
    match (text, text.strip_prefix("etcd://")) {
        ("file", _) => Ok(CoordinatorChoice::File),
        ("swarm", _) => Ok(CoordinatorChoice::Swarm),
        (_, Some(endpoints)) if !endpoints.is_empty() => {
            let endpoint = |text: &str| text.trim().trim_start_matches("etcd://").to_owned();
            Ok(CoordinatorChoice::Etcd(endpoints.split(',').map(endpoint).collect()))
        }
        _ => Err("a coordinator is file, swarm, or etcd://HOST:PORT[,HOST:PORT]"),
    }
}

fn parse_listen(text: &str) -> Result<String, String> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => {
            Ok(text.into())
        }
        _ => Err(format!("write an address and a port, such as {DEFAULT_ADDRESS}")),
    }
}

/// Unlike `--url`, this may not leave the scheme to be guessed: it is published as it is.
fn parse_advertise(text: &str) -> Result<String, String> {
    reeve_api::parse_url(text)?;
    if !text.contains("://") {
        return Err(format!("write https://{text}, or http:// for a host without TLS"));
    }
    Ok(text.trim().trim_end_matches('/').into())
}

fn parse_ttl(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|ttl| (MIN_LEASE_TTL..=MAX_LEASE_TTL).contains(ttl)).ok_or_else(|| {
        format!("a lease lasts from {} to {}", format_duration(MIN_LEASE_TTL), format_duration(MAX_LEASE_TTL))
    })
}
