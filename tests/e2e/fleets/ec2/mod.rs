//! Groups of instances, in moto.

mod bad_input;
mod example;
mod faults;
mod life;
mod nodes;
mod placement;
mod revisions;
mod spot;
mod zones;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use reeve_support::moto::{self, Instance, Moto, Proxy};
use reeve_support::require;
use serde_json::json;

use crate::operator::Reeve;

const RUN: &str = "RunInstances";
const DESCRIBE: &str = "DescribeInstances";
const TERMINATE: &str = "TerminateInstances";

static MOTO: LazyLock<Moto> = LazyLock::new(Moto::start);
static IMAGES: LazyLock<Vec<String>> = LazyLock::new(|| MOTO.images());
static SUBNETS: LazyLock<Vec<String>> = LazyLock::new(|| MOTO.subnets());

/// One test's part of the shared moto: a cluster name and a proxy of its own.
struct Account {
    cluster: String,
    proxy: Proxy,
}

impl Account {
    fn open() -> Option<Self> {
        let cluster = format!("test-{:x}", fastrand::u64(..));
        require(moto::NEEDS).then(|| Self { cluster, proxy: Proxy::start(&MOTO) })
    }

    fn environment(&self) -> Vec<(&'static str, String)> {
        let cluster = ("REEVE_CLUSTER", self.cluster.clone());
        moto::environment(self.proxy.url()).into_iter().chain([cluster]).collect()
    }

    fn host(&self) -> Reeve {
        Reeve::start(&self.environment())
    }

    /// All that the cluster has ever launched.
    fn launched(&self) -> Vec<Instance> {
        MOTO.tagged("reeve.cluster", &self.cluster)
    }

    fn living(&self) -> Vec<Instance> {
        MOTO.living("reeve.cluster", &self.cluster)
    }

    fn living_ids(&self) -> BTreeSet<String> {
        self.living().into_iter().map(|instance| instance.id).collect()
    }
}

/// A group file whose last table is `[machine]`.
fn group(name: &str, top: &str, image: &str, types: &[&str], subnets: &[String]) -> String {
    let (types, subnets) = (json!(types), json!(subnets));
    format!(
        "name = '{name}'\nbackend = 'ec2'\n{top}\n\
         [machine]\nimage = '{image}'\ntypes = {types}\nsubnets = {subnets}\n"
    )
}

/// The group `web`, in two subnets. Each release has an image of its own.
fn web(top: &str, release: usize) -> String {
    group("web", top, &IMAGES[release], &["t3.micro"], &SUBNETS[..2])
}
