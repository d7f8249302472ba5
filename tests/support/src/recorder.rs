//! A server that is no host, and keeps all that it is sent.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use parking_lot::Mutex;

/// It listens until the test's process ends.
pub struct Recorder {
    address: SocketAddr,
    received: Arc<Mutex<Vec<u8>>>,
}

impl Recorder {
    /// `status` is that of every answer, such as `404 Not Found`, and may be followed by headers.
    pub fn start(address: &str, status: &str) -> Self {
        let listener = crate::wait_for("the address", || TcpListener::bind(address).ok());
        let recorder = Self { address: listener.local_addr().expect("an address"), received: Arc::default() };
        let received = recorder.received.clone();
        let answer = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut request = [0; 16 * 1024];
                let size = stream.read(&mut request).unwrap_or(0);
                received.lock().extend(&request[..size]);
                let _ = stream.write_all(answer.as_bytes());
            }
        });
        recorder
    }

    pub fn address(&self) -> String {
        self.address.to_string()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn received(&self) -> String {
        String::from_utf8_lossy(&self.received.lock()).into_owned()
    }
}
