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
