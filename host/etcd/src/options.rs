//! Where etcd is, and how to prove who is calling.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs};

use etcd_client::{Certificate, ConnectOptions, Identity, TlsOptions};
use reeve_model::placeholders::Values;
use reeve_model::urls;

/// Pings find a connection that has died silently. etcd hangs up on more than one in 5 s.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct EtcdOptions {
    /// Each is `HOST:PORT`, or a URL. Without a scheme, TLS is used if `ca` or `cert` is given.
    pub endpoints: Vec<String>,
    /// The PEM file that etcd's certificates are checked against, instead of the system's.
    pub ca: Option<PathBuf>,
    /// This host's certificate, as a PEM file.
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// The password may leave this computer without TLS.
    pub allow_plain_http: bool,
    /// Where this host keeps the highest epoch that it has seen.
    pub epoch_file: Option<PathBuf>,
}

impl fmt::Debug for EtcdOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EtcdOptions").field("endpoints", &self.endpoints).finish_non_exhaustive()
    }
}

impl EtcdOptions {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.endpoints.is_empty() {
            return Err("etcd needs an endpoint, as in etcd://127.0.0.1:2379".into());
        }
        if self.cert.is_some() != self.key.is_some() {
            return Err("a certificate for etcd and its key go together: give both".into());
        }
        if self.user.is_some() != self.password.is_some() {
            return Err("a user for etcd and a password go together: give both".into());
        }
        self.endpoints.iter().try_for_each(|endpoint| {
            let host = urls::origin_of(&format!("http://{}", host_of(endpoint)?), &Values::default());
            let is_in_the_clear = !self.uses_tls(endpoint) && !host.is_ok_and(|it| urls::is_loopback(&it));
            if is_in_the_clear && self.password.is_some() && !self.allow_plain_http {
                return Err(format!(
                    "etcd's password would cross the network to {endpoint} in the clear: \
                     give --etcd-ca, or --allow-plain-http if the network is encrypted"
                ));
            }
            self.for_endpoint(endpoint).map(drop)
        })
    }

    fn uses_tls(&self, endpoint: &str) -> bool {
        self.ca.is_some() || self.cert.is_some() || endpoint.starts_with("https://")
    }

    /// Reads the PEM files anew, so that a renewed certificate counts from the next connection.
    pub(crate) fn for_endpoint(&self, endpoint: &str) -> Result<ConnectOptions, String> {
        // A member without a leader then refuses at once, and another is tried.
        let options = ConnectOptions::new()
            .with_require_leader(true)
            .with_keep_alive(PING_INTERVAL, PING_TIMEOUT)
            .with_keep_alive_while_idle(false);
        if !self.uses_tls(endpoint) {
            return Ok(options);
        }
        if endpoint.starts_with("http://") {
            return Err(format!("certificates are given for etcd, but {endpoint} does not use TLS"));
        }
        let mut tls = match &self.ca {
            Some(ca) => TlsOptions::new().ca_certificate(Certificate::from_pem(read_pem(ca, "CERTIFICATE")?)),
            None => TlsOptions::new().with_native_roots(),
        };
        if let (Some(cert), Some(key)) = (&self.cert, &self.key) {
            tls = tls
                .identity(Identity::from_pem(read_pem(cert, "CERTIFICATE")?, read_pem(key, "PRIVATE KEY")?));
        }
        Ok(options.with_tls(tls))
    }
}

fn host_of(endpoint: &str) -> Result<&str, String> {
    // Not quoted, since what precedes the `@` may be a password.
    if endpoint.contains('@') {
        return Err("an etcd endpoint cannot hold a user or password: give them separately".into());
    }
    let address = endpoint.strip_prefix("http://").or(endpoint.strip_prefix("https://")).unwrap_or(endpoint);
    match address.trim_end_matches('/').rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<u16>().is_ok() =>
        {
            Ok(host)
        }
        _ => Err(format!("{endpoint:?} is not an etcd endpoint: write HOST:PORT, as in 127.0.0.1:2379")),
    }
}

fn read_pem(path: &Path, kind: &str) -> Result<String, String> {
    let bytes = fs::read(path).map_err(|error| error.to_string());
    match bytes.and_then(|bytes| reeve_model::input::decode(&bytes).map(String::from)) {
        Ok(text) if text.contains(&format!("{kind}-----")) => Ok(text),
        Ok(_) => {
            Err(format!("{} holds no {} in PEM form, which etcd needs", path.display(), kind.to_lowercase()))
        }
        Err(error) => Err(format!("cannot read {} for etcd: {error}", path.display())),
    }
}
