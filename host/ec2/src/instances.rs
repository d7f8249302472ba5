//! Reading instances.

use std::collections::{BTreeMap, HashSet};

use aws_sdk_ec2::types::{self, Filter, InstanceLifecycleType, InstanceStateName, Tag};
use reeve_model::Labels;
use reeve_model::ports::backend::{
    BackendError, EndedBy, Instance, InstanceState, Marks, Placement, Provenance,
};
use reeve_model::time::Timestamp;
use sha2::{Digest, Sha256};

use crate::api::Api;
use crate::failure::found;

/// The most that EC2 allows.
const PAGE_SIZE: i32 = 1000;

/// The tag that the console shows as an instance's name.
pub const NAME_TAG: &str = "Name";

/// The same on every host, and exactly the 64 characters that EC2 allows.
pub fn client_token(marks: &Marks) -> String {
    hex::encode(Sha256::digest(format!("{}/{}", marks.store, marks.machine)))
}

/// The instance with this id, if EC2 shows it.
pub async fn by_id(api: &Api, id: &str) -> Result<Option<Instance>, BackendError> {
    let send = || api.client.describe_instances().instance_ids(id).send();
    let reply = found(api.call("DescribeInstances", &format!("read the instance {id}"), send).await)?;
    let mut all = reply.iter().flat_map(|reply| reply.reservations()).flat_map(|it| it.instances());
    Ok(all.find(|instance| instance.instance_id() == Some(id)).map(read))
}

pub async fn by_tag(api: &Api, key: &str, value: &str) -> Result<Vec<Instance>, BackendError> {
    let has_tag = |instance: &types::Instance| tag(instance, key) == Some(value);
    matching(api, &format!("tag:{key}"), value, has_tag).await
}

pub async fn by_token(api: &Api, token: &str) -> Result<Option<Instance>, BackendError> {
    let has_token = |instance: &types::Instance| instance.client_token() == Some(token);
    Ok(matching(api, "client-token", token, has_token).await?.pop())
}

/// All pages, or an error. `is_exact` is needed because filters take `*` and `?` as wildcards.
async fn matching(
    api: &Api,
    filter: &str,
    value: &str,
    is_exact: impl Fn(&types::Instance) -> bool,
) -> Result<Vec<Instance>, BackendError> {
    let filter = Filter::builder().name(filter).values(value).build();
    let request = api.client.describe_instances().filters(filter).max_results(PAGE_SIZE);
    // By id, because the order can change between pages.
    let mut instances = BTreeMap::new();
    let (mut token, mut seen) = (None, HashSet::new());
    loop {
        let request = request.clone().set_next_token(token);
        let page = api.call("DescribeInstances", "list instances", || request.clone().send()).await?;
        let listed = page.reservations().iter().flat_map(|it| it.instances()).filter(|it| is_exact(it));
        instances.extend(listed.map(|instance| (instance.instance_id.clone(), read(instance))));
        // A page may be empty and yet not be the last.
        token = page.next_token.filter(|token| !token.is_empty());
        match &token {
            None => return Ok(instances.into_values().collect()),
            Some(token) if seen.insert(token.clone()) => {}
            Some(_) => {
                return Err(BackendError::Unknown("could not list instances: EC2 repeats a page".into()));
            }
        }
    }
}

pub fn read(instance: &types::Instance) -> Instance {
    let state = match instance.state().and_then(|state| state.name()) {
        Some(InstanceStateName::Running) => InstanceState::Running,
        // EC2's `stopping` leads to `stopped`, from which the instance can start again.
        Some(InstanceStateName::Stopping | InstanceStateName::Stopped) => InstanceState::Stopped,
        Some(InstanceStateName::ShuttingDown) => InstanceState::Stopping,
        Some(InstanceStateName::Terminated) => InstanceState::Ended,
        _ => InstanceState::Starting,
    };
    let has_reason = !matches!(state, InstanceState::Running | InstanceState::Starting);
    let reason = instance.state_reason().and_then(|reason| reason.message()).filter(|_| has_reason);
    let marks = Marks::from_labels(|key| tag(instance, key));
    // "Launch more like this" and backup tools copy the tags, but never the token.
    let has_token = marks.as_ref().is_some_and(|marks| instance.client_token == Some(client_token(marks)));
    Instance {
        fingerprint: Default::default(),
        backend_id: instance.instance_id().map(Into::into),
        marks,
        provenance: if has_token { Provenance::LaunchToken } else { Provenance::Unproven },
        state,
        detail: reason.unwrap_or_default().to_owned(),
        ended_by: match instance.state_reason().and_then(|reason| reason.code()).unwrap_or_default() {
            "Client.UserInitiatedShutdown" => EndedBy::Operator,
            code if code.starts_with("Server.Insufficient") => EndedBy::NoCapacity,
            code if code.starts_with("Server.") => EndedBy::Cloud,
            _ => EndedBy::Itself,
        },
        launched_at: first_launch(instance),
        ip: instance.private_ip_address().or(instance.ipv6_address()).map(Into::into),
        port: None,
        proxied: false,
        health: None,
        check: None,
        image: instance.image_id().map(Into::into),
        placement: Placement {
            machine_type: instance.instance_type().map(|name| name.as_str().into()),
            subnet: instance.subnet_id.clone(),
            on_demand: instance.instance_lifecycle != Some(InstanceLifecycleType::Spot),
        },
    }
}

/// The launch time is that of the latest start. The primary interface has been attached since the first.
fn first_launch(instance: &types::Instance) -> Timestamp {
    let attachments = instance.network_interfaces().iter().filter_map(|interface| interface.attachment());
    let attached = attachments.filter(|it| it.device_index == Some(0)).filter_map(|it| it.attach_time());
    let times =
        attached.chain(instance.launch_time()).filter_map(|time| time.to_millis().ok()?.try_into().ok());
    Timestamp(times.min().unwrap_or(0))
}

fn tag<'a>(instance: &'a types::Instance, key: &str) -> Option<&'a str> {
    instance.tags().iter().find(|tag| tag.key() == Some(key))?.value()
}

pub fn tags(labels: Labels) -> Vec<Tag> {
    labels.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
}
