//! Running a command to its end, for an effect or a probe.

use std::io::{self, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use reeve_model::Labels;
use reeve_model::effect::ExecOutput;
use reeve_model::placeholders::Values;
use reeve_model::time::format_duration;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::os::child;
use crate::os::files::unblock;
use crate::output::Capture;

/// How long output is awaited after the command has ended. A daemon that it started may keep the
/// pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// Reads a command's pid, and kills its process group after `$1` seconds, or when its input ends
/// without a second line. It waits in the command's folder of `/proc`, which is empty once that very
/// process has ended, whoever has its number by then.
const WATCHDOG: &str = r#"read -r id && cd "/proc/$id" || exit
end() { test -e stat && kill -s KILL -- "-$id"; kill -s KILL 0; }
{ sleep "$1"; end; } &
read -r id_again || end
wait"#;
/// How much of its error stream a command that timed out is quoted with.
const QUOTED_CHARACTERS: usize = 1024;

pub struct Run<'a> {
    /// With its placeholders still in it.
    pub command: &'a [String],
    /// The group's base directory. Where this host lacks it, the command runs in `/`.
    pub dir: &'a Path,
    pub env: Labels,
    pub stdin: String,
    pub values: &'a Values,
    pub timeout: Duration,
    pub output_limit: usize,
    pub if_host_dies: Orphan,
    /// Secrets are always hidden in its error stream, but output that a program reads must stay as it is.
    pub hides_in_stdout: bool,
}

/// What becomes of a command whose host is killed. All but the first cost a watchdog process.
#[derive(Clone, Copy, PartialEq)]
pub enum Orphan {
    RunsOn,
    KeepsTimeout,
    Ends,
}

/// Why a command has no exit code.
pub enum RunError {
    /// The host could not start it, or lost track of it.
    NotRun(String),
    TimedOut(String),
}

impl From<RunError> for String {
    fn from(error: RunError) -> Self {
        let (RunError::NotRun(message) | RunError::TimedOut(message)) = error;
        message
    }
}

/// A command whose process group is killed if it is dropped before it has ended.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // There is an id only until the child is reaped, and so long the number is its own.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Run<'_> {
    pub async fn output(self) -> Result<ExecOutput, RunError> {
        let values = self.values;
        let program = self.command.first().ok_or_else(|| RunError::NotRun("the command is empty".into()))?;
        let spawned = self.spawn().await;
        let (mut running, _watchdog) =
            spawned.map_err(|why| RunError::NotRun(format!("cannot run {program:?}: {why}")))?;
        let child = &mut running.0;
        let (stdin, mut stdout_pipe, mut stderr_pipe) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut stdout, mut stderr) = (Capture::new(self.output_limit), Capture::new(self.output_limit));
        let status = {
            let feed = async {
                if let Some(mut stdin) = stdin {
                    // A command need not read its input.
                    let _ = stdin.write_all(self.stdin.as_bytes()).await;
                }
            };
            let mut pipes = pin!(async {
                tokio::join!(
                    feed,
                    drain(&mut stdout_pipe, &mut stdout),
                    drain(&mut stderr_pipe, &mut stderr)
                );
            });
            let mut exit = pin!(tokio::time::timeout(self.timeout, child.wait()));
            tokio::select! {
                () = &mut pipes => exit.await,
                status = &mut exit => {
                    if status.is_ok() {
                        let _ = tokio::time::timeout(LAST_OUTPUT, pipes).await;
                    }
                    status
                }
            }
        };
        if status.is_ok() {
            let open = [stdout_pipe.map(|pipe| pipe.try_into()), stderr_pipe.map(|pipe| pipe.try_into())];
            open.into_iter().flatten().flatten().for_each(discard);
        }
        let stdout = if self.hides_in_stdout { stdout.redacted(values) } else { stdout.into_text() };
        let stderr = stderr.redacted(values);
        let Ok(status) = status else {
            let said: String = stderr.trim().chars().take(QUOTED_CHARACTERS).collect();
            let separator = if said.is_empty() { "" } else { ": " };
            let timeout = format_duration(self.timeout);
            let message =
                format!("{program:?} did not end within {timeout}, and was killed{separator}{said}");
            return Err(RunError::TimedOut(message));
        };
        let status =
            status.map_err(|error| RunError::NotRun(format!("cannot wait for {program:?}: {error}")))?;
        let exit_code = status.code().unwrap_or(128 + status.signal().unwrap_or_default());
        Ok(ExecOutput { exit_code, stdout, stderr })
    }

    /// Gives the command, and its watchdog.
    async fn spawn(&self) -> Result<(Running, Option<(Running, PipeWriter)>), String> {
        let words = self.command.iter().map(|word| self.values.render(word));
        let words = words.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        let mut command = Command::from(child::detached(&words[0], &words[1..], None));
        command.envs(&self.env).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (variable, name) in
            [("REEVE_MACHINE_ID", "machine"), ("REEVE_GROUP", "group"), ("REEVE_MEMBER", "member")]
        {
            command.env(variable, self.values.get(name).unwrap_or_default());
        }
        let is_relative = words[0].contains('/') && !words[0].starts_with('/');
        let orphan = self.if_host_dies;
        let (dir, watched_for) = (self.dir.to_owned(), (orphan != Orphan::RunsOn).then_some(self.timeout));
        let spawn = move || {
            let has_dir = dir.is_dir();
            if is_relative && !has_dir {
                let why =
                    format!("its path starts from {}, which is not a directory on this host", dir.display());
                return Err(io::Error::other(why));
            }
            // First, so that a host that is killed as the command starts leaves it watched.
            let mut watchdog = watched_for.and_then(|timeout| start_watchdog(timeout).ok());
            let running =
                Running(command.current_dir(if has_dir { dir.as_path() } else { Path::new("/") }).spawn()?);
            if let Some(((_, pipe), id)) = watchdog.as_mut().zip(running.0.id()) {
                let lines = if orphan == Orphan::Ends { 1 } else { 2 };
                let _ = pipe.write_all(format!("{id}\n").repeat(lines).as_bytes());
            }
            Ok((running, watchdog))
        };
        unblock(spawn).await.map_err(|error| error.to_string())
    }
}

fn start_watchdog(timeout: Duration) -> io::Result<(Running, PipeWriter)> {
    // The host's own timeout comes first, as it can say what happened.
    let seconds = timeout.as_secs() + 2;
    let words = ["-c".into(), WATCHDOG.into(), "reeve-watchdog".into(), seconds.to_string()];
    let mut command = Command::from(child::detached("/bin/sh", &words, None));
    let (reader, writer) = io::pipe()?;
    command.current_dir("/").stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((Running(command.spawn()?), writer))
}

/// Gives a pipe that a daemon has inherited a reader that outlives the host. With none, the daemon
/// would be killed when it next prints.
fn discard(pipe: Stdio) {
    let mut command = Command::from(child::detached("cat", &[], None));
    command.current_dir("/").stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null());
    tokio::task::spawn_blocking(move || drop(command.spawn()));
}

/// Reads to the end, also past the limit, or the command would wait on a full pipe. Then it closes the pipe.
async fn drain(pipe: &mut Option<impl AsyncRead + Unpin>, capture: &mut Capture) {
    let Some(open) = pipe else { return };
    let mut chunk = vec![0; 16 * 1024];
    while let Ok(length @ 1..) = open.read(&mut chunk).await {
        capture.push(&chunk[..length]);
    }
    *pipe = None;
}
