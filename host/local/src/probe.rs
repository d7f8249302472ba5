//! One probe, and whether its failure is the machine's or the host's.

use std::error::Error;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;
use std::{io, iter};

use futures::TryFutureExt;
use reeve_model::ports::local::Probe;
use reeve_model::ports::local::ProbeResult::{self, Failed, Passed, Unknown};
use reeve_model::spec::Check;
use reeve_model::time::format_duration;
use reeve_model::{Labels, root_cause};
use reqwest::Response;
use reqwest::header::HOST;
use rustix::io::Errno;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use crate::command::{Orphan, Run, RunError};
use crate::http::{self, Request};
use crate::plain_get::PlainGet;

/// How much of a failed command's output is kept.
const MAX_OUTPUT: usize = 1024;

/// How long a proxy may take to close a connection for which it finds no server.
const PROXY_DELAY: Duration = Duration::from_secs(1);

/// How shells, `env` and the dynamic loader say that a program is not executable, or is missing.
const NOT_RUN: [i32; 2] = [126, 127];

/// These report a missing script with the codes of a script that failed.
const INTERPRETERS: [&str; 9] = ["sh", "bash", "dash", "zsh", "python", "perl", "ruby", "node", "php"];

const SCRIPT_ENDINGS: [&str; 6] = [".sh", ".py", ".pl", ".rb", ".js", ".php"];
/// The host has no descriptors, memory or local ports left, or no way to send to the address.
const HOST_ERRORS: [Errno; 12] = [
    Errno::MFILE,
    Errno::NFILE,
    Errno::NOMEM,
    Errno::NOBUFS,
    Errno::AGAIN,
    Errno::ADDRINUSE,
    Errno::ADDRNOTAVAIL,
    Errno::AFNOSUPPORT,
    Errno::NETDOWN,
    Errno::NETUNREACH,
    Errno::ACCESS,
    Errno::PERM,
];

/// A probe, with what can be worked out once for all the times that it is made.
pub struct Prepared {
    pub probe: Probe,
    plain: Option<PlainGet>,
}

impl Prepared {
    pub fn new(probe: Probe) -> Self {
        let plain = match &probe.check {
            Check::Http(url) => request(&probe, url).ok().as_ref().and_then(PlainGet::new),
            _ => None,
        };
        Self { probe, plain }
    }

    pub async fn once(&self) -> ProbeResult {
        let probe = &self.probe;
        // Boxed, or each idle watch would hold the room for a whole request.
        let (subject, result) = match (&probe.check, &self.plain) {
            (Check::Http(url), Some(plain)) => (url, Ok(Box::pin(get_plain(probe, plain)).await)),
            (Check::Http(url), None) => (url, Box::pin(get(probe, url)).await),
            (Check::Tcp(address), _) => (address, Box::pin(open(probe, address)).await),
            (Check::Exec(command), _) => return Box::pin(run(probe, command)).await,
        };
        let describe = |why: String| http::describe(subject, &why, &probe.values);
        match result.unwrap_or_else(Unknown) {
            Passed => Passed,
            Failed(why) => Failed(describe(why)),
            Unknown(why) => Unknown(describe(why)),
        }
    }
}

fn request(probe: &Probe, url: &str) -> Result<Request, String> {
    // No grant limits where a check goes, so unlike an effect it may name another host.
    let (names, headers): (Labels, Labels) =
        probe.headers.clone().into_iter().partition(|(name, _)| HOST == name.to_lowercase().as_str());
    let mut request = Request::new(url, &headers, &probe.values)?;
    for (name, value) in &names {
        request.headers.insert(HOST, http::header_value(name, value, &probe.values)?);
    }
    Ok(request)
}

async fn judge(probe: &Probe, reply: Response) -> ProbeResult {
    match reply.status().is_success() || reply.status().is_redirection() {
        true => Passed,
        false => Failed(http::refusal(reply, &probe.values).await),
    }
}

async fn get_plain(probe: &Probe, plain: &PlainGet) -> ProbeResult {
    let blame = |error: Box<dyn Error + Send + Sync>| match is_the_hosts(&*error) {
        true => Unknown(root_cause(&*error)),
        false => Failed(root_cause(&*error)),
    };
    in_time(probe, plain.send(|reply| judge(probe, reply)).unwrap_or_else(blame)).await
}

/// An error means that nothing was sent.
async fn get(probe: &Probe, url: &str) -> Result<ProbeResult, String> {
    let request = request(probe, url)?;
    let (host, port) = (request.url.host_str(), request.url.port_or_known_default());
    let addresses =
        resolve(probe, &format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default())).await?;
    let request = request.direct()?;
    let exchange = async {
        match request.send().await {
            Ok(reply) => judge(probe, reply).await,
            Err(error) if error.is_dns() => Unknown(http::cause(error)),
            // The client reports on only one of a name's addresses, and another may have refused.
            Err(error) if is_the_hosts(&error) => match connect(&addresses, None).await {
                Passed => Unknown(http::cause(error)),
                other => other,
            },
            Err(error) => Failed(http::cause(error)),
        }
    };
    Ok(in_time(probe, exchange).await)
}

/// An error means that nothing was sent.
async fn open(probe: &Probe, address: &str) -> Result<ProbeResult, String> {
    let address = probe.values.render(address).map_err(|error| error.to_string())?;
    let addresses = resolve(probe, &address).await?;
    let must_last = probe.proxied.then(|| PROXY_DELAY.min(probe.timeout / 2));
    Ok(in_time(probe, connect(&addresses, must_last)).await)
}

/// A step of its own, so that a name server that is silent is not taken for a machine that is.
async fn resolve(probe: &Probe, address: &str) -> Result<Vec<SocketAddr>, String> {
    match timeout(probe.timeout, lookup_host(address)).await {
        Ok(found) => found.map(Iterator::collect).map_err(|error| error.to_string()),
        Err(_) => Err(format!("its name was not resolved within {}", format_duration(probe.timeout))),
    }
}

async fn in_time(probe: &Probe, exchange: impl Future<Output = ProbeResult>) -> ProbeResult {
    let late = |_| Failed(format!("no answer within {}", format_duration(probe.timeout)));
    timeout(probe.timeout, exchange).await.unwrap_or_else(late)
}

/// A refusal at one address outweighs another that the host cannot use, as `::1` often is.
async fn connect(addresses: &[SocketAddr], must_last: Option<Duration>) -> ProbeResult {
    let mut result = Unknown("its name has no address".into());
    for &address in addresses {
        match TcpStream::connect(address).await {
            Ok(stream) => {
                let Some(span) = must_last else { return Passed };
                return match timeout(span, stream.peek(&mut [0])).await {
                    Ok(Ok(0) | Err(_)) => Failed(
                        "the connection is closed at once, as Docker's proxy does when nothing listens"
                            .into(),
                    ),
                    Ok(Ok(_)) | Err(_) => Passed,
                };
            }
            Err(error) if !is_the_hosts(&error) => result = Failed(error.to_string()),
            Err(error) if matches!(result, Unknown(_)) => result = Unknown(error.to_string()),
            Err(_) => {}
        }
    }
    result
}

fn is_the_hosts(error: &(dyn Error + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source())
        .filter_map(|cause| Errno::from_io_error(cause.downcast_ref::<io::Error>()?))
        .any(|errno| HOST_ERRORS.contains(&errno))
}

async fn run(probe: &Probe, command: &[String]) -> ProbeResult {
    let (values, dir, timeout) = (&probe.values, &*probe.base_dir, probe.timeout);
    let env = values.get("port").map(|port| ("PORT".to_owned(), port.to_owned())).into_iter().collect();
    let run = Run {
        command,
        dir,
        env,
        stdin: String::new(),
        values,
        timeout,
        output_limit: MAX_OUTPUT,
        if_host_dies: Orphan::RunsOn,
        hides_in_stdout: true,
    };
    let output = match run.output().await {
        Ok(output) if output.exit_code == 0 => return Passed,
        Ok(output) => output,
        Err(RunError::NotRun(why)) => return Unknown(why),
        Err(RunError::TimedOut(why)) => return Failed(why),
    };
    let ending = format!("{:?} exited with code {}", command[0], output.exit_code);
    let message = match format!("{}{}", output.stdout, output.stderr).trim() {
        "" => ending,
        said => format!("{ending}: {said}"),
    };
    let not_run = NOT_RUN.contains(&output.exit_code) || lacks_script(probe, command).await;
    if not_run { Unknown(message) } else { Failed(message) }
}

/// Whether the command is like `python3 check.py`, and the host cannot read that file.
async fn lacks_script(probe: &Probe, command: &[String]) -> bool {
    let [program, arguments @ ..] = command else { return false };
    let name = Path::new(program).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    // After a flag, a word may be the flag's value or a program's text.
    let first = arguments.iter().position(|word| !word.starts_with('-'));
    let is_script = |&at: &usize| {
        at == 0
            || (SCRIPT_ENDINGS.iter().any(|it| arguments[at].ends_with(it)) && !arguments[at].contains(' '))
    };
    let Some(script) =
        first.filter(is_script).filter(|_| INTERPRETERS.contains(&unversioned)).map(|at| &arguments[at])
    else {
        return false;
    };
    let Ok(script) = probe.values.render(script) else { return false };
    tokio::fs::File::open(probe.base_dir.join(script)).await.is_err()
}
