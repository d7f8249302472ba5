//! The options that every command has: where the host is, and how to prove who is asking.

use std::env;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reeve_api::{Client, ClientError, ErrorCode, Transport, Url, parse_url};

use crate::token::{self, READ_TOKEN_VARIABLE, TOKEN_VARIABLE};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7370";

/// How long to wait for a token to appear: after `reeve serve &`, the host may not have made it yet.
const TOKEN_PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Connection {
    /// The host to ask, or several separated by commas
    #[arg(long, global = true, env = "REEVE_URL", value_delimiter = ',', value_parser = parse_url)]
    #[arg(default_value = format!("http://{DEFAULT_ADDRESS}"))]
    url: Vec<Url>,
    /// Where the host keeps its state and generated token [default: $XDG_STATE_HOME/reeve]
    #[arg(long, global = true, env = "REEVE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// A file that holds the token, in place of REEVE_TOKEN
    #[arg(long, global = true, env = "REEVE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The PEM file of the authority that signed the hosts' certificates [default: the system's]
    #[arg(long, global = true, env = "REEVE_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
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
        Transport::new(self.tls_ca.as_deref()).map_err(anyhow::Error::msg)
    }

    /// Without a token it is still made: that no host runs is the likelier thing to tell.
    pub fn client(&self) -> Result<Client> {
        let began = Instant::now();
        let mut token = self.found_token()?;
        while token.is_none() && began.elapsed() < TOKEN_PATIENCE {
            std::thread::sleep(TOKEN_PATIENCE / 50);
            token = self.found_token()?;
        }
        Ok(Client::new(self.url.clone(), token, self.transport()?))
    }

    fn found_token(&self) -> Result<Option<String>> {
        if let Some(given) = self.given_token()? {
            return Ok(Some(given));
        }
        let generated = self.state_dir().ok().map(|dir| token::generated_path(&dir));
        token::token(generated.filter(|path| path.exists()).as_deref(), READ_TOKEN_VARIABLE)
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
        ClientError::Api(error) if error.code == ErrorCode::Unauthorized => {
            Some("Set REEVE_TOKEN to the host's token, or give the --state-dir in which the host made one.")
        }
        ClientError::Api(_) => None,
    }
}
