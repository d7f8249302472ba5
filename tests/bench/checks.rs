//! The processor time of one HTTP health check, beside HAProxy's, against one nginx.

use std::fs;
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use reeve_support::host::Stage;
use reeve_support::{free_port, tool, wait_until};

use crate::report::{Report, Target, count, median, short};
use crate::usage::Process;

pub const NEEDS: &[&str] = &["nginx", "haproxy"];

pub fn run(report: &mut Report) {
    let (size, rounds, span) = report.size((1000, 3, Duration::from_secs(10)), (3, 1, Duration::ZERO));
    let stage = crate::stage();
    let nginx = Nginx::start(&stage);
    let host = stage.start();
    let group = format!(
        "name = 'web'\nbackend = 'process'\nsize = {size}\nmachine.command = ['sleep', '3600']\n\
         health.http = 'http://127.0.0.1:{}/reeve'",
        nginx.port
    );
    host.client().apply(&group, &["--wait"]).success();
    let haproxy = haproxy(&stage, nginx.port, size);
    wait_until("HAProxy to check every server", || nginx.connections("/haproxy") >= size);

    // Both check all the while, so that each meets the same load.
    let checkers = [(Process(host.pid()), "/reeve"), (Process(haproxy.0.id()), "/haproxy")];
    let read = || checkers.each_ref().map(|(it, path)| (it.processor_time(), nginx.connections(path)));
    let round = |_| {
        let (began, before) = (Instant::now(), read());
        std::thread::sleep(span);
        wait_until("checks by both", || read().iter().zip(&before).all(|(now, before)| now.1 > before.1));
        let (after, took) = (read(), began.elapsed().as_secs_f64());
        [0, 1].map(|index| {
            let checks = after[index].1 - before[index].1;
            ((after[index].0 - before[index].0) / checks as u32, checks as f64 / took)
        })
    };
    let rounds: Vec<_> = (0..rounds).map(round).collect();
    let [(reeve, ours), (haproxy, theirs)] = [0, 1].map(|index| {
        let each = median(&rounds.iter().map(|round| round[index].0).collect::<Vec<_>>());
        let rate = rounds.iter().map(|round| round[index].1).sum::<f64>() / rounds.len() as f64;
        assert!(span.is_zero() || rate >= 0.95 * size as f64, "only {rate} checks were made a second");
        (
            each,
            format!("{} µs, at {} a second", short(each.as_secs_f64() * 1e6), count(rate.round() as usize)),
        )
    });
    let work = format!("Processor time for one HTTP health check of {} machines", count(size));
    report.row(&work, &ours, &format!("HAProxy: {theirs}"), Target::within(reeve, haproxy, 1.2));
    assert_eq!(host.status().groups[0].ready as usize, size);
}

/// A program that ends with this.
struct Daemon(Child);

impl Daemon {
    fn start(program: &str, flag: &str, stage: &Stage, configuration: String) -> Self {
        let file = stage.write(format!("{program}.conf"), configuration);
        let mut command = Command::new(tool(program).unwrap());
        Self(command.arg(flag).arg(file).current_dir(stage.dir()).stdout(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn haproxy(stage: &Stage, port: u16, servers: usize) -> Daemon {
    let configuration = format!(
        "global\n maxconn 100\ndefaults\n mode http\n timeout connect 5s\n timeout server 5s\n timeout client 5s\n\
         listen web\n bind 127.0.0.1:{}\n option httpchk GET /haproxy\n\
         server-template web {servers} 127.0.0.1:{port} check inter 1s\n",
        free_port()
    );
    Daemon::start("haproxy", "-f", stage, configuration)
}

struct Nginx {
    port: u16,
    log: std::path::PathBuf,
    _daemon: Daemon,
}

impl Nginx {
    fn start(stage: &Stage) -> Self {
        let (port, log, folder) = (free_port(), stage.path("access.log"), stage.dir().display());
        let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {folder}/{kind};"))
            .concat();
        let configuration = format!(
            "daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;\n\
             events {{ worker_connections 4096; }}\n\
             http {{ {scratch} log_format checks '$uri $status $connection_requests'; access_log {} checks;\n\
             server {{ listen 127.0.0.1:{port} backlog=4096; return 200 ok; }} }}",
            log.display()
        );
        let _daemon = Daemon::start("nginx", "-c", stage, configuration);
        wait_until("nginx to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, log, _daemon }
    }

    /// How many requests for a path it has answered that were the first on their connection.
    fn connections(&self, path: &str) -> usize {
        fs::read_to_string(&self.log).unwrap().matches(&format!("{path} 200 1\n")).count()
    }
}
