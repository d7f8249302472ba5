use std::time::SystemTime;

use reeve_ec2::{Ec2Backend, Endpoint};
use reeve_model::ports::backend::{Backend, InstanceState};
use reeve_support::moto::Fault;
use reeve_support::wait_until;
use serde_json::json;

use crate::{Ec2, MOTO, NEW, OLD, assert_fails, endpoint, handle, id};

const DESCRIBE: &str = "DescribeInstances";

#[tokio::test]
async fn a_listing_reads_past_empty_pages_and_fails_with_any_page() {
    let Some(ec2) = Ec2::start() else { return };
    for name in ["web-1", "web-2", "web-3"] {
        ec2.backend.create(&ec2.launch(name, json!({}))).await.unwrap();
    }
    ec2.proxy.faults(|faults| faults.empty_pages = true);
    let cluster = ec2.cluster().into();
    assert_eq!(ec2.backend.list(&cluster).await.unwrap().len(), 3);
    assert_eq!(ec2.proxy.calls(DESCRIBE).len(), 6);
    ec2.proxy.faults(|faults| {
        faults.queue(DESCRIBE, [Fault::Pass; 3]);
        faults.always.insert(DESCRIBE, Fault::Throttle);
    });
    assert_fails!(ec2.backend.list(&cluster).await, Unknown, "RequestLimitExceeded");
}

#[tokio::test]
async fn a_new_instance_that_is_not_found_is_not_gone() {
    let Some(ec2) = Ec2::start() else { return };
    ec2.proxy.faults(|faults| faults.visibility = vec![false, true, false, false, false, false]);
    let instance = ec2.backend.create(&ec2.launch("web-1", json!({}))).await.unwrap();
    let (new, old) = (handle(&instance, NEW), handle(&instance, OLD));
    assert_fails!(ec2.backend.inspect(&new).await, Unknown, "too new");
    assert!(ec2.backend.inspect(&new).await.unwrap().is_some());
    assert_fails!(ec2.backend.inspect(&new).await, Unknown, "too new");
    assert_fails!(ec2.backend.terminate(&new).await, Unknown, "too new");
    assert_eq!(ec2.backend.inspect(&old).await, Ok(None));
    assert_eq!(ec2.backend.terminate(&old).await, Ok(()));
}

#[tokio::test]
async fn a_stopped_instance_is_listed_and_keeps_its_age() {
    let Some(ec2) = Ec2::start() else { return };
    let instance = ec2.backend.create(&ec2.launch("web-1", json!({}))).await.unwrap();
    let cluster = ec2.cluster().into();
    let before = ec2.backend.list(&cluster).await.unwrap().remove(0);
    MOTO.call("StopInstances", &[("InstanceId.1", id(&instance))]);
    assert_eq!(ec2.backend.list(&cluster).await.unwrap()[0].state, InstanceState::Stopped);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    assert!(now() - before.launched_at.0 < 600_000, "{}", before.launched_at);
    wait_until("a later second", || now() > before.launched_at.0 + 2000);
    MOTO.call("StartInstances", &[("InstanceId.1", id(&instance))]);
    assert_eq!(ec2.backend.list(&cluster).await.unwrap(), [before]);
}

#[tokio::test]
async fn a_protected_instance_is_reported_as_not_terminated() {
    let Some(ec2) = Ec2::start() else { return };
    let instance = ec2.backend.create(&ec2.launch("web-1", json!({}))).await.unwrap();
    let protection = [("InstanceId", id(&instance)), ("DisableApiTermination.Value", "true")];
    MOTO.call("ModifyInstanceAttribute", &protection);
    assert_fails!(ec2.backend.terminate(&handle(&instance, OLD)).await, Refused, "OperationNotPermitted");
}

#[tokio::test]
async fn a_stranger_is_adopted_by_name_and_released_with_its_own_tags() {
    let Some(ec2) = Ec2::start() else { return };
    let name = format!("old-{}", ec2.cluster());
    let stranger = MOTO.create_instance(&[("Name", &name), ("reeve.member", "stale")]);
    assert_fails!(ec2.backend.find(&format!("{name}*")).await, Refused, "no instance");
    let found = ec2.backend.find(&name).await.unwrap();
    assert_eq!((id(&found), &found.marks), (&*stranger, &None));

    let marks = ec2.launch("web-1", json!({})).marks;
    ec2.backend.mark(&handle(&found, NEW), Some(&marks)).await.unwrap();
    assert_eq!(ec2.backend.list(&marks.cluster).await.unwrap()[0].marks.as_ref(), Some(&marks));
    ec2.backend.mark(&handle(&found, NEW), None).await.unwrap();
    assert_eq!(MOTO.living("Name", &name)[0].tags.keys().collect::<Vec<_>>(), ["Name"]);

    MOTO.create_instance(&[("Name", &name)]);
    assert_fails!(ec2.backend.find(&name).await, Refused, "2 instances");
}

#[tokio::test]
async fn a_location_is_the_account_and_region_and_an_outage_is_no_other_location() {
    let Some(ec2) = Ec2::start() else { return };
    let location = async || ec2.backend.location().await.map(|location| location.to_string());
    assert_eq!(location().await.unwrap(), "the AWS account 123456789012 in us-east-1");
    let elsewhere = Ec2Backend::at(Endpoint { region: "eu-west-1".into(), ..endpoint(&ec2.proxy) });
    assert_eq!(elsewhere.location().await.unwrap().as_str(), "the AWS account 123456789012 in eu-west-1");

    let answer_with = |status, code| {
        ec2.proxy.faults(|faults| faults.always.insert("DescribeSecurityGroups", Fault::Error(status, code)))
    };
    for (status, code) in [(503, "Unavailable"), (401, "AuthFailure"), (400, "RequestExpired")] {
        answer_with(status, code);
        assert_fails!(location().await, Unknown, code);
    }
    for (status, code) in [(403, "UnauthorizedOperation"), (400, "InvalidAction")] {
        answer_with(status, code);
        assert_eq!(
            location().await.unwrap(),
            "an AWS account that shows no default security group in us-east-1"
        );
    }
}
