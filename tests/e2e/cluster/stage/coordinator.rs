//! The three coordinators, as an operator sees them with their own tools.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use reeve_support::etcd::Etcd;
use reeve_support::swarm::Swarm;
use reeve_support::{docker, require};
use serde_json::{Value, json};

use super::Settings;
use super::link::Link;

const ETCD_STORE: &str = "/reeve/default/store/";

#[derive(Clone, Copy)]
pub enum Kind {
    File,
    Etcd,
    Swarm,
}

pub enum Coordinator {
    /// The state directory.
    File(PathBuf),
    Etcd(RefCell<Etcd>),
    Swarm(Swarm),
}

impl Kind {
    pub fn is_installed(self) -> bool {
        require(match self {
            Self::File => &["sha256sum"],
            Self::Etcd => Etcd::NEEDS,
            Self::Swarm => docker::NEEDS,
        })
    }

    pub fn start(self, state_dir: &Path) -> Coordinator {
        match self {
            Self::File => Coordinator::File(state_dir.into()),
            Self::Etcd => Coordinator::Etcd(Etcd::start().into()),
            Self::Swarm => Coordinator::Swarm(Swarm::start()),
        }
    }
}

impl Coordinator {
    /// The variables by which a host finds it.
    pub fn settings(&self) -> Settings {
        match self {
            Self::File(_) => Settings::new(),
            Self::Etcd(etcd) => [("REEVE_COORDINATOR", etcd.borrow().url())].into(),
            Self::Swarm(swarm) => {
                [("REEVE_COORDINATOR", "swarm".into()), ("DOCKER_HOST", swarm.manager.host())].into()
            }
        }
    }

    /// A link for one host, and the variable that makes the host use it. `path` must be free.
    pub fn link(&self, path: &Path) -> (Link, (&'static str, String)) {
        match self {
            Self::File(state) => {
                (Link::to_directory(path, state), ("REEVE_STATE_DIR", path.display().to_string()))
            }
            Self::Etcd(etcd) => {
                let (link, address) = Link::to_address(etcd.borrow().endpoints().remove(0));
                (link, ("REEVE_COORDINATOR", format!("etcd://{address}")))
            }
            Self::Swarm(swarm) => {
                let socket = swarm.manager.host().replace("unix://", "");
                (Link::to_socket(path, socket.into()), ("DOCKER_HOST", format!("unix://{}", path.display())))
            }
        }
    }

    /// The leader's URL, read as the manual says.
    pub fn published_url(&self) -> Option<String> {
        let url = match self {
            Self::File(state) => fs::read_to_string(state.join("clusters/default/leader")).ok()?,
            Self::Etcd(etcd) => {
                etcd.borrow().etcdctl(&["get", "/reeve/default/leader", "--print-value-only"])
            }
            Self::Swarm(swarm) => {
                let format = r#"{{index .Spec.Labels "reeve.leader.url"}}"#;
                let inspect = ["config", "inspect", "reeve.default.lease", "--format", format];
                swarm.manager.try_docker(&inspect).ok()?
            }
        };
        Some(url.trim().to_owned()).filter(|url| !url.is_empty())
    }

    /// The store's records, by key.
    pub fn records(&self) -> BTreeMap<String, String> {
        match self {
            Self::File(state) => {
                let record = |path: PathBuf| {
                    let key = path.file_stem()?.to_str()?.replace('.', "/");
                    Some((key, fs::read_to_string(&path).ok()?.split_once('\n')?.1.to_owned()))
                };
                let entries = fs::read_dir(state.join("clusters/default/store")).unwrap();
                entries.filter_map(|entry| record(entry.ok()?.path())).collect()
            }
            Self::Etcd(etcd) => {
                let listing = etcd.borrow().etcdctl(&["get", "--prefix", ETCD_STORE]);
                let lines: Vec<_> = listing.lines().collect();
                lines.chunks(2).map(|pair| (pair[0].replace(ETCD_STORE, ""), pair[1].to_owned())).collect()
            }
            Self::Swarm(swarm) => {
                let record = |config: &Value| {
                    let label = |name| Some(config["Spec"]["Labels"].get(name)?.as_str()?.to_owned());
                    label("reeve.key").zip(label("reeve.value"))
                };
                configs(swarm, "reeve.default.key").iter().filter_map(record).collect()
            }
        }
    }

    /// Gives a record another value, as a newer or faulty program would. No host may be running.
    pub fn rewrite(&self, key: &str, value: &str) {
        let scratch = tempfile::NamedTempFile::new().unwrap();
        fs::write(&scratch, value).unwrap();
        match self {
            Self::File(state) => {
                let sum = Command::new("sha256sum").arg(scratch.path()).output().unwrap().stdout;
                let header = json!({"version": "1-0", "sha256": String::from_utf8_lossy(&sum[..64])});
                let path = state.join(format!("clusters/default/store/{}.json", key.replace('/', ".")));
                fs::write(path, format!("{header}\n{value}")).unwrap();
            }
            Self::Etcd(etcd) => drop(etcd.borrow().etcdctl(&["put", &format!("{ETCD_STORE}{key}"), value])),
            Self::Swarm(swarm) => {
                let mut configs = configs(swarm, "reeve.default.key").into_iter();
                let mut config = configs.find(|it| it["Spec"]["Labels"]["reeve.key"] == key).unwrap();
                config["Spec"]["Labels"]["reeve.value"] = value.into();
                let (name, labels) = (config["Spec"]["Name"].as_str().unwrap(), &config["Spec"]["Labels"]);
                let flag = |(label, text): (_, &Value)| format!("--label={label}={}", text.as_str().unwrap());
                let flags: Vec<_> = labels.as_object().unwrap().iter().map(flag).collect();
                let mut create = vec!["config", "create"];
                create.extend(flags.iter().map(String::as_str));
                create.extend([name, scratch.path().to_str().unwrap()]);
                swarm.manager.docker(&["config", "rm", name]);
                swarm.manager.docker(&create);
            }
        }
    }

    /// Removes all that it holds of the cluster, the lease last.
    pub fn wipe(&self) {
        match self {
            Self::File(state) => fs::rename(state.join("clusters"), state.join("wiped")).unwrap(),
            Self::Etcd(etcd) => drop(etcd.borrow().etcdctl(&["del", "--prefix", "/reeve/default/"])),
            Self::Swarm(swarm) => {
                for config in
                    ["reeve.default.key", "reeve.default.lease"].map(|it| configs(swarm, it)).concat()
                {
                    swarm.manager.docker(&["config", "rm", config["ID"].as_str().unwrap()]);
                }
            }
        }
    }
}

fn configs(swarm: &Swarm, prefix: &str) -> Vec<Value> {
    let ids = swarm.manager.docker(&["config", "ls", "--quiet", "--filter", &format!("name={prefix}")]);
    let inspect: Vec<_> = ["config", "inspect"].into_iter().chain(ids.lines()).collect();
    if ids.is_empty() { Vec::new() } else { serde_json::from_str(&swarm.manager.docker(&inspect)).unwrap() }
}
