//! The README's first group, run as it is written.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use reeve_support::host::Stage;
use reeve_support::require;

use crate::pages::Page;

#[test]
fn the_first_group_serves_only_on_loopback() {
    if !require(&["python3"]) {
        return;
    }
    let code = Page::read(Path::new("README.md")).code();
    let file = code.iter().find(|code| code.info.as_deref() == Some("toml")).expect("a group file");
    let stage = Stage::new(env!("CARGO_BIN_EXE_reeve"));
    let host = stage.start();
    host.client().apply(&file.text, &["--wait"]).success();
    let machines = host.status().groups.remove(0).machines;
    assert_eq!(machines.len(), 3);
    for port in machines.iter().map(|machine| machine.port.unwrap()) {
        let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut page)).unwrap();
        assert!(page.contains("200 OK"), "{page}");
        // A server that listened on every address would answer at this one too.
        assert!(TcpStream::connect(("127.0.0.2", port)).is_err());
    }
}
