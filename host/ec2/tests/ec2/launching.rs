use std::time::{Duration, Instant};

use reeve_ec2::{Ec2Backend, Endpoint};
use reeve_model::ports::backend::{Backend, BackendError, InstanceState};
use reeve_support::TIMEOUT;
use reeve_support::moto::Fault;
use serde_json::json;

use crate::{Ec2, IMAGE, MOTO, SUBNETS, assert_fails, backend, endpoint, id};

const RUN: &str = "RunInstances";

#[tokio::test]
async fn every_key_reaches_the_instance() {
    let Some(ec2) = Ec2::start() else { return };
    let name = ec2.cluster();
    let group = MOTO
        .call("CreateSecurityGroup", &[("GroupName", &name), ("GroupDescription", "test")])
        .text("groupId");
    let mut launch = ec2.launch(
        "web-1",
        json!({
            "types": ["t3.micro", "m5.large"], "security_groups": [group], "disk_size": "40GiB", "spot": true,
            "user_data": "join {{reeve.swarm_token}} é", "tags": {"team": "{{reeve.group}}"},
        }),
    );
    launch.values.set("swarm_token", "secret");
    launch.values.set("group", "web");
    launch.placement.machine_type = Some("m5.large".into());
    launch.placement.subnet = Some(SUBNETS[1].clone());
    ec2.backend.validate(&launch.machine, "/".as_ref()).await.unwrap();
    let instance = ec2.backend.create(&launch).await.unwrap();

    let [real] = &ec2.living()[..] else { panic!() };
    assert_eq!((&real.image, &*real.instance_type, &real.subnet), (&*IMAGE, "m5.large", &SUBNETS[1]));
    assert_eq!((&*real.tags["team"], &*real.tags["Name"]), ("web", "web-1"));
    assert_eq!(
        (instance.ip.clone(), &instance.placement),
        (Some(real.private_ip.as_str().into()), &launch.placement)
    );
    assert_eq!(MOTO.user_data(&real.id), "join secret é");
    let reply = MOTO.call("DescribeInstances", &[("InstanceId.1", &real.id)]);
    let shown = reply.all("reservationSet/item/instancesSet/item")[0];
    assert_eq!(
        (shown.text("instanceLifecycle"), shown.text("groupSet/item/groupId")),
        ("spot".into(), group)
    );
    let volume = shown.text("blockDeviceMapping/item/ebs/volumeId");
    assert_eq!(MOTO.call("DescribeVolumes", &[("VolumeId.1", &volume)]).text("volumeSet/item/size"), "40");
    assert!(ec2.proxy.calls("CreateTags").is_empty());
}

#[tokio::test]
async fn a_profile_is_given_by_name_or_by_arn() {
    let Some(ec2) = Ec2::start() else { return };
    ec2.proxy.faults(|faults| faults.always.insert(RUN, Fault::Error(400, "InvalidParameterValue")));
    for (profile, field) in [("web", "Name"), ("arn:aws:iam::1:instance-profile/web", "Arn")] {
        let launch = ec2.launch(field, json!({"instance_profile": profile}));
        assert_fails!(ec2.backend.create(&launch).await, Refused, "InvalidParameterValue");
        assert_eq!(ec2.proxy.calls(RUN).pop().unwrap()[&format!("IamInstanceProfile.{field}")], profile);
    }
}

#[tokio::test]
async fn a_launch_template_can_give_the_image_and_type() {
    let Some(ec2) = Ec2::start() else { return };
    let name = ec2.cluster();
    let data =
        [("LaunchTemplateData.ImageId", IMAGE.as_str()), ("LaunchTemplateData.InstanceType", "c5.large")];
    MOTO.call("CreateLaunchTemplate", &[("LaunchTemplateName", &name), data[0], data[1]]);
    let keys =
        json!({"image": null, "types": null, "launch_template": format!("{name}:1"), "disk_size": "20GiB"});
    let mut launch = ec2.launch("web-1", keys);
    ec2.backend.validate(&launch.machine, "/".as_ref()).await.unwrap();
    launch.placement.machine_type =
        Some(ec2.backend.offer(&launch.machine).await.unwrap().types.remove(0).name);
    ec2.backend.create(&launch).await.unwrap();
    let [real] = &ec2.living()[..] else { panic!() };
    assert_eq!((&real.image, &*real.instance_type), (&*IMAGE, "c5.large"));
}

#[tokio::test]
async fn lost_replies_and_throttling_double_nothing() {
    let Some(ec2) = Ec2::start() else { return };
    let faults = [Fault::Throttle, Fault::LoseReply, Fault::Error(500, "InternalError"), Fault::LoseReply];
    ec2.proxy.faults(|all| all.queue(RUN, faults));
    let launch = ec2.launch("web-1", json!({}));
    for _ in faults {
        assert_fails!(backend(&ec2.proxy).create(&launch).await, Unknown, "launch web-1");
    }
    let instance = ec2.backend.create(&launch).await.unwrap();
    assert_eq!(ec2.living().iter().map(|real| &*real.id).collect::<Vec<_>>(), [id(&instance)]);
}

#[tokio::test]
async fn a_launch_that_outlasts_the_timeout_is_found_again() {
    let Some(ec2) = Ec2::start() else { return };
    ec2.proxy.faults(|faults| faults.queue(RUN, [Fault::SlowReply(TIMEOUT)]));
    let launch = ec2.launch("web-1", json!({}));
    let impatient = Ec2Backend::at(Endpoint { timeout: Duration::from_secs(5), ..endpoint(&ec2.proxy) });
    assert_fails!(impatient.create(&launch).await, Unknown, "timeout");
    ec2.backend.create(&launch).await.unwrap();
    assert_eq!(ec2.living().len(), 1);
}

#[tokio::test]
async fn a_lack_of_capacity_costs_one_call() {
    let Some(ec2) = Ec2::start() else { return };
    ec2.proxy.faults(|faults| faults.no_capacity.push(("t3.micro".into(), SUBNETS[0].clone())));
    let refused = ec2.backend.create(&ec2.launch("web-1", json!({}))).await;
    assert_fails!(refused, NoCapacity, "InsufficientInstanceCapacity");
    assert_eq!(ec2.proxy.calls(RUN).len(), 1);
    let mut elsewhere = ec2.launch("web-2", json!({}));
    elsewhere.placement.subnet = Some(SUBNETS[1].clone());
    ec2.backend.create(&elsewhere).await.unwrap();
    assert_eq!(ec2.living().len(), 1);
}

#[tokio::test]
async fn a_rotated_join_token_gives_the_first_instance_once_that_shows() {
    let Some(ec2) = Ec2::start() else { return };
    ec2.proxy.faults(|faults| faults.visibility = vec![false]);
    let mut launch = ec2.launch("web-1", json!({"user_data": "{{reeve.swarm_token}}"}));
    launch.values.set("swarm_token", "first");
    let first = ec2.backend.create(&launch).await.unwrap();
    launch.values.set("swarm_token", "second");
    let successor = backend(&ec2.proxy);
    assert_fails!(successor.create(&launch).await, Unknown, "IdempotentParameterMismatch");
    assert_eq!(id(&successor.create(&launch).await.unwrap()), id(&first));
    assert_eq!(ec2.living().len(), 1);
}

#[tokio::test]
async fn a_token_that_launched_nothing_is_given_up_once_an_instance_would_show() {
    let Some(ec2) = Ec2::start() else { return };
    ec2.proxy.faults(|faults| faults.no_capacity.push(("*".into(), "*".into())));
    assert_fails!(ec2.backend.create(&ec2.launch("web-1", json!({}))).await, NoCapacity, "");
    let changed = ec2.launch("web-1", json!({"user_data": "other"}));
    let (visibility_delay, start) = (Duration::from_secs(2), Instant::now());
    let backend = Ec2Backend::at(Endpoint { visibility_delay, ..endpoint(&ec2.proxy) });
    // Asking again and again does not prolong the doubt.
    while matches!(backend.create(&changed).await, Err(BackendError::Unknown(_))) {
        assert!(start.elapsed() < TIMEOUT);
        tokio::time::sleep(visibility_delay / 10).await;
    }
    assert!(start.elapsed() >= visibility_delay);
    assert_fails!(backend.create(&changed).await, Refused, "IdempotentParameterMismatch");
}

#[tokio::test]
async fn a_terminated_instance_is_not_launched_again() {
    let Some(ec2) = Ec2::start() else { return };
    let launch = ec2.launch("web-1", json!({}));
    let first = ec2.backend.create(&launch).await.unwrap();
    MOTO.terminate(id(&first));
    let again = ec2.backend.create(&launch).await.unwrap();
    assert_eq!((id(&again), again.state), (id(&first), InstanceState::Ended));
    ec2.proxy.faults(|faults| faults.hidden.insert(id(&first).into()));
    assert_fails!(ec2.backend.create(&launch).await, Refused, "IdempotentInstanceTerminated");
    assert_eq!(ec2.living(), []);
}

#[tokio::test]
async fn a_refusal_after_a_lost_reply_is_not_believed() {
    for code in ["UnauthorizedOperation", "VcpuLimitExceeded"] {
        let Some(ec2) = Ec2::start() else { return };
        ec2.proxy.faults(|faults| {
            faults.hide_new = true;
            faults.queue(RUN, [Fault::LoseReply]);
            faults.always.insert(RUN, Fault::Error(400, code));
        });
        let launch = ec2.launch("web-1", json!({}));
        assert_fails!(ec2.backend.create(&launch).await, Unknown, "no answer");
        assert_fails!(ec2.backend.create(&launch).await, Unknown, code);
        ec2.proxy.faults(|faults| {
            faults.hidden.clear();
            faults.queue("DescribeInstances", [Fault::Error(403, "AuthFailure")]);
        });
        let successor = backend(&ec2.proxy);
        assert_fails!(successor.create(&launch).await, Unknown, "AuthFailure");
        assert_eq!(id(&successor.create(&launch).await.unwrap()), ec2.living()[0].id);
    }
}

#[tokio::test]
async fn a_disk_size_keeps_what_the_template_and_the_image_say_of_their_volumes() {
    let Some(ec2) = Ec2::start() else { return };
    let name = ec2.cluster();
    let image = MOTO.call("DescribeImages", &[("ImageId.1", &IMAGE)]);
    let root = image.text("imagesSet/item/rootDeviceName");
    let disks = [
        ("1.DeviceName", root.as_str()),
        ("1.Ebs.VolumeSize", "8"),
        ("1.Ebs.Encrypted", "true"),
        ("1.Ebs.DeleteOnTermination", "true"),
        ("2.DeviceName", "/dev/sdf"),
        ("2.Ebs.VolumeSize", "100"),
        ("2.Ebs.DeleteOnTermination", "false"),
    ];
    let keys = disks.map(|(key, _)| format!("LaunchTemplateData.BlockDeviceMapping.{key}"));
    let data = keys.iter().zip(disks).map(|(key, (_, value))| (key.as_str(), value));
    MOTO.call("CreateLaunchTemplate", &data.chain([("LaunchTemplateName", &*name)]).collect::<Vec<_>>());
    let sent = async |machine, keys| {
        ec2.backend.create(&ec2.launch(machine, keys)).await.unwrap();
        let call = ec2.proxy.calls(RUN).pop().unwrap();
        move |key: &str| call[&format!("BlockDeviceMapping.{key}")].clone()
    };

    let templated = sent("web-1", json!({"launch_template": name, "disk_size": "20GiB"})).await;
    for (key, value) in disks {
        assert_eq!(templated(key), if key == "1.Ebs.VolumeSize" { "20" } else { value }, "{key}");
    }
    assert_eq!(image.text("imagesSet/item/blockDeviceMapping/item/ebs/deleteOnTermination"), "false");
    assert_eq!(sent("web-2", json!({"disk_size": "20GiB"})).await("1.Ebs.DeleteOnTermination"), "false");
}
