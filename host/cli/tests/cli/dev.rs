//! `reeve serve --dev`.

use std::io::{Read, Write};
use std::net::TcpStream;

use reeve_support::host::Host;
use reeve_support::wait_until;
use rustix::process::Signal;

use crate::{stage, web};

fn await_announcements(host: &Host, count: usize) {
    wait_until("the announcement", || host.log().matches("Ctrl-C").count() == count);
}

#[test]
fn the_example_answers_at_the_printed_urls_and_goes_with_ctrl_c() {
    let stage = stage();
    let mut host = stage.host().args(&["--dev"]).start();
    await_announcements(&host, 1);
    assert_eq!(stage.machines().len(), 3);
    for machine in stage.machines() {
        assert!(host.log().contains(&format!("http://127.0.0.1:{}/", machine.port)));
        let (mut stream, mut page) =
            (TcpStream::connect(("127.0.0.1", machine.port)).unwrap(), String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut page)).unwrap();
        assert!(page.ends_with(&format!("{}, release 1\n", machine.id)), "{page}");
    }
    host.signal(Signal::INT);
    assert!(host.wait().success());
    assert_eq!(stage.machines(), []);
}

#[test]
fn a_killed_example_is_taken_back_and_the_users_namesake_is_never_touched() {
    let stage = stage();
    let mut plain = stage.start();
    plain.client().apply(&web("demo", 1, 7), &["--wait"]).success();
    plain.terminate();
    let own = stage.machines();

    let mut host = stage.host().args(&["--dev"]).start();
    await_announcements(&host, 1);
    host.restart();
    await_announcements(&host, 2);
    assert_eq!((stage.machines_of("demo-2").len(), stage.machines().len()), (3, 4));
    assert!(host.terminate().success());
    assert_eq!(stage.machines(), own);
}
