//! Three hosts go through random kills, freezes, full disks and applies. `scripts/chaos` runs it for longer.
//!
//! The verdict comes from the lines that the machines write as they start and stop.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use reeve_model::status::Phase;
use reeve_support::host::{Client, Host, MachineProcess};
use reeve_support::{SmallDisk, require};

use crate::stage::{Cluster, Kind, Operator, SHORT_LEASE};

const SIZE: usize = 4;
/// The group `idle` is never changed.
const GROUPS: [(&str, &str); 3] =
    [("web", "size = 4"), ("db", "members = ['a', 'b', 'c']"), ("idle", "size = 2")];

const MACHINE: &str = r#"
note() { echo "$1 $REEVE_MACHINE_ID $REEVE_GROUP ${REEVE_MEMBER:--}" >> "$0"; }
trap 'note stop; exit' TERM
note start
while [ -e "$0" ]; do sleep 5 & wait; done
"#;

#[test]
fn on_file() {
    run(Kind::File);
}

#[test]
fn on_etcd() {
    run(Kind::Etcd);
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable)
        .ok()
        .map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number")))
}

fn run(kind: Kind) {
    let Some(mut cluster) = Cluster::on(kind).filter(|_| require(SmallDisk::NEEDS)) else { return };
    cluster.set(SHORT_LEASE);
    let seed = number("REEVE_CHAOS_SEED").unwrap_or(1);
    let length = Duration::from_secs(number("REEVE_CHAOS_SECONDS").unwrap_or(30));
    let (disk, mut random) = (SmallDisk::mount(&cluster.stage.state_dir()), fastrand::Rng::with_seed(seed));
    let log = cluster.stage.write("machines.log", "");
    let file = |(name, shape): (&str, &str), release: u32| {
        let command = ["/bin/sh", "-c", MACHINE, log.to_str().unwrap()];
        let machine = format!("command = {command:?}\nenv.RELEASE = '{release}'");
        cluster.file("group.toml", &format!("name = '{name}'\nbackend = 'process'\n{shape}\nhealth.stable_for = '300ms'\n[machine]\n{machine}"))
    };
    let mut hosts = [(); 3].map(|()| cluster.host());
    let client = client_of(&hosts);
    GROUPS.into_iter().for_each(|group| client.roll_out(&file(group, 0)));

    let (began, mut release, mut counts) = (Instant::now(), 0, BTreeMap::<_, u32>::new());
    while began.elapsed() < length {
        let leader = client.run(&["leader", "--json"]).stdout;
        let leader = hosts.iter().position(|host| leader.contains(&format!("\"{}\"", host.url())));
        let host = &mut hosts[leader.filter(|_| random.u8(..3) > 0).unwrap_or(random.usize(..3))];
        let (span, fault) = (
            Duration::from_millis(random.u64(500..7000)),
            random.choice(["kill", "freeze", "full disk", "none"]).unwrap(),
        );
        // An operator's command is under way, or comes during the fault.
        let mut act = || match random.u8(..3) {
            0 => kill_machine(&cluster, random.choice(cluster.stage.machines())).then_some("machine killed"),
            _ => {
                release += 1;
                let applied = client.run(&["apply", &file(GROUPS[random.usize(..2)], release)]);
                Some(if applied.code == Some(0) { "apply" } else { "apply refused" })
            }
        };
        let mut done = vec![act(), Some(fault)];
        match fault {
            "kill" => host.restart(),
            "freeze" => {
                host.freeze();
                thread::sleep(span);
                host.thaw();
            }
            "full disk" => {
                disk.fill();
                done.push(act());
                thread::sleep(span);
                disk.free();
            }
            _ => thread::sleep(span / 2),
        }
        done.into_iter().flatten().for_each(|what| *counts.entry(what).or_default() += 1);
    }

    // A new revision also ends any halt that a killed machine has caused.
    for (group, release) in GROUPS.into_iter().zip([release + 1, release + 1, 0]) {
        client.wait_status("all groups to be managed", |status| status.unmanaged.is_empty().then_some(()));
        client.roll_out(&file(group, release));
        let running = cluster.stage.machines_of(group.0);
        let status = client.wait_group(group.0, "to be steady", |it| it.phase == Phase::Steady);
        let recorded: BTreeSet<_> = status.machines.iter().map(|it| it.id.to_string()).collect();
        assert_eq!(
            running.iter().map(|it| it.id.clone()).collect::<BTreeSet<_>>(),
            recorded,
            "a machine is leaked"
        );
        assert!(running.iter().all(|it| it.env["RELEASE"] == release.to_string()));
    }
    let starts = judge(&fs::read_to_string(&log).unwrap());
    GROUPS.iter().for_each(|(name, _)| drop(client.ok(&["destroy", name, "--yes"])));
    assert_eq!(cluster.stage.machines(), []);
    println!("seed {seed}, {length:?}: {starts} machines started; {counts:?}");
}

fn client_of(hosts: &[Host]) -> Client {
    hosts[0].client().env("REEVE_URL", hosts.iter().map(Host::url).collect::<Vec<_>>().join(","))
}

/// Kills a machine that has noted its start, and notes that in its place.
fn kill_machine(cluster: &Cluster, machine: Option<MachineProcess>) -> bool {
    let path = cluster.stage.path("machines.log");
    let Some(machine) = machine.filter(|it| fs::read_to_string(&path).unwrap().contains(&it.id)) else {
        return false;
    };
    let line = format!("killed {} {} -\n", machine.id, machine.group);
    fs::File::options().append(true).open(path).unwrap().write_all(line.as_bytes()).unwrap();
    machine.kill();
    true
}

/// Checks the machines' log, and gives the number of starts.
fn judge(log: &str) -> usize {
    let (mut started, mut running) = (BTreeSet::new(), BTreeMap::new());
    // The machines that the test has killed since their group last ended one at full strength.
    let mut excused = BTreeMap::<_, usize>::new();
    for line in log.lines() {
        let [action, id, group, member] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line:?}") };
        let count = |running: &BTreeMap<_, (&str, &str)>| running.values().filter(|it| it.0 == group).count();
        match action {
            "start" => {
                assert!(started.insert(id), "{id} started twice:\n{log}");
                let has_twin = member != "-" && running.values().any(|it| *it == (group, member));
                assert!(!has_twin, "{id} doubles a member:\n{log}");
                running.insert(id, (group, member));
                assert!(count(&running) <= SIZE + 1, "{id} passes the surge:\n{log}");
            }
            "killed" => *excused.entry(group).or_default() += usize::from(running.remove(id).is_some()),
            _ if running.remove(id).is_none() => {}
            _ => {
                assert_ne!(group, "idle", "{id} was ended for nothing:\n{log}");
                let missing = (if group == "web" { SIZE } else { 2 }).saturating_sub(count(&running));
                let excused = excused.entry(group).or_default();
                assert!(missing <= *excused, "{id} was ended beyond the budget:\n{log}");
                *excused *= usize::from(missing > 0);
            }
        }
    }
    started.len()
}

#[test]
fn a_log_that_shows_harm_fails() {
    let members = "start 1 db a\nstart 2 db b\nstart 3 db c\n";
    assert_eq!(judge(&format!("{members}stop 1 db a\nstart 4 db a\nkilled 2 db -\nstop 3 db c")), 4);
    for harm in ["start 1 db a", "start 4 db a", "stop 1 db a\nstop 2 db b", "start 4 idle -\nstop 4 idle -"]
    {
        assert!(std::panic::catch_unwind(|| judge(&format!("{members}{harm}"))).is_err(), "{harm}");
    }
}
