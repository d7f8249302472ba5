//! What has really happened: the processes that run, and the lines that machines and handlers write.

use std::fs;
use std::sync::Arc;

use reeve_support::host::{MachineProcess, Stage};
use reeve_support::wait_for;

/// `machine PROGRAM...` notes its start and becomes the program. `handle ID` notes the call, and is
/// done when the test does not hold the handlers. `$PPID` is the host that did it.
const SCRIPT: &str = r#"
cd "$(dirname "$0")"
if [ "$1" = handle ]; then
    echo "handle $2 $PPID" >> ledger
    while [ -e hold ] && [ "$(grep ^handle ledger | cut -d' ' -f2 | sort -u | wc -l)" -gt "$(cat hold)" ]; do
        sleep 0.2
    done 2> /dev/null
else
    echo "start $REEVE_MACHINE_ID $PPID" >> ledger
    shift
    exec "$@"
fi
"#;

pub struct Ledger {
    stage: Arc<Stage>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub machine: String,
    /// The pid of the host that acted.
    pub by: u32,
}

/// A machine's process.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub id: String,
    pub pid: u32,
    pub member: String,
    pub release: String,
    /// Where it listens, if it is a host.
    pub url: String,
}

impl Ledger {
    /// Also installs `witness.toml`, an update handler that writes to the ledger.
    pub fn new(stage: Arc<Stage>) -> Self {
        let ledger = Self { stage };
        let command = ["/bin/sh", &ledger.script(), "handle", "{{reeve.machine}}"];
        let handler = format!(
            "module = 'builtin:run-command'\nallow.exec = ['/bin/sh']\nsettings.command = {command:?}"
        );
        ledger.stage.write(ledger.stage.policy_dir().join("witness.toml"), handler);
        ledger.stage.write(ledger.script(), SCRIPT);
        ledger.stage.write("ledger", "");
        ledger
    }

    pub fn script(&self) -> String {
        self.stage.path("act.sh").display().to_string()
    }

    /// Keeps the handler running for every machine after the first `count` that it has ever seen.
    pub fn hold_handler_after(&self, count: usize) {
        self.stage.write("hold", count.to_string());
    }

    pub fn release_handler(&self) {
        fs::remove_file(self.stage.path("hold")).unwrap();
    }

    pub fn starts(&self) -> Vec<Entry> {
        self.entries("start ")
    }

    pub fn handlings(&self) -> Vec<Entry> {
        self.entries("handle ")
    }

    /// Waits for the handler's call with this index.
    #[track_caller]
    pub fn handling(&self, index: usize) -> Entry {
        wait_for("the handler to be called", || self.handlings().get(index).cloned())
    }

    fn entries(&self, verb: &str) -> Vec<Entry> {
        let entry = |line: &str| {
            let [machine, by] = line.strip_prefix(verb)?.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some(Entry { machine: machine.into(), by: by.parse().ok()? })
        };
        fs::read_to_string(self.stage.path("ledger")).unwrap().lines().filter_map(entry).collect()
    }

    /// The machines that run now, by id.
    pub fn running(&self) -> Vec<Machine> {
        let machine = |it: MachineProcess| Machine {
            id: it.id,
            pid: it.pid.unsigned_abs(),
            member: it.member.unwrap_or_default(),
            release: it.env["RELEASE"].clone(),
            url: format!("http://127.0.0.1:{}", it.port),
        };
        let mut machines: Vec<_> = self.stage.machines().into_iter().map(machine).collect();
        // A host's child looks like the host until it has run its own program.
        machines.dedup_by_key(|it| it.id.clone());
        machines
    }

    /// Waits until just these releases run, each having noted its start.
    #[track_caller]
    pub fn until_running(&self, releases: &[&str]) -> Vec<Machine> {
        wait_for(&format!("the releases {releases:?} to run"), || {
            let (machines, starts) = (self.running(), self.starts());
            let mut found: Vec<_> = machines.iter().map(|it| it.release.as_str()).collect();
            found.sort();
            let noted = machines.iter().all(|it| starts.iter().any(|start| start.machine == it.id));
            (found == releases && noted).then_some(machines)
        })
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = fs::read_dir(self.stage.state_dir().join("logs")).into_iter().flatten().flatten();
            for path in logs.map(|log| log.path()).chain([self.stage.path("ledger")]) {
                eprintln!("---- {}\n{}", path.display(), fs::read_to_string(&path).unwrap_or_default());
            }
        }
    }
}
