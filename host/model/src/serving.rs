//! The serving set: the machines of a group that should get traffic.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{Address, GroupName, MachineId, MemberName, Revision};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServingSet {
    pub group: GroupName,
    /// Oldest first.
    pub endpoints: Vec<Endpoint>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Endpoint {
    pub machine: MachineId,
    pub member: Option<MemberName>,
    pub revision: Revision,
    pub ip: Option<Address>,
    /// The group's `traffic.port`, or else the machine's own.
    pub port: Option<u16>,
}

impl Endpoint {
    /// `IP:PORT`, as a URL has it.
    pub fn address(&self) -> Option<String> {
        let (ip, port) = self.ip.as_ref().zip(self.port)?;
        Some(if ip.as_str().contains(':') { format!("[{ip}]:{port}") } else { format!("{ip}:{port}") })
    }
}

/// A program that asks for serving sets again and again, and sends traffic by what it last got.
#[derive(Clone, Debug, PartialEq)]
pub struct Poller {
    /// Such as `traefik at 10.0.0.5`.
    pub name: String,
    /// How often it polls, if it says.
    pub interval: Option<Duration>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_needs_a_port_and_has_brackets_for_ipv6() {
        let address = |ip: &str, port| {
            let (machine, revision) = Default::default();
            Endpoint { machine, member: None, revision, ip: Some(ip.into()), port }.address()
        };
        assert_eq!(address("10.0.0.5", Some(80)).unwrap(), "10.0.0.5:80");
        assert_eq!(address("fd00::5", Some(80)).unwrap(), "[fd00::5]:80");
        assert_eq!(address("10.0.0.5", None), None);
    }
}
