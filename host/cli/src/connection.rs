//! The options that every command has: where the host is, and how to prove who is asking.

use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use clap::builder::BoolishValueParser;
use reeve_api::{Client, ClientError, ErrorCode, Transport, Url, parse_url};

use crate::token::{self, READ_TOKEN_VARIABLE, TOKEN_VARIABLE};
use crate::token_urls;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7370";

/// How long to wait for a token to appear: after `reeve serve &`, the host may not have made it yet.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Connection {
    /// The host to ask, or several separated by commas
    #[arg(long, global = true, env = "REEVE_URL", value_delimiter = ',')]
    #[arg(value_parser = |text: &str| parse_url(text).map(|_| text.to_owned()))]
    #[arg(default_value = format!("http://{DEFAULT_ADDRESS}"))]
    url: Vec<String>,
    /// Where the host keeps its state and generated token [default: $XDG_STATE_HOME/reeve]
    #[arg(long, global = true, env = "REEVE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// A file that holds the token, in place of REEVE_TOKEN
    #[arg(long, global = true, env = "REEVE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The PEM file of the authority that signed the hosts' certificates [default: the system's]
    #[arg(long, global = true, env = "REEVE_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Let tokens and etcd's password cross the network without TLS; for one that is encrypted anyway
    #[arg(long, global = true, env = "REEVE_ALLOW_PLAIN_HTTP", value_parser = BoolishValueParser::new())]
    pub allow_plain_http: bool,
    /// A TOML file with a key for each option; flags and variables override it
    #[arg(long, global = true, env = "REEVE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Connection {
    pub fn state_dir(&self) -> Result<PathBuf> {
        let dir = self.state_dir.clone().or_else(default_state_dir);
        let dir = dir.context("there is no home directory to keep state in: give --state-dir")?;
        std::path::absolute(&dir)
            .with_context(|| format!("cannot use {} as the state directory", dir.display()))
    }

    pub fn token_file(&self) -> Option<&Path> {
        self.token_file.as_deref()
    }

    /// The token that the user has named, if any.
    pub fn given_token(&self) -> Result<Option<String>> {
        token::token(self.token_file.as_deref(), TOKEN_VARIABLE)
    }

    pub fn transport(&self) -> Result<Transport> {
        let transport = Transport::new(self.tls_ca.as_deref()).map_err(Error::msg)?;
        Ok(transport.allow_plain_http(self.allow_plain_http))
    }

    /// Without a token it is still made: that no host runs is the likelier thing to tell.
    pub fn client(&self) -> Result<Client> {
        let transport = self.transport()?;
        let urls = self.url.iter().map(|text| self.host_url(text, &transport)).collect::<Result<Vec<_>>>()?;
        if let Some(given) = self.given_token()? {
            return Ok(Client::new(urls, Some(given), transport));
        }
        let (state_dir, read_token) = (self.state_dir().ok(), token::token(None, READ_TOKEN_VARIABLE)?);
        // A file that cannot be read is named here, where an error can still be given.
        state_dir.as_deref().map(token::find_generated).transpose()?;
        let token_for = move |url: &Url| {
            let own = state_dir.as_deref().filter(|dir| token_urls::includes(dir, url));
            own.and_then(|dir| token::find_generated(dir).ok()?).or_else(|| read_token.clone())
        };
        let began = Instant::now();
        while urls.iter().all(|url| token_for(url).is_none()) && began.elapsed() < TOKEN_TIMEOUT {
            std::thread::sleep(TOKEN_TIMEOUT / 50);
        }
        Ok(Client::with_token_for(urls, token_for, transport))
    }

    /// A bare `HOST:PORT` is HTTPS, unless plain HTTP may go there and no authority is named.
    fn host_url(&self, text: &str, transport: &Transport) -> Result<Url> {
        let url = parse_url(text).map_err(Error::msg)?;
        if !text.contains("://") && (self.tls_ca.is_some() || !transport.may_call(&url)) {
            return parse_url(&format!("https://{}", text.trim())).map_err(Error::msg);
        }
        ensure!(
            transport.may_call(&url),
            "a token would cross the network to {text} in the clear: \
             use https://, or give --allow-plain-http if the network is encrypted"
        );
        Ok(url)
    }
}

pub fn default_state_dir() -> Option<PathBuf> {
    let named = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("reeve"))
}

/// What to do about an error whose message cannot say so itself.
pub fn advice(error: &ClientError) -> Option<&'static str> {
    match error {
        ClientError::Unreachable { in_doubt: true, .. } => {
            Some("The command may have been carried out: look at `reeve status` once a host answers.")
        }
        ClientError::Unreachable { .. } => Some(
            "Start one with `reeve serve`, or name a running one with --url or REEVE_URL. \
             A host with TLS needs https:// and perhaps --tls-ca.",
        ),
        ClientError::Garbled(_) => Some("Check that --url names a Reeve host, of this version."),
        ClientError::Api(error) if error.code == ErrorCode::Unauthorized => Some(
            "Set REEVE_TOKEN to the host's token, or name it with --token-file. \
             A generated token is sent only to a host that runs with the same --state-dir.",
        ),
        ClientError::Api(_) => None,
    }
}
