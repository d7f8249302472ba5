//! What Reeve reads of Docker's nodes, tasks and services.
//!
//! Anyone who can use the Swarm can put a word into it that bollard's types lack, and those would
//! then refuse the whole listing. So these have only the fields that are used, and words stay text.

use reeve_model::Labels;
use serde::{Deserialize, Deserializer};

/// Defines structs in which every field may be missing or null.
macro_rules! lenient {
    ($($name:ident { $($field:ident $(as $key:literal)?: $type:ty,)* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "PascalCase")]
        pub struct $name {
            $($(#[serde(rename = $key)])? #[serde(deserialize_with = "or_default")] pub $field: $type,)*
        }
    )*};
}

fn or_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

lenient! {
    Swarm { id as "ID": String, join_tokens: JoinTokens, }
    JoinTokens { worker: String, }

    Node {
        id as "ID": String, version: Version, spec: NodeSpec, description: Description, status: NodeStatus,
        manager_status: Option<Raft>,
    }
    Version { index: u64, }
    NodeSpec { name: Option<String>, labels: Labels, role: String, availability: String, }
    Description { hostname: String, platform: Platform, resources: Resources, engine: Engine, }
    Platform { os as "OS": String, architecture: String, }
    Engine { labels: Labels, }
    NodeStatus { state: String, addr: String, }
    Raft { reachability: String, addr: String, }

    Resources { nano_cpus as "NanoCPUs": i64, memory_bytes: i64, generic_resources: Vec<GenericResource>, }
    GenericResource { named_resource_spec: Option<Named>, discrete_resource_spec: Option<Counted>, }
    Named { kind: String, }
    Counted { kind: String, value: i64, }

    Task {
        id as "ID": String, service_id as "ServiceID": String, node_id as "NodeID": String, slot: Option<i64>,
        created_at: String, spec: TaskSpec, status: TaskStatus, desired_state: String,
        job_iteration: Option<Version>,
    }
    TaskStatus { state: String, message: String, err: Option<String>, }
    TaskSpec { resources: Requirements, restart_policy: RestartPolicy, placement: Placement, }
    Requirements { reservations: Resources, }
    RestartPolicy { condition: String, }
    Placement { constraints: Vec<String>, platforms: Vec<Platform>, max_replicas: u64, }

    Service { id as "ID": String, spec: ServiceSpec, }
    ServiceSpec { name: String, labels: Labels, task_template: TaskSpec, mode: Mode, endpoint_spec: Endpoint, }
    Mode { global: Option<serde::de::IgnoredAny>, }
    Endpoint { ports: Vec<Port>, }
    Port { protocol: Option<String>, published_port: u32, publish_mode: String, }
}
