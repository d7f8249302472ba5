//! The computer's clocks.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use reeve_model::time::{Timestamp, millis};
use rustix::time::{ClockId, clock_gettime};

use super::files::At;

const BOOT_ID_FILE: &str = "/proc/sys/kernel/random/boot_id";

/// Time since boot, suspended time included. Every process reads the same, and nobody can set it.
pub fn since_boot() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

pub fn wall() -> Timestamp {
    Timestamp(millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
}

/// Names this boot. A pid or a time since boot means nothing without it.
pub fn boot_id() -> io::Result<&'static str> {
    static BOOT_ID: OnceLock<String> = OnceLock::new();
    if let Some(id) = BOOT_ID.get() {
        return Ok(id);
    }
    let id = fs::read_to_string(BOOT_ID_FILE).at(BOOT_ID_FILE)?;
    Ok(BOOT_ID.get_or_init(|| id.trim().to_owned()))
}
