//! Autoscaling through the `ec2` backend. moto boots nothing, so the test is the hypervisor.

use std::collections::BTreeMap;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use reeve_support::docker::Network;
use reeve_support::moto::{self, Moto, Proxy};
use reeve_support::{require, wait_for};
use serde_json::json;

use crate::cycle::run_cycle;
use crate::site::{Park, Reeve, Site, group_file};

const BOOT_POLL: Duration = Duration::from_millis(300);

struct Cloud {
    site: Site,
    proxy: Proxy,
    moto: Moto,
}

impl Cloud {
    fn start() -> Option<Self> {
        Reeve::pin_binary();
        let moto = require(moto::NEEDS).then(Moto::start)?;
        let proxy = Proxy::start(&moto);
        Some(Self { site: Site::with_environment(&moto::environment(proxy.url()))?, proxy, moto })
    }

    fn apply(&self, name: &str, types: &[&str], settings: &str) {
        let machine = format!(
            "machine.image = '{}'; machine.types = {}; \
             machine.user_data = '{{{{reeve.machine}}}} {{{{reeve.swarm_manager}}}} {{{{reeve.swarm_token}}}}'",
            self.moto.images()[0],
            json!(types)
        );
        self.site.reeve.apply(&group_file(name, &format!("backend = 'ec2'; max = 3; {machine}"), settings));
    }

    /// Waits until a group has this many instances, and gives their types.
    fn until_types(&self, group: &str, count: usize) -> Vec<String> {
        let living = || Some(self.moto.living("reeve.group", group)).filter(|all| all.len() >= count);
        wait_for("instances", living).into_iter().map(|it| it.instance_type).collect()
    }
}

/// While `test` runs, each running instance has an engine, which joins as its user data says.
fn with_engines<T>(moto: &Moto, network: &Network, test: impl FnOnce() -> T) -> T {
    std::thread::scope(|scope| {
        // The sender is dropped however the test ends.
        let (_testing, ended) = channel::<()>();
        scope.spawn(move || {
            let mut engines = BTreeMap::new();
            while ended.recv_timeout(BOOT_POLL) == Err(RecvTimeoutError::Timeout) {
                let running: Vec<_> =
                    moto.instances().into_iter().filter(|it| it.state == "running").collect();
                engines.retain(|id, _| running.iter().any(|it| it.id == *id));
                for instance in running {
                    engines.entry(instance.id).or_insert_with_key(|id| {
                        let user_data = moto.user_data(id);
                        let words: Vec<_> = user_data.split(' ').collect();
                        network.start_machine(words[0], &["--join", words[1], words[2]])
                    });
                }
            }
        });
        test()
    })
}

#[test]
fn an_instance_is_launched_parked_woken_and_terminated() {
    let Some(cloud) = Cloud::start() else { return };
    let node = with_engines(&cloud.moto, cloud.site.swarm.network(), || {
        run_cycle(&cloud.site, Park::Label, |settings| cloud.apply("workers", &["m5.large"], settings))
    });
    let instances = cloud.moto.instances();
    let shown: Vec<_> = instances.iter().map(|it| (&*it.state, &it.tags["reeve.machine"])).collect();
    assert_eq!(shown, [("terminated", &node.machine)]);
}

#[test]
fn the_type_is_the_tightest_that_fits_or_the_cheapest_or_the_next_with_capacity() {
    let Some(cloud) = Cloud::start() else { return };
    // With 16, 2, 8 and 4 processors.
    let types = ["m5.4xlarge", "m5.large", "m5.2xlarge", "m5.xlarge"];
    let scarce = ["c5.4xlarge", "c5.xlarge"];
    cloud.proxy.faults(|faults| faults.no_capacity.push(("c5.xlarge".into(), "*".into())));
    let prices = "prices = { 'm5.large' = 1, 'm5.2xlarge' = 2, 'm5.xlarge' = 3, 'm5.4xlarge' = 4 }";
    for (group, types, settings, expected) in [
        ("scarce", &scarce[..], "", "c5.4xlarge"),
        ("tight", &types, "", "m5.xlarge"),
        ("cheap", &types, prices, "m5.2xlarge"),
    ] {
        cloud.apply(group, types, settings);
        let service = Park::Label.service(group).constraint(&format!("node.labels.pool=={group}"));
        cloud.site.manager.create(&service.reserving(json!({"NanoCPUs": 3_000_000_000_u64})));
        assert_eq!(cloud.until_types(group, 1), [expected]);
    }
    assert_eq!(cloud.moto.instances().len(), 3);
}
