//! Real fleets: the `reeve` binary with Docker engines, a Swarm, and an EC2 emulator behind a proxy.
//! Each test is judged by what those show.

mod compose;
mod containers;
mod data;
mod draining;
#[cfg(feature = "ec2")]
mod ec2;
mod engines;
mod exec;
mod hetzner;
mod images;
mod locations;
mod managers;
mod membership;
mod operator;
mod podman;
mod ports;
mod services;
mod take_over;

#[cfg(not(feature = "ec2"))]
#[test]
fn a_build_without_ec2_says_so() {
    let reeve = operator::Reeve::start(&[]);
    let error_text = reeve.refuses_file(include_str!("../../../examples/aws/workers.toml"));
    assert!(error_text.contains("--features ec2"), "{error_text}");
    assert_eq!(reeve.status().groups, []);
}
