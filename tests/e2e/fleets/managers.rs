//! Three Swarm managers that run Reeve, keep its store in their own Raft, and replace themselves.

use std::collections::BTreeMap;

use reeve_model::status::Phase;
use reeve_support::docker::{Dockerd, SERVER};
use reeve_support::host::{Client, Stage, TOKEN};
use reeve_support::swarm::{Swarm, node_id};
use reeve_support::{wait_for, wait_until};
use serde_json::{Value, json};

use crate::engines::{containers, permit, try_nodes};
use crate::operator::BINARY;

/// Longer than a Raft election on a busy computer, so that the lead moves only when it is handed over.
const LEASE_TTL: &str = "20s";

struct Cluster {
    /// First, so that the hosts are killed before their network goes.
    stage: Stage,
    swarm: Swarm,
    /// Every manager that has been seen, by its machine's id.
    machines: BTreeMap<String, Dockerd>,
    /// Those that have been switched off, in order.
    ended: Vec<String>,
}

impl Cluster {
    /// Has a seed launch the managers, and then takes the seed away.
    fn start() -> Self {
        let (stage, swarm) = (Stage::new(&*BINARY), Swarm::start());
        let mut cluster = Self { stage, swarm, machines: BTreeMap::new(), ended: Vec::new() };
        let (seed, _inside) = (&cluster.swarm.manager, cluster.swarm.manager.enter());
        let listen = format!("{}:7370", seed.address());
        let flags = ["--coordinator", "swarm", "--lease-ttl", LEASE_TTL, "--listen", &listen];
        let mut host = cluster
            .stage
            .host()
            .env("DOCKER_HOST", seed.host())
            .env("REEVE_ALLOW_PLAIN_HTTP", "true")
            .args(&flags)
            .start();
        host.apply(&cluster.file(1));
        let steady = host.wait_steady("managers");
        host.client().wait_hosts(4);
        assert!(host.terminate().success());

        let seed = node_id(seed);
        for machine in steady.machines {
            cluster
                .machines
                .insert(machine.id.to_string(), cluster.swarm.network().machine(machine.id.as_str()));
        }
        wait_until("the seed to be demoted", || cluster.ask(&["node", "demote", &seed]).is_some());
        wait_until("the seed to be removed", || cluster.ask(&["node", "rm", "--force", &seed]).is_some());
        cluster
    }

    fn file(&self, release: u32) -> String {
        let (state, policies) = (self.stage.state_dir(), self.stage.policy_dir());
        let host = ["--", "{{reeve.exe}}", "serve", "--coordinator", "swarm", "--listen", "@ADDRESS@:7370"];
        let environment = json!({
            "RELEASE": release.to_string(),
            "REEVE_TOKEN": TOKEN,
            "REEVE_ALLOW_PLAIN_HTTP": "true",
            "REEVE_LEASE_TTL": LEASE_TTL,
            "REEVE_STATE_DIR": state,
            "REEVE_CACHE_DIR": self.stage.cache_dir(),
            "REEVE_POLICY_DIR": policies,
            "AWS_EC2_METADATA_DISABLED": "true",
        });
        let machine = json!({"command": self.swarm.machine_command(&host), "env": environment});
        let swarm = json!({"role": "manager"});
        json!({"name": "managers", "backend": "process", "size": 3, "machine": machine, "swarm": swarm})
            .to_string()
    }

    fn running(&self) -> impl Iterator<Item = &Dockerd> {
        self.machines.iter().filter(|(id, _)| !self.ended.contains(id)).map(|(_, engine)| engine)
    }

    /// The answer of the first manager that gives one.
    fn ask(&self, arguments: &[&str]) -> Option<String> {
        self.running().find_map(|engine| engine.try_docker(arguments).ok())
    }

    fn client(&self) -> Client {
        let address = self.running().next().expect("a manager").address();
        self.stage
            .client()
            .env("REEVE_ALLOW_PLAIN_HTTP", "true")
            .env("REEVE_URL", format!("http://{address}:7370"))
    }

    fn tasks_running(&self) -> usize {
        let ps = ["ps", "--quiet", "--filter", "label=com.docker.swarm.service.name=web"];
        self.running().filter_map(|engine| engine.try_docker(&ps).ok()).map(|ids| ids.lines().count()).sum()
    }

    /// Notes which machines have come and gone, and gives the nodes, which are read after that.
    fn look(&mut self) -> Vec<Value> {
        for (id, engine) in &self.machines {
            if !self.ended.contains(id) && engine.try_docker(&["version"]).is_err() {
                self.ended.push(id.clone());
            }
        }
        let nodes = wait_for("a quorum", || self.running().find_map(try_nodes));
        for id in nodes.iter().filter_map(machine_of) {
            self.machines.entry(id.to_owned()).or_insert_with(|| self.swarm.network().machine(id));
        }
        nodes
    }

    /// Waits until there are three nodes, all reachable managers that take tasks, and Reeve agrees.
    fn until_whole(&mut self) {
        wait_until("three managers", || {
            let nodes = self.look();
            let is_new =
                |node| machine_of(node).is_some_and(|id| !self.ended.iter().any(|ended| ended == id));
            nodes.len() == 3 && nodes.iter().all(|node| is_reachable(node) && is_ready(node) && is_new(node))
        });
        self.client().wait_group("managers", "to be steady", |group| group.phase == Phase::Steady);
    }

    fn leader(&self) -> String {
        let leader = self.client().wait_status("a leader", |status| Some(status.leader));
        leader.machine.expect("the leader runs on a machine").to_string()
    }
}

fn machine_of(node: &Value) -> Option<&str> {
    node["Description"]["Engine"]["Labels"]["reeve.machine"].as_str()
}

fn is_reachable(node: &Value) -> bool {
    node["ManagerStatus"]["Reachability"] == "reachable"
}

/// After a Raft election no node is, until it has reported to the new leader.
fn is_ready(node: &Value) -> bool {
    node["Status"]["State"] == "ready"
}

#[test]
fn three_managers_replace_themselves_the_leader_last_with_quorum_and_a_service_kept() {
    let Some(_permit) = permit() else { return };
    let mut cluster = Cluster::start();
    let _inside = cluster.swarm.network().enter();
    cluster.until_whole();
    Swarm::create_service_at(cluster.running().next().unwrap(), "web", &["--replicas=3"], &SERVER);
    wait_until("a task on each", || cluster.running().all(|engine| containers(engine, &[]).len() == 1));
    let (old, leader): (Vec<_>, _) = (cluster.machines.keys().cloned().collect(), cluster.leader());

    cluster.client().apply(&cluster.file(2), &[]).success();
    for count in 1..=3 {
        wait_until("the next manager to go", || {
            let nodes = cluster.look();
            let voters: Vec<_> = nodes.iter().filter(|node| !node["ManagerStatus"].is_null()).collect();
            let reachable = voters.iter().filter(|node| is_reachable(node)).count();
            assert!((3..=4).contains(&voters.len()) && reachable * 2 > voters.len(), "{voters:#?}");
            for id in voters.into_iter().filter_map(machine_of) {
                assert!(!cluster.ended.iter().any(|ended| ended == id), "{id} is a dead voter");
            }
            assert!(cluster.tasks_running() >= 1);
            cluster.ended.len() >= count
        });
    }
    assert_eq!(cluster.ended.last(), Some(&leader));
    cluster.until_whole();
    cluster.ended.sort();
    assert_eq!((&cluster.ended, cluster.machines.len()), (&old, 6));
    wait_until("the whole service", || cluster.tasks_running() == 3);
}

#[test]
fn the_leaders_lost_machine_is_demoted_and_replaced_and_the_last_manager_destroys_itself() {
    let Some(_permit) = permit() else { return };
    let mut cluster = Cluster::start();
    let _inside = cluster.swarm.network().enter();
    cluster.until_whole();
    let leader = cluster.leader();

    cluster.machines[&leader].kill();
    wait_until("a new node", || cluster.look().len() >= 3 && cluster.machines.len() == 4);
    cluster.until_whole();
    assert_eq!(cluster.ended, [leader]);

    // The host that takes the command may be gone before the group is.
    let _destroying = cluster.client().spawn(&["destroy", "managers", "--yes"]);
    wait_until("every machine to end", || cluster.stage.machines().is_empty());
}
