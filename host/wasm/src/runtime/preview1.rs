//! WASI preview 1, with the guest's own clock and randomness in place of the real ones.

use wasmtime::{Caller, Engine, Extern, Linker, Result, format_err};
use wasmtime_wasi::I32Exit;

use super::guest::Guest;

pub const MODULE: &str = "wasi_snapshot_preview1";

const SUCCESS: u32 = 0;
const FAULT: u32 = 21;
const INVALID: u32 = 28;

const REALTIME_CLOCK: u32 = 0;
const CLOCK_EVENT: u8 = 0;
const ABSOLUTE_TIME: u8 = 1;
const SUBSCRIPTION_SIZE: usize = 48;
const EVENT_SIZE: usize = 32;
/// Far more than a program has timers and streams.
const MAX_SUBSCRIPTIONS: u32 = 1024;

pub fn linker(engine: &Engine) -> Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p1::add_to_linker_async(&mut linker, Guest::preview1)?;
    linker.allow_shadowing(true);
    linker.func_wrap(MODULE, "clock_time_get", clock_time_get)?;
    linker.func_wrap(MODULE, "random_get", random_get)?;
    linker.func_wrap(MODULE, "poll_oneoff", poll_oneoff)?;
    // wasmtime's own refuses codes above 125, and then loses the guest's message.
    linker.func_wrap(MODULE, "proc_exit", |code: i32| -> Result<()> { Err(I32Exit(code).into()) })?;
    Ok(linker)
}

fn memory<'a>(caller: &'a mut Caller<Guest>) -> Result<(&'a mut [u8], &'a mut Guest)> {
    let memory = caller.get_export("memory").and_then(Extern::into_memory);
    Ok(memory.ok_or_else(|| format_err!("it exports no memory"))?.data_and_store_mut(caller))
}

fn write(memory: &mut [u8], at: u32, bytes: &[u8]) -> u32 {
    let place = memory.get_mut(at as usize..).and_then(|rest| rest.get_mut(..bytes.len()));
    place.map(|place| place.copy_from_slice(bytes)).map_or(FAULT, |()| SUCCESS)
}

fn read_clock(guest: &Guest, clock: u32) -> u64 {
    if clock == REALTIME_CLOCK { guest.clock.wall() } else { guest.clock.monotonic() }
}

fn clock_time_get(mut caller: Caller<Guest>, clock: u32, _precision: u64, at: u32) -> Result<u32> {
    let (memory, guest) = memory(&mut caller)?;
    Ok(write(memory, at, &read_clock(guest, clock).to_le_bytes()))
}

fn random_get(mut caller: Caller<Guest>, at: u32, length: u32) -> Result<u32> {
    let (memory, guest) = memory(&mut caller)?;
    Ok(write(memory, at, &guest.random_bytes(length.into())?))
}

/// A stream is always ready. Where only timers are awaited, the clock moves to the first.
fn poll_oneoff(mut caller: Caller<Guest>, from: u32, to: u32, count: u32, count_at: u32) -> Result<u32> {
    if !(1..=MAX_SUBSCRIPTIONS).contains(&count) {
        return Ok(INVALID);
    }
    let (memory, guest) = memory(&mut caller)?;
    let given = memory.get(from as usize..).and_then(|rest| rest.get(..count as usize * SUBSCRIPTION_SIZE));
    let Some((subscriptions, _)) = given.map(<[u8]>::as_chunks::<SUBSCRIPTION_SIZE>) else {
        return Ok(FAULT);
    };
    // A subscription has the guest's own tag at 0, the type at 8, and for a timer the clock at 16,
    // the time at 24 and flags at 40.
    let wait = |it: &[u8; SUBSCRIPTION_SIZE]| {
        let word = |at: usize| u64::from_le_bytes(std::array::from_fn(|byte| it[at + byte]));
        match (it[8], it[40] & ABSOLUTE_TIME) {
            (CLOCK_EVENT, 0) => word(24),
            (CLOCK_EVENT, _) => word(24).saturating_sub(read_clock(guest, word(16) as u32)),
            _ => 0,
        }
    };
    let first = subscriptions.iter().map(wait).min().unwrap_or_default();
    // An event has the tag at 0, an error at 8, the type at 10, and for a stream a count of bytes at 16.
    let event = |it: &[u8; SUBSCRIPTION_SIZE]| {
        let mut event = [0; EVENT_SIZE];
        event[..8].copy_from_slice(&it[..8]);
        (event[10], event[16]) = (it[8], (it[8] != CLOCK_EVENT).into());
        event
    };
    let events: Vec<_> = subscriptions.iter().filter(|it| wait(it) == first).map(event).collect();
    guest.clock.sleep(first)?;
    let written = write(memory, to, events.as_flattened());
    Ok(written.max(write(memory, count_at, &(events.len() as u32).to_le_bytes())))
}
