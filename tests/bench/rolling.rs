//! Rolling machines that boot in half a second, beside a loop that does nothing else.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use reeve_support::{TIMEOUT, free_port};
use rustix::process::{Pid, Signal, kill_process};

use crate::machine;
use crate::report::{Report, Target, median, time};

const BOOT: Duration = Duration::from_millis(500);
const BARE_POLL: Duration = Duration::from_millis(1);

pub fn run(report: &mut Report) {
    let (size, rounds) = report.size((20, 3), (2, 1));
    let stage = crate::stage();
    let host = stage.start();
    let roll = |release| {
        let began = Instant::now();
        host.client().apply(&machine::group(size, BOOT, release), &["--wait"]).success();
        let took = began.elapsed();
        machine::assert_running(&stage, size, release);
        took
    };
    roll(0);
    let (reeve, bare): (Vec<_>, Vec<_>) =
        (1..=rounds).map(|release| (roll(release), roll_bare(size))).unzip();
    let (reeve, bare) = (median(&reeve), median(&bare));
    let work = format!("Rolling {size} machines that boot in 0.5 s");
    report.row(
        &work,
        &time(reeve),
        &format!("a bare loop: {}", time(bare)),
        Target::within(reeve, bare, 1.15),
    );
}

fn roll_bare(size: usize) -> Duration {
    let mut machines: Vec<_> = (0..size).map(|_| BareMachine::start()).collect();
    machines.iter().for_each(BareMachine::wait_for_health);
    let began = Instant::now();
    for machine in &mut machines {
        let successor = BareMachine::start();
        successor.wait_for_health();
        *machine = successor;
    }
    began.elapsed()
}

/// Dropping it stops it.
struct BareMachine {
    process: Child,
    port: u16,
}

impl BareMachine {
    fn start() -> Self {
        let (port, [program, arguments @ ..]) = (free_port(), machine::command(BOOT));
        Self {
            process: Command::new(program).args(arguments).env("PORT", port.to_string()).spawn().unwrap(),
            port,
        }
    }

    fn wait_for_health(&self) {
        let probe = || {
            let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
            stream.write_all(b"GET / HTTP/1.1\r\n\r\n")?;
            stream.read_exact(&mut [0; 12])
        };
        let began = Instant::now();
        while probe().is_err() {
            assert!(began.elapsed() < TIMEOUT, "the machine did not boot");
            std::thread::sleep(BARE_POLL);
        }
    }
}

impl Drop for BareMachine {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        let _ = self.process.wait();
    }
}
