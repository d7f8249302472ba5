//! The EC2 backend against moto, behind a proxy that keeps EC2's rules and adds faults.

mod launching;
mod reading;
mod validating;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use reeve_contracts::{Abilities, BackendFixture, Clock};
use reeve_ec2::{Ec2Backend, Endpoint};
use reeve_model::Table;
use reeve_model::ids::BackendId;
use reeve_model::ports::backend::{Backend, Handle, Instance, Launch, Marks};
use reeve_support::moto::{self, Moto, Proxy};
use reeve_support::{TIMEOUT, require};
use serde_json::{Value, json};

static MOTO: LazyLock<Moto> = LazyLock::new(Moto::start);
static IMAGE: LazyLock<String> = LazyLock::new(|| MOTO.images().remove(0));
static SUBNETS: LazyLock<Vec<String>> = LazyLock::new(|| MOTO.subnets());

const NEW: Duration = Duration::from_secs(120);
const OLD: Duration = Duration::from_secs(600);

/// One test's view of the shared moto.
struct Ec2 {
    proxy: Proxy,
    backend: Ec2Backend,
    number: usize,
}

impl Ec2 {
    fn start() -> Option<Self> {
        static TESTS: AtomicUsize = AtomicUsize::new(0);
        let proxy = require(moto::NEEDS).then(|| Proxy::start(&MOTO))?;
        Some(Self { backend: backend(&proxy), proxy, number: TESTS.fetch_add(1, Ordering::Relaxed) })
    }

    fn cluster(&self) -> String {
        format!("cluster{}", self.number)
    }

    /// A launch of a machine whose table has these further keys.
    fn launch(&self, name: &str, keys: Value) -> Launch {
        let marks = Marks {
            cluster: self.cluster().into(),
            store: self.cluster().into(),
            group: "web".into(),
            member: None,
            machine: name.into(),
            revision: "1".into(),
        };
        Launch { marks, machine: table(keys), ..Launch::default() }
    }

    /// What moto itself has of this test's instances.
    fn living(&self) -> Vec<moto::Instance> {
        MOTO.living(Marks::CLUSTER, &self.cluster())
    }
}

fn backend(proxy: &Proxy) -> Ec2Backend {
    Ec2Backend::at(endpoint(proxy))
}

fn endpoint(proxy: &Proxy) -> Endpoint {
    Endpoint {
        url: proxy.url().to_owned(),
        region: moto::REGION.to_owned(),
        access_key_id: moto::KEY.to_owned(),
        secret_access_key: moto::KEY.to_owned(),
        timeout: TIMEOUT,
        visibility_delay: Duration::from_secs(300),
    }
}

/// A good table with `keys` laid over it. Null removes a key.
fn table(keys: Value) -> Table {
    let good = json!({"image": *IMAGE, "types": ["t3.micro"], "subnets": SUBNETS[..2]});
    let mut table: Table = [good, keys].into_iter().flat_map(|it| it.as_object().unwrap().clone()).collect();
    table.retain(|_, value| !value.is_null());
    table
}

fn id(instance: &Instance) -> &str {
    instance.backend_id.as_ref().unwrap().as_str()
}

fn handle(instance: &Instance, known_for: Duration) -> Handle {
    Handle { machine: "web-1".into(), backend_id: instance.backend_id.clone(), known_for, adopted: None }
}

/// Asserts that a result is this kind of error, and that its message has this text.
#[macro_export]
macro_rules! assert_fails {
    ($result:expr, $kind:ident, $text:expr) => {
        match $result {
            Err(reeve_model::ports::backend::BackendError::$kind(message)) if message.contains($text) => {}
            other => panic!("expected {} with {:?}, got {other:?}", stringify!($kind), $text),
        }
    };
}

impl Clock for Ec2 {}

impl BackendFixture for Ec2 {
    fn connect(&self) -> Arc<dyn Backend> {
        Arc::new(backend(&self.proxy))
    }

    fn machine(&self) -> Table {
        table(json!({}))
    }

    async fn kill(&self, instance: &Instance) {
        MOTO.terminate(id(instance));
    }

    async fn copy(&self, original: &Instance) -> Option<BackendId> {
        let tags = MOTO.instance(id(original)).tags;
        let tags: Vec<_> = tags.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        Some(MOTO.create_instance(&tags).into())
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            starts_on_create: true,
            hints: false,
            adoption: true,
            changeable_marks: true,
            output: Some("Linux"),
        }
    }
}

mod contract {
    reeve_contracts::backend_contract!(super::Ec2::start());
}
