use anyhow::Result;
use reeve_api::Client;
use reeve_model::control::MachineCommand;
use reeve_model::ids::{GroupName, MachineId};

use crate::output;
use crate::wait::{Goal, Wait};

/// Replace, protect, release or adopt single machines
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve machine replace web-k3f9x2ab --wait
  reeve machine adopt workers i-0a1b2c3d4e5f60718 i-0f1e2d3c4b5a69788")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Replace a machine, through the update handlers and within the budget
    #[command(after_help = "\
Examples:
  reeve machine replace web-k3f9x2ab --wait
  reeve machine replace --force web-k3f9x2ab")]
    Replace {
        #[command(flatten)]
        machine: Machine,
        /// Override protection, deferrals, a pause, a halt and the sparing of unhealthy machines, but not the budget
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        wait: Wait,
    },
    /// Keep a machine from being disrupted
    #[command(after_help = "Example:\n  reeve machine protect web-k3f9x2ab")]
    Protect(Machine),
    /// End a machine's protection
    #[command(after_help = "Example:\n  reeve machine unprotect web-k3f9x2ab")]
    Unprotect(Machine),
    /// Take a machine out of its group, and leave it running
    #[command(after_help = "Example:\n  reeve machine release web-k3f9x2ab")]
    Release(Machine),
    /// Take running machines into a group, without restarting them
    #[command(after_help = "\
Examples:
  reeve machine adopt workers i-0a1b2c3d4e5f60718
  reeve machine adopt web web-1 web-2")]
    Adopt {
        /// The group's name
        group: GroupName,
        /// The backend's ids or names for the machines
        #[arg(required = true, value_name = "BACKEND_ID")]
        backend_ids: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Machine {
    /// The machine's id, as `reeve status` shows it
    id: MachineId,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let accepted = match self.action {
            Action::Replace { machine, force, wait } => {
                return wait
                    .submit(
                        Goal::Steady,
                        client,
                        client.machine(&machine.id, MachineCommand::Replace { force }),
                    )
                    .await;
            }
            Action::Protect(machine) => client.machine(&machine.id, MachineCommand::Protect).await,
            Action::Unprotect(machine) => client.machine(&machine.id, MachineCommand::Unprotect).await,
            Action::Release(machine) => client.machine(&machine.id, MachineCommand::Release).await,
            Action::Adopt { group, backend_ids } => client.adopt(&group, backend_ids).await,
        };
        output::say(&accepted?.message)
    }
}
