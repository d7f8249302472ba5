//! Processes that take the place of a fixture's machines, in a copy of it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use reeve_support::host::Stage;
use serde_json::Value;

use super::edit_store;

/// The boot in which a fixture's processes are said to have run.
pub const NO_BOOT: &str = "no-such-boot";

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap().trim().to_owned()
}

/// The file `started.BOOT.PID.TICKS`, whose name says which process a machine is.
pub fn token_of(stage: &Stage, machine: &str) -> PathBuf {
    let files = fs::read_dir(stage.state_dir().join("processes").join(machine)).unwrap();
    files.flatten().find(|it| it.file_name().to_string_lossy().starts_with("started.")).unwrap().path()
}

pub struct StandIns(Vec<Child>);

impl StandIns {
    /// Starts a process for each machine of these groups, and puts its id in place of the old one.
    pub fn start(stage: &Stage, groups: &Value) -> Self {
        let mut started = Self(Vec::new());
        let mut swaps = Vec::new();
        for group in groups.as_array().unwrap() {
            for machine in group["machines"].as_array().unwrap() {
                let id = machine["id"].as_str().unwrap();
                let updated = machine["revision"] == group["revision"] && group["name"] != "db";
                // With these variables, the stage lists it among its machines.
                let mut command = Command::new("sleep");
                command.arg("600").process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
                command.env("HOME", stage.path("home")).env("PORT", machine["port"].to_string());
                command.env("REEVE_MACHINE_ID", id).env("REEVE_GROUP", group["name"].as_str().unwrap());
                started.0.push(command.env("RELEASE", if updated { "2" } else { "1" }).spawn().unwrap());

                let pid = started.0.last().unwrap().id();
                let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
                let ticks = stat.split(' ').nth(21).unwrap();
                let token = token_of(stage, id);
                assert!(token.to_string_lossy().contains(NO_BOOT), "{}", token.display());
                fs::rename(&token, token.with_file_name(format!("started.{}.{pid}.{ticks}", boot_id())))
                    .unwrap();
                swaps.push((machine["backend_id"].as_str().unwrap(), pid.to_string()));
            }
        }
        edit_store(stage.dir(), |value| swap_ids(value, &swaps));
        reeve_support::wait_until("the stand-ins", || stage.machines().len() == started.0.len());
        started
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        for child in &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// Replaces each old process id with its new one. All other bytes stay.
fn swap_ids(value: &str, swaps: &[(&str, String)]) -> String {
    const KEY: &str = "\"backend_id\":\"";
    let swap = |part: &str| {
        let swapped = swaps
            .iter()
            .find_map(|(old, new)| Some(format!("{new}\"{}", part.strip_prefix(old)?.strip_prefix('"')?)));
        swapped.unwrap_or_else(|| part.to_owned())
    };
    value.split(KEY).map(swap).collect::<Vec<_>>().join(KEY)
}
