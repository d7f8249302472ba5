//! Autoscaling by the built binary, judged by what a real Swarm, EC2's emulator and the machines show.

mod consolidation;
mod cycle;
#[cfg(feature = "ec2")]
mod ec2;
mod evictions;
mod example;
mod packing;
mod parking;
mod signals;
mod site;
