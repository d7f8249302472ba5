//! A `process` machine that takes a set time to boot, and then answers any request on `PORT`.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

pub const COMMAND: &str = "be-a-machine";

pub fn run(boot_millis: &str) -> ! {
    std::thread::sleep(Duration::from_millis(boot_millis.parse().unwrap()));
    let listener = TcpListener::bind(format!("127.0.0.1:{}", std::env::var("PORT").unwrap())).unwrap();
    loop {
        let _ = listener.accept().and_then(|(mut stream, _)| {
            let _ = stream.read(&mut [0; 4096])?;
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
        });
    }
}

pub fn command(boot: Duration) -> [String; 3] {
    [crate::own_path(), COMMAND.to_owned(), boot.as_millis().to_string()]
}

/// The file of a group `web` of such machines.
pub fn group(size: usize, boot: Duration, release: usize) -> String {
    format!(
        "name = 'web'\nbackend = 'process'\nsize = {size}\n\
         [machine]\ncommand = {:?}\nenv.RELEASE = '{release}'\n\
         [health]\nhttp = 'http://127.0.0.1:{{{{reeve.port}}}}/'\n",
        command(boot)
    )
}

/// Checks that the operating system shows just `size` machines, all of this release.
#[track_caller]
pub fn assert_running(stage: &reeve_support::host::Stage, size: usize, release: usize) {
    let releases: Vec<_> = stage.machines().iter().map(|machine| machine.env["RELEASE"].clone()).collect();
    assert_eq!(releases, vec![release.to_string(); size]);
}
