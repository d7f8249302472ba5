//! The engine that runs all guests of this process, and how one is run within its limits.

mod failure;
mod guest;
mod log;
mod ticker;

use std::sync::LazyLock;
use std::time::Duration;

use futures::FutureExt;
use reeve_model::policy::PolicyFailure;
use reeve_model::time::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::component::{Component, Instance, InstancePre, Linker};
use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Store, UpdateDeadline,
};

pub use guest::Guest;

use crate::limits::{DEFAULT_TIMEOUT, MAX_ANSWER, MAX_CALLS, MAX_MEMORY, MAX_TABLE_ELEMENTS, MEBIBYTE};
use crate::semaphore::Semaphore;
use failure::StopReason;
use log::Log;
use ticker::Ticker;

/// What one component may be made of. Python's has a few dozen core instances.
const MEMORIES_IN_COMPONENT: u32 = 4;
const TABLES_IN_COMPONENT: u32 = 8;
const INSTANCES_IN_COMPONENT: u32 = 256;

/// How much of an instance's memory stays mapped for the next, and for how many instances.
const KEPT_RESIDENT: usize = MEBIBYTE;
const WARM_SLOTS: u32 = 16;

pub struct Runtime {
    pub engine: Engine,
    pub linker: Linker<Guest>,
    /// The engine's, but for its pool.
    config: Config,
    /// The pool has room for just this many, and would fail the next rather than keep it waiting.
    calls: Semaphore,
    ticker: Ticker,
}

/// All that decides how an instance behaves, but for its arguments.
#[derive(Clone, Copy)]
pub struct CallOptions {
    pub now: Timestamp,
    pub seed: u32,
    pub timeout: Duration,
}

impl Default for CallOptions {
    fn default() -> Self {
        Self { now: Timestamp::default(), seed: 0, timeout: DEFAULT_TIMEOUT }
    }
}

impl Runtime {
    /// There is only one, because its pool reserves much address space.
    pub fn shared() -> Result<&'static Self, &'static str> {
        static RUNTIME: LazyLock<Result<Runtime, String>> =
            LazyLock::new(|| Runtime::new().map_err(|error| format!("{error:#}")));
        RUNTIME.as_ref().map_err(String::as_str)
    }

    fn new() -> wasmtime::Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
        let engine = Engine::new(config.clone().allocation_strategy(pool())).or_else(|error| {
            tracing::warn!("policies run without pooled memory, which is slower: {error:#}");
            Engine::new(config.memory_reservation(MAX_MEMORY as u64))
        })?;
        let (linker, ticker) = (Guest::linker(&engine)?, Ticker::start(engine.clone())?);
        Ok(Self { engine, linker, config, calls: Semaphore::new(MAX_CALLS), ticker })
    }

    /// An engine keeps its compiler's working memory for good, which is 16 MiB even for the
    /// built-ins. So each component is compiled by an engine of its own.
    #[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
    pub fn compile(&self, component: &[u8]) -> wasmtime::Result<Component> {
        let code = Engine::new(&self.config)?.precompile_component(component)?;
        // SAFETY: these bytes come straight from wasmtime.
        unsafe { Component::deserialize(&self.engine, code) }
    }

    /// Runs `call` on a fresh instance, and returns its result and the guest's log.
    ///
    /// The guest runs on this thread, but as a future on a stack of its own. So it cannot overflow
    /// the caller's stack, needs no async runtime, and cannot block: if it would, it has failed.
    pub fn run<T>(
        &self,
        linked: &InstancePre<Guest>,
        options: CallOptions,
        call: impl AsyncFnOnce(&mut Store<Guest>, &Instance) -> wasmtime::Result<T>,
    ) -> (Result<T, PolicyFailure>, String) {
        // Declared first, so that the store has gone back to the pool when the next call enters.
        let _permit = self.calls.acquire();
        let _ticking = self.ticker.keep_ticking();
        let log = Log::default();
        let mut store = Store::new(&self.engine, Guest::new(options.now, options.seed, log.clone()));
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(MAX_ANSWER);
        let deadline = thread_time() + options.timeout;
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |_| match thread_time() < deadline {
            true => Ok(UpdateDeadline::Continue(1)),
            false => Err(StopReason::Time(options.timeout).into()),
        });
        let running = async {
            let instance = linked.instantiate_async(&mut store).await?;
            call(&mut store, &instance).await
        };
        let result = running.now_or_never().unwrap_or_else(|| Err(StopReason::Sleep.into()));
        (result.map_err(|error| failure::explain(&error, &log)), log.text())
    }
}

fn pool() -> InstanceAllocationStrategy {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(MAX_CALLS)
        .total_stacks(MAX_CALLS)
        .max_core_instances_per_component(INSTANCES_IN_COMPONENT)
        .total_core_instances(MAX_CALLS * INSTANCES_IN_COMPONENT)
        .max_memories_per_component(MEMORIES_IN_COMPONENT)
        .max_memories_per_module(MEMORIES_IN_COMPONENT)
        .total_memories(MAX_CALLS * MEMORIES_IN_COMPONENT)
        .max_memory_size(MAX_MEMORY)
        .max_tables_per_component(TABLES_IN_COMPONENT)
        .max_tables_per_module(TABLES_IN_COMPONENT)
        .total_tables(MAX_CALLS * TABLES_IN_COMPONENT)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_unused_warm_slots(WARM_SLOTS);
    // Resetting pages in place beats faulting them in again only if the kernel tells which are dirty.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto)
            .linear_memory_keep_resident(KEPT_RESIDENT)
            .table_keep_resident(KEPT_RESIDENT);
    }
    InstanceAllocationStrategy::Pooling(pool)
}

/// The processor time of this thread. Unlike a clock, it does not run while the machine is busy
/// with other things, so load cannot fail an honest call.
fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
