use std::env;
use std::process::Command;

use reeve_ec2::Ec2Backend;
use reeve_model::Table;
use reeve_model::ports::backend::{Backend, BackendError};
use reeve_support::moto::{self, Fault};
use serde_json::json;

use crate::{Ec2, IMAGE, SUBNETS, assert_fails, table};

#[tokio::test]
async fn each_mistake_names_its_key() {
    let Some(ec2) = Ec2::start() else { return };
    let many: Table = (0..44).map(|number| (number.to_string(), json!(""))).collect();
    for (keys, culprit, text) in [
        (json!({"image": null}), "image", "launch_template"),
        (json!({"image": "ubuntu"}), "image", "ami-"),
        (json!({"image": "ami-00000000"}), "image", "ami-00000000"),
        (json!({"types": []}), "types", "launch_template"),
        (json!({"types": ["t3.micro", "t3.mikro"]}), "types", "t3.mikro"),
        (json!({"types": ["m6g.large"]}), "types", "x86_64"),
        (json!({"subnets": ["subnet-00000000"]}), "subnets", "subnet-00000000"),
        (json!({"subnets": ["{{reeve.member}}"]}), "subnets", "placeholders"),
        (json!({"security_groups": ["sg-00000000"]}), "security_groups", "sg-00000000"),
        (json!({"launch_template": "absent"}), "launch_template", "absent"),
        (json!({"disk_size": 40}), "disk_size", "40GiB"),
        (json!({"user_data": "x".repeat(16 * 1024 + 1)}), "user_data", "16385 bytes"),
        (json!({"user_data": "{{reeve.ip}}"}), "user_data", "not known"),
        (json!({"tags": {"reeve.group": "x"}}), "tags.reeve.group", "reserved"),
        (json!({"tags": {"aws:x": "x"}}), "tags.aws:x", "reserved"),
        (json!({"tags": {"a": "x".repeat(257)}}), "tags.a", "256"),
        (json!({"tags": many}), "tags", "43"),
    ] {
        match ec2.backend.validate(&table(keys), "/".as_ref()).await {
            Err(BackendError::Invalid { key: Some(key), message })
                if key == culprit && message.contains(text) => {}
            other => panic!("expected {culprit} and {text:?}, got {other:?}"),
        }
    }
    ec2.backend.validate(&table(json!({"user_data": "x".repeat(16 * 1024)})), "/".as_ref()).await.unwrap();
}

#[tokio::test]
async fn a_missing_permission_is_refused_and_an_outage_is_not() {
    let Some(ec2) = Ec2::start() else { return };
    ec2.proxy.faults(|faults| {
        faults.queue("DescribeImages", [Fault::Error(403, "UnauthorizedOperation")]);
        faults.always.insert("DescribeImages", Fault::Error(503, "Unavailable"));
    });
    assert_fails!(
        ec2.backend.validate(&table(json!({})), "/".as_ref()).await,
        Refused,
        "UnauthorizedOperation"
    );
    assert_fails!(ec2.backend.validate(&table(json!({})), "/".as_ref()).await, Unknown, "Unavailable");
}

#[tokio::test]
async fn an_offer_has_each_type_in_order_with_its_capacity() {
    let Some(ec2) = Ec2::start() else { return };
    let machine = table(json!({"types": ["t2.micro", "g4dn.xlarge", "m6g.large"]}));
    let offer = ec2.backend.offer(&machine).await.unwrap();
    let types = offer.types.iter().map(|offered| {
        let capacity = offered.capacity.as_ref().unwrap();
        let gpus = capacity.generic.get("gpu").copied();
        (capacity.nano_cpus / 1_000_000_000, capacity.memory >> 30, gpus, &*offered.platform.architecture)
    });
    assert_eq!(
        types.collect::<Vec<_>>(),
        [(1, 1, None, "x86_64"), (4, 16, Some(1), "x86_64"), (2, 8, None, "arm64")]
    );
    assert_eq!(offer.subnets, SUBNETS[..2]);
    assert_eq!(ec2.backend.offer(&machine).await, Ok(offer));
    assert_eq!(ec2.proxy.calls("DescribeInstanceTypes").len(), 3);
}

/// Runs itself in a process of its own for each environment.
#[tokio::test]
async fn the_environment_gives_the_endpoint_region_and_credentials() {
    if let Ok(image) = env::var("IMAGE_TO_VALIDATE") {
        let machine = json!({"image": image, "types": ["t3.micro"]});
        return println!(
            "{:?}",
            Ec2Backend::new().validate(machine.as_object().unwrap(), "/".as_ref()).await
        );
    }
    let Some(ec2) = Ec2::start() else { return };
    for (without, expected) in [
        ("", "Ok(())"),
        ("AWS_REGION", "Refused(\"found no AWS region"),
        ("AWS_ACCESS_KEY_ID", "Refused(\"found no AWS credentials"),
    ] {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--nocapture", "the_environment_gives"])
            .env_clear()
            .envs(moto::environment(ec2.proxy.url()).into_iter().filter(|(name, _)| *name != without))
            .env("IMAGE_TO_VALIDATE", &*IMAGE)
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains(expected), "{printed}");
    }
}
