//! The commands. Each module has its command's arguments, help and output.

mod apply;
mod backend;
mod backup;
mod completions;
mod demo_server;
mod destroy;
mod doctor;
mod endpoints;
mod events;
mod explain;
mod get;
mod leader;
mod logs;
mod machine;
mod plan;
mod policy;
mod relocate;
mod restore;
mod rollout;
mod scale;
mod serve;
mod simulate;
mod status;
mod token;
mod wait;

use anyhow::Result;

pub use self::plan::HasChanges;
use crate::authoring;
use crate::connection::Connection;

#[derive(clap::Subcommand)]
pub enum Command {
    Serve(Box<serve::Args>),
    Apply(apply::Args),
    Plan(plan::Args),
    Get(get::Args),
    Wait(wait::Args),
    Scale(scale::Args),
    Status(status::Args),
    Endpoints(endpoints::Args),
    Events(events::Args),
    Logs(logs::Args),
    Explain(explain::Args),
    Destroy(destroy::Args),
    Relocate(relocate::Args),
    Rollout(rollout::Args),
    Machine(machine::Args),
    Backend(backend::Args),
    Policy(policy::Args),
    Replay(authoring::ReplayArgs),
    Simulate(simulate::Args),
    Leader(leader::Args),
    Token(token::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    DemoServer(demo_server::Args),
}

impl Command {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let client = || connection.client();
        match self {
            Self::Serve(args) => args.run(connection).await,
            Self::Apply(args) => args.run(&client()?).await,
            Self::Plan(args) => args.run(&client()?).await,
            Self::Get(args) => args.run(&client()?).await,
            Self::Wait(args) => args.run(&client()?).await,
            Self::Logs(args) => args.run(&client()?).await,
            Self::Token(args) => args.run(&client()?).await,
            Self::Scale(args) => args.run(&client()?).await,
            Self::Status(args) => args.run(&client()?).await,
            Self::Endpoints(args) => args.run(&client()?).await,
            Self::Events(args) => args.run(&client()?).await,
            Self::Explain(args) => args.run(&client()?).await,
            Self::Destroy(args) => args.run(&client()?).await,
            Self::Relocate(args) => args.run(&client()?).await,
            Self::Rollout(args) => args.run(&client()?).await,
            Self::Machine(args) => args.run(&client()?).await,
            Self::Backend(args) => args.run().await,
            Self::Policy(args) => args.run(connection).await,
            Self::Replay(args) => args.run(&client()?).await,
            Self::Simulate(args) => args.run().await,
            Self::Leader(args) => args.run(&client()?).await,
            Self::Backup(args) => args.run(&client()?).await,
            Self::Restore(args) => args.run(&client()?).await,
            Self::Doctor(args) => args.run(connection).await,
            Self::Completions(args) => args.run(),
            Self::DemoServer(args) => args.run().await,
        }
    }
}
