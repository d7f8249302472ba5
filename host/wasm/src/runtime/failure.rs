//! Says why a call ended without an answer.

use std::time::Duration;

use reeve_model::policy::{FailureKind, PolicyFailure};
use reeve_model::time::format_duration;
use wasmtime::{FrameInfo, Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::log::Log;
use crate::limits::{MAX_ANSWER, MAX_LOG, MAX_MEMORY, MAX_RANDOM_BYTES, MAX_SLEEP, MEBIBYTE};
use crate::text::one_line;

/// Why the host stopped a guest.
#[derive(Debug, thiserror::Error)]
pub enum StopReason {
    #[error("it was still running after {}; if it needs longer, set `timeout` in its sidecar", format_duration(*.0))]
    Time(Duration),
    #[error(
        "it tried to sleep or wait for more than {}; ask to be woken instead",
        format_duration(MAX_SLEEP)
    )]
    Sleep,
    #[error("it asked for more than {} MiB of memory", MAX_MEMORY / MEBIBYTE)]
    Memory,
    #[error("it wrote more than {} KiB to its log", MAX_LOG / 1024)]
    Log,
    #[error("it sent the host more than {} MiB at once", MAX_ANSWER / MEBIBYTE)]
    Answer,
    #[error("it asked for more than {} MiB of random bytes at once", MAX_RANDOM_BYTES / MEBIBYTE)]
    Randomness,
}

/// wasmtime keeps the type of this error private, so only its words tell it. A test holds them.
const TOO_MUCH_DATA: &str = "fuel allocated for hostcalls";

pub fn explain(error: &wasmtime::Error, log: &Log) -> PolicyFailure {
    let backtrace = error.downcast_ref::<WasmBacktrace>();
    let cause = error.root_cause().to_string();
    let or_stderr_tail =
        |otherwise: String| Some(log.stderr_tail()).filter(|it| !it.is_empty()).unwrap_or(otherwise);
    let (kind, message) = if let Some(stop) = error.downcast_ref::<StopReason>() {
        let is_time = matches!(stop, StopReason::Time(_) | StopReason::Sleep);
        (if is_time { FailureKind::Timeout } else { FailureKind::Limit }, stop.to_string())
    } else if cause.contains(TOO_MUCH_DATA) {
        (FailureKind::Limit, StopReason::Answer.to_string())
    } else if let Some(I32Exit(code)) = error.downcast_ref() {
        (FailureKind::Trap, or_stderr_tail(format!("it exited with code {code} instead of answering")))
    } else if let Some(trap) = error.downcast_ref::<Trap>() {
        let cause = cause.trim_start_matches("wasm trap: ").to_owned();
        match trap {
            // How every language aborts, after it has said why.
            Trap::UnreachableCodeReached => (FailureKind::Trap, or_stderr_tail(cause)),
            _ => (FailureKind::Trap, format!("{cause} {}", log.stderr_tail())),
        }
    } else if backtrace.is_some() {
        (FailureKind::Trap, cause)
    } else {
        // No guest code was running, so what it returned could not be read.
        (FailureKind::InvalidAnswer, cause)
    };
    let stack = backtrace.map_or(&[][..], WasmBacktrace::frames).iter().map(frame_name).collect();
    PolicyFailure { kind, message: one_line(&message), stack }
}

fn frame_name(frame: &FrameInfo) -> String {
    match frame.func_name() {
        Some(name) => one_line(&format!("{:#}", rustc_demangle::demangle(name))),
        None => format!("function {}", frame.func_index()),
    }
}
