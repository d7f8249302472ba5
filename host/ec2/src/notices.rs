//! Polling for the instances that EC2 is going to end: Spot interruptions, and scheduled retirements.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use aws_sdk_ec2::types::{EventCode, Filter, InstanceStatus, SpotInstanceRequest};
use parking_lot::Mutex;
use reeve_model::ports::backend::{BackendError, Instance, InstanceState, Notice};
use reeve_model::time::Timestamp;

use crate::api::Api;
use crate::failure::{Failure, found};

/// Retirements are announced days ahead.
const RETIREMENT_INTERVAL: Duration = Duration::from_secs(30);
/// The most that `DescribeInstanceStatus` takes.
const IDS_IN_A_CALL: usize = 100;

#[derive(Default)]
pub struct Notices {
    /// The instances that ran when they were last read, each with whether it is a Spot instance.
    running: Mutex<BTreeMap<String, bool>>,
    /// When retirements were last read, and what came of it.
    retirements: Mutex<Option<(Instant, Found)>>,
}

type Found = Result<Vec<Notice>, BackendError>;

impl Notices {
    pub fn watch_only(&self, instances: &[Instance]) {
        *self.running.lock() = instances.iter().filter_map(watched).collect();
    }

    pub fn watch(&self, instance: &Instance) {
        let mut running = self.running.lock();
        instance.backend_id.iter().for_each(|id| _ = running.remove(id.as_str()));
        running.extend(watched(instance));
    }

    /// A failure to read one kind does not hide the notices of the other.
    pub async fn read(&self, api: &Api) -> Found {
        let running = self.running.lock().clone();
        let spot: Vec<_> =
            running.iter().filter(|(_, is_spot)| **is_spot).map(|(id, _)| id.clone()).collect();
        let interruptions = interruptions(api, &spot).await.map_err(BackendError::from);
        let known = self.retirements.lock().clone().filter(|(at, _)| at.elapsed() < RETIREMENT_INTERVAL);
        let retirements = match known {
            Some((_, found)) => found,
            None if running.is_empty() => Ok(Vec::new()),
            None => {
                let found =
                    retirements(api, &Vec::from_iter(running.into_keys())).await.map_err(BackendError::from);
                self.retirements.lock().insert((Instant::now(), found)).1.clone()
            }
        };
        let all: Vec<_> = [&interruptions, &retirements].into_iter().flatten().flatten().cloned().collect();
        if all.is_empty() { interruptions.and(retirements) } else { Ok(all) }
    }
}

fn watched(instance: &Instance) -> Option<(String, bool)> {
    let id = instance.backend_id.as_ref().filter(|_| instance.state == InstanceState::Running)?;
    Some((id.to_string(), !instance.placement.on_demand))
}

async fn interruptions(api: &Api, ids: &[String]) -> Result<Vec<Notice>, Failure> {
    let mut notices = Vec::new();
    for ids in ids.chunks(IDS_IN_A_CALL) {
        let filter = Filter::builder().name("instance-id").set_values(Some(ids.to_vec())).build();
        let request = api.client.describe_spot_instance_requests().filters(filter);
        let reply = api
            .call("DescribeSpotInstanceRequests", "look for Spot interruptions", || request.clone().send());
        notices.extend(reply.await?.spot_instance_requests().iter().filter_map(interruption));
    }
    Ok(notices)
}

/// A request can say `instance-terminated-no-capacity` two minutes before that is true.
fn interruption(request: &SpotInstanceRequest) -> Option<Notice> {
    let code = request.status()?.code()?;
    let ends =
        ["marked-for-", "instance-terminated-", "instance-stopped-"].iter().any(|it| code.starts_with(it));
    let backend_id = request.instance_id().filter(|_| ends && !code.ends_with("-by-user"))?.into();
    Some(Notice {
        backend_id,
        not_before: None,
        detail: format!("EC2 takes the Spot instance back ({code})"),
    })
}

async fn retirements(api: &Api, ids: &[String]) -> Result<Vec<Notice>, Failure> {
    let mut notices = Vec::new();
    for ids in ids.chunks(IDS_IN_A_CALL) {
        let request = api.client.describe_instance_status().set_instance_ids(Some(ids.to_vec()));
        let reply =
            api.call("DescribeInstanceStatus", "look for scheduled retirements", || request.clone().send());
        // An instance that is too new to be found fails the call, and is found by the next.
        notices
            .extend(found(reply.await)?.iter().flat_map(|it| it.instance_statuses()).filter_map(retirement));
    }
    Ok(notices)
}

/// An instance outlives a reboot, with its disks. Events that are over stay listed for a week.
fn retirement(status: &InstanceStatus) -> Option<Notice> {
    let ending = status.events().iter().filter_map(|event| {
        let code = event
            .code()
            .filter(|code| matches!(code, EventCode::InstanceRetirement | EventCode::InstanceStop))?;
        let is_over = ["[Completed]", "[Canceled]"]
            .iter()
            .any(|it| event.description().unwrap_or_default().starts_with(it));
        let at = Timestamp(event.not_before()?.to_millis().ok()?.try_into().ok()?);
        (!is_over).then_some((at, code.as_str()))
    });
    let (at, code) = ending.min()?;
    let detail = format!("EC2 has scheduled an {code} for {at}");
    Some(Notice { backend_id: status.instance_id()?.into(), not_before: Some(at), detail })
}
