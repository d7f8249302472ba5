use std::time::Duration;

use anyhow::Result;
use reeve_api::wire::CreateToken;
use reeve_api::{Client, random_hex};
use reeve_model::ids::{Digest, GroupName};
use reeve_model::time::{format_duration, parse_duration};
use reeve_model::token::{Scope, TOKEN_PREFIX, Token, TokenRole};

use crate::output::{self, Format, Page, list, local_time};

/// Create, list and revoke named tokens
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve token create on-call --role operate --group web --expires 90d
  reeve token revoke on-call")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it; it cannot be shown again
    #[command(after_help = "Example:\n  reeve token create ci --role admin --expires 90d > ci.token")]
    Create {
        /// What events call it
        name: String,
        /// read sees and plans; operate also scales, steers rollouts and acts on machines; admin does everything
        #[arg(long, value_name = "read|operate|admin")]
        role: TokenRole,
        /// Limit it to this group; give it once for each
        #[arg(long = "group", value_name = "GROUP", value_delimiter = ',')]
        groups: Vec<GroupName>,
        /// How long it lasts, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        expires: Option<Duration>,
    },
    /// List the tokens, without their secrets
    #[command(after_help = "Example:\n  reeve token list")]
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Have every host refuse a token
    #[command(after_help = "Example:\n  reeve token revoke ci")]
    Revoke {
        /// The token's name
        name: String,
    },
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self.action {
            Action::Create { name, role, groups, expires } => {
                let secret = format!("{TOKEN_PREFIX}{}", random_hex::<32>());
                let (groups, sha256) = (Scope(groups.into_iter().collect()), Digest::of(secret.as_bytes()));
                let token = CreateToken { name, role, groups, expires: expires.map(format_duration), sha256 };
                output::notice(&output::sanitize(&client.create_token(&token).await?.message));
                output::say(&secret)
            }
            Action::List { format } => format.show(client.tokens().await?.as_slice(), describe),
            Action::Revoke { name } => output::say(&client.revoke_token(&name).await?.message),
        }
    }
}

fn describe(page: &mut Page, tokens: &[Token]) {
    if tokens.is_empty() {
        return page.line("There are no named tokens. `reeve token create` makes one.");
    }
    let rows = tokens.iter().map(|token| {
        [
            (&token.name).into(),
            token.role.into(),
            if token.groups.is_limited() { list(&token.groups.0) } else { "all".into() }.into(),
            local_time(token.created_at).into(),
            token.expires_at.map_or("never".into(), local_time).into(),
        ]
    });
    page.table(["NAME", "ROLE", "GROUPS", "CREATED", "EXPIRES"], rows);
}
