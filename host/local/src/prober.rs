//! Health checks.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use reeve_model::Labels;
use reeve_model::ports::local::{Probe, Prober};
use reeve_model::spec::Check;
use tokio::net::TcpStream;
use tokio::time::Instant;

use crate::command::Run;
use crate::http::{self, Request};

/// The first pause between probes of a machine that has not passed yet.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Later pauses are the time waited so far divided by this, which bounds how much too late a
/// machine is seen to be ready.
const BACKOFF_DIVISOR: u32 = 20;
/// The least pause for each machine that is starting. It caps the rate of early probes, which
/// would otherwise take the processor from a thousand machines that start together.
const NETWORK_PACE: Duration = Duration::from_millis(2);
const EXEC_PACE: Duration = Duration::from_millis(20);
/// How much of a failed command's output is kept.
const MAX_OUTPUT: usize = 1024;

/// Probes machines from this computer.
#[derive(Default)]
pub struct LocalProber {
    /// Each watch holds a clone until its first success, so the count is how many are starting.
    starting: Arc<()>,
}

impl LocalProber {
    pub fn new() -> Self {
        Self::default()
    }
}

impl Prober for LocalProber {
    fn watch(&self, probe: Probe) -> BoxStream<'static, Result<(), String>> {
        let watch = Watch { probe, began: Instant::now(), starting: Some(self.starting.clone()), last: None };
        stream::unfold(watch, |mut watch| async { Some((watch.next_change().await, watch)) }).boxed()
    }
}

struct Watch {
    probe: Probe,
    began: Instant,
    starting: Option<Arc<()>>,
    last: Option<Result<(), String>>,
}

impl Watch {
    async fn next_change(&mut self) -> Result<(), String> {
        loop {
            if self.last.is_some() {
                tokio::time::sleep(self.pause()).await;
            }
            // Boxed, or each idle watch would hold the room for a whole request.
            let result = Box::pin(probe_once(&self.probe)).await;
            if result.is_ok() {
                self.starting = None;
            }
            if self.last.replace(result.clone()).as_ref() != Some(&result) {
                return result;
            }
        }
    }

    fn pause(&self) -> Duration {
        let Some(starting) = &self.starting else { return self.probe.interval };
        let pace = if matches!(self.probe.check, Check::Exec(_)) { EXEC_PACE } else { NETWORK_PACE };
        let watches = u32::try_from(Arc::strong_count(starting) - 1).unwrap_or(u32::MAX);
        FIRST_PAUSE.max(self.began.elapsed() / BACKOFF_DIVISOR).max(pace * watches).min(self.probe.interval)
    }
}

async fn probe_once(probe: &Probe) -> Result<(), String> {
    let (values, timeout) = (&probe.values, probe.timeout);
    match &probe.check {
        Check::Http(url) => {
            let get = async {
                let response = Request::new(url, &Labels::new(), values)?.send_direct().await?;
                let passed = response.status().is_success() || response.status().is_redirection();
                if passed { Ok(()) } else { Err(http::refusal(response, values).await) }
            };
            http::exchange(url, timeout, values, get).await
        }
        Check::Tcp(address) => {
            let connect = async {
                let address = values.render(address).map_err(|error| error.to_string())?;
                TcpStream::connect(address).await.map(drop).map_err(|error| error.to_string())
            };
            http::exchange(address, timeout, values, connect).await
        }
        Check::Exec(command) => {
            let env =
                values.get("port").map(|port| ("PORT".to_owned(), port.to_owned())).into_iter().collect();
            let run = Run { command, env, stdin: String::new(), values, timeout, output_limit: MAX_OUTPUT };
            let output = run.output().await?;
            let ending = format!("{:?} exited with code {}", command[0], output.exit_code);
            match format!("{}{}", output.stdout, output.stderr).trim() {
                _ if output.exit_code == 0 => Ok(()),
                "" => Err(ending),
                said => Err(format!("{ending}: {said}")),
            }
        }
    }
}
