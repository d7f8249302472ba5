//! Loopback ports for the servers that tests start.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use crate::wait_for;

/// A port that nothing listens on, and that nothing takes while its server is starting or down.
///
/// It lies above the ports that the kernel hands out. A socket that is named after it keeps other
/// tests from drawing it, also those of other suites, until this process ends.
pub fn free_port() -> u16 {
    wait_for("a free port", || {
        let port = fastrand::u16(61_000..);
        let name = SocketAddr::from_abstract_name(format!("reeve-test-port-{port}")).expect("a short name");
        std::mem::forget(UnixDatagram::bind_addr(&name).ok()?);
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    })
}
