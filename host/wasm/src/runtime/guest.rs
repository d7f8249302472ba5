//! The world as one instance sees it: a virtual clock, seeded randomness, a log, and nothing else.

use std::time::Duration;

use reeve_model::time::Timestamp;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime::{Engine, ResourceLimiter, Result};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::bindings::random::{insecure, insecure_seed, random};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::clock::Clock;
use super::failure::StopReason;
use super::log::{Channel, Log};
use crate::limits::{MAX_HANDLES, MAX_MEMORY, MAX_RANDOM_BYTES, MAX_TABLE_ELEMENTS};

const CLOCK_RESOLUTION: Duration = Duration::from_millis(1);

pub struct Guest {
    pub(super) clock: Clock,
    random: fastrand::Rng,
    memory: usize,
    log: Log,
    handles: ResourceTable,
    /// Made at first use, because most calls never touch WASI.
    wasi: Option<WasiCtx>,
    preview1: Option<Box<WasiP1Ctx>>,
    /// A plain module's standard input.
    pub(super) input: String,
}

impl Guest {
    pub fn new(now: Timestamp, seed: u32, log: Log) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_HANDLES);
        let (clock, random) = (Clock::new(now), fastrand::Rng::with_seed(seed.into()));
        Self { clock, random, memory: 0, log, handles, wasi: None, preview1: None, input: String::new() }
    }

    pub(super) fn preview1(&mut self) -> &mut WasiP1Ctx {
        self.preview1.get_or_insert_with(|| {
            let mut wasi = WasiCtx::builder();
            wasi.stdin(MemoryInputPipe::new(std::mem::take(&mut self.input)));
            wasi.stdout(self.log.stream(Channel::Answer)).stderr(self.log.stream(Channel::Errors));
            // Many programs take for granted that they have a name.
            Box::new(wasi.arg("policy").build_p1())
        })
    }

    pub(super) fn random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        let length = usize::try_from(length).ok().filter(|length| *length <= MAX_RANDOM_BYTES);
        let mut bytes = vec![0; length.ok_or(StopReason::Randomness)?];
        self.random.fill(&mut bytes);
        Ok(bytes)
    }

    /// WASI 0.2, with this file's clocks and randomness in place of the real ones.
    pub fn linker(engine: &Engine) -> Result<Linker<Self>> {
        let mut linker = Linker::new(engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        linker.allow_shadowing(true);
        wall_clock::add_to_linker::<_, HasSelf<Self>>(&mut linker, |guest| guest)?;
        monotonic_clock::add_to_linker::<_, HasSelf<Self>>(&mut linker, |guest| guest)?;
        random::add_to_linker::<_, HasSelf<Self>>(&mut linker, |guest| guest)?;
        insecure::add_to_linker::<_, HasSelf<Self>>(&mut linker, |guest| guest)?;
        insecure_seed::add_to_linker::<_, HasSelf<Self>>(&mut linker, |guest| guest)?;
        Ok(linker)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let ctx = self.wasi.get_or_insert_with(|| {
            WasiCtx::builder()
                .stdout(self.log.stream(Channel::Output))
                .stderr(self.log.stream(Channel::Errors))
                .allow_tcp(false)
                .allow_udp(false)
                .allow_ip_name_lookup(false)
                .build()
        });
        WasiCtxView { ctx, table: &mut self.handles }
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.memory = self.memory.saturating_add(desired.saturating_sub(current));
        // An error, not a refusal: a guest that is told no goes on to fail less clearly.
        if self.memory > MAX_MEMORY { Err(StopReason::Memory.into()) } else { Ok(true) }
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }
}

fn datetime(span: Duration) -> wall_clock::Datetime {
    wall_clock::Datetime { seconds: span.as_secs(), nanoseconds: span.subsec_nanos() }
}

impl wall_clock::Host for Guest {
    fn now(&mut self) -> Result<wall_clock::Datetime> {
        Ok(datetime(Duration::from_nanos(self.clock.wall())))
    }

    fn resolution(&mut self) -> Result<wall_clock::Datetime> {
        Ok(datetime(CLOCK_RESOLUTION))
    }
}

/// Waiting for it moves the clock to its end. A call that would wait for too long has failed.
struct Timer {
    clock: Clock,
    end: u64,
}

#[async_trait::async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        if self.clock.sleep(self.end.saturating_sub(self.clock.monotonic())).is_err() {
            std::future::pending().await
        }
    }
}

impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> Result<u64> {
        Ok(self.clock.monotonic())
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(CLOCK_RESOLUTION.subsec_nanos().into())
    }

    fn subscribe_instant(&mut self, when: u64) -> Result<Resource<DynPollable>> {
        let timer = self.handles.push(Timer { clock: self.clock.clone(), end: when })?;
        subscribe(&mut self.handles, timer)
    }

    fn subscribe_duration(&mut self, nanoseconds: u64) -> Result<Resource<DynPollable>> {
        self.subscribe_instant(self.clock.monotonic().saturating_add(nanoseconds))
    }
}

impl random::Host for Guest {
    fn get_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        self.random_bytes(length)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        Ok(self.random.u64(..))
    }
}

impl insecure::Host for Guest {
    fn get_insecure_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        self.random_bytes(length)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        random::Host::get_random_u64(self)
    }
}

impl insecure_seed::Host for Guest {
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        Ok((self.random.u64(..), self.random.u64(..)))
    }
}
