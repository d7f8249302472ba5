//! The engine that runs all guests of this process, and how one is run within its limits.

mod clock;
mod failure;
mod guest;
mod log;
mod preview1;
mod ticker;

use std::sync::OnceLock;
use std::time::Duration;

use futures::FutureExt;
use reeve_model::policy::PolicyFailure;
use reeve_model::time::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use wasmtime::component::{Component, Instance, InstancePre, Linker};
use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, Module, PoolingAllocationConfig, Precompiled, Store,
    Strategy, UpdateDeadline,
};
use wasmtime_wasi::I32Exit;

use guest::Guest;
pub use preview1::MODULE as PREVIEW_1;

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
const KEPT_RESIDENT: usize = MEBIBYTE / 4;
const WARM_SLOTS: u32 = 16;

/// Both give the same answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// A host's. It uses one processor.
    Optimising,
    /// Takes a fraction of the time, on all processors. Its code is slower, and it lacks some newer instructions.
    Quick,
}

pub enum Compiled {
    Component(Component),
    Module(Module),
}

impl Compiled {
    /// # Safety
    ///
    /// `code` must be what wasmtime made, unchanged.
    #[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
    pub unsafe fn deserialize(engine: &Engine, code: &[u8]) -> wasmtime::Result<Self> {
        // SAFETY: the caller vouches for the code.
        Ok(match Engine::detect_precompiled(code) {
            Some(Precompiled::Module) => Self::Module(unsafe { Module::deserialize(engine, code) }?),
            _ => Self::Component(unsafe { Component::deserialize(engine, code) }?),
        })
    }

    pub fn serialize(&self) -> wasmtime::Result<Vec<u8>> {
        match self {
            Self::Component(component) => component.serialize(),
            Self::Module(module) => module.serialize(),
        }
    }
}

pub type LinkedComponent = InstancePre<Guest>;
pub type LinkedModule = wasmtime::InstancePre<Guest>;

pub struct Runtime {
    pub engine: Engine,
    pub component_linker: Linker<Guest>,
    pub module_linker: wasmtime::Linker<Guest>,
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
    /// There is only one for each compiler, because its pool reserves much address space.
    pub fn shared(compiler: Compiler) -> Result<&'static Self, &'static str> {
        static RUNTIMES: [OnceLock<Result<Runtime, String>>; 2] = [OnceLock::new(), OnceLock::new()];
        let start = || Runtime::new(compiler).map_err(|error| format!("{error:#}"));
        RUNTIMES[compiler as usize].get_or_init(start).as_ref().map_err(String::as_str)
    }

    fn new(compiler: Compiler) -> wasmtime::Result<Self> {
        let mut config = Config::new();
        match compiler {
            Compiler::Optimising => config.strategy(Strategy::Cranelift).parallel_compilation(false),
            Compiler::Quick => config.strategy(Strategy::Winch),
        };
        config.epoch_interruption(true).cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
        // A trap's stack shows only the names of functions, so compiled code needs neither of these.
        config.generate_address_map(false).native_unwind_info(compiler == Compiler::Quick);
        let engine = Engine::new(config.clone().allocation_strategy(pool())).or_else(|error| {
            tracing::warn!("policies run without pooled memory, which is slower: {error:#}");
            Engine::new(config.memory_reservation(MAX_MEMORY as u64))
        })?;
        let (component_linker, module_linker) = (Guest::linker(&engine)?, preview1::linker(&engine)?);
        let ticker = Ticker::start(engine.clone())?;
        Ok(Self { engine, component_linker, module_linker, config, calls: Semaphore::new(MAX_CALLS), ticker })
    }

    /// An engine keeps its compiler's working memory for good, which is 16 MiB even for the
    /// built-ins. So each module is compiled by an engine of its own.
    #[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
    pub fn compile(&self, bytes: &[u8]) -> wasmtime::Result<Compiled> {
        let engine = Engine::new(&self.config)?;
        let code = match crate::diagnosis::is_core_module(bytes) {
            true => engine.precompile_module(bytes)?,
            false => engine.precompile_component(bytes)?,
        };
        // SAFETY: these bytes come straight from wasmtime.
        unsafe { Compiled::deserialize(&self.engine, &code) }
    }

    /// Runs `call` on a fresh instance of a component, and returns its result and the guest's log.
    pub fn run<T>(
        &self,
        linked: &LinkedComponent,
        options: CallOptions,
        call: impl AsyncFnOnce(&mut Store<Guest>, &Instance) -> wasmtime::Result<T>,
    ) -> (Result<T, PolicyFailure>, String) {
        self.within_limits(options, &Log::default(), async |store| {
            let instance = linked.instantiate_async(&mut *store).await?;
            call(store, &instance).await
        })
    }

    /// Runs a fresh instance of a plain module to its end, and returns its standard output and its log.
    pub fn run_command(
        &self,
        linked: &LinkedModule,
        options: CallOptions,
        input: String,
    ) -> (Result<Vec<u8>, PolicyFailure>, String) {
        let log = Log::default();
        self.within_limits(options, &log, async |store| {
            store.data_mut().input = input;
            let instance = linked.instantiate_async(&mut *store).await?;
            match instance.get_typed_func::<(), ()>(&mut *store, "_start")?.call_async(store, ()).await {
                Err(error) if !matches!(error.downcast_ref(), Some(I32Exit(0))) => Err(error),
                _ => Ok(log.take_answer()),
            }
        })
    }

    /// The guest runs on this thread, but as a future on a stack of its own. So it cannot overflow
    /// the caller's stack, needs no async runtime, and cannot block: if it would, it has failed.
    fn within_limits<T>(
        &self,
        options: CallOptions,
        log: &Log,
        run: impl AsyncFnOnce(&mut Store<Guest>) -> wasmtime::Result<T>,
    ) -> (Result<T, PolicyFailure>, String) {
        // Declared first, so that the store has gone back to the pool when the next call enters.
        let _permit = self.calls.acquire();
        let _ticking = self.ticker.keep_ticking();
        let mut store = Store::new(&self.engine, Guest::new(options.now, options.seed, log.clone()));
        store.limiter(|guest| guest);
        store.set_hostcall_fuel(MAX_ANSWER);
        let deadline = thread_time() + options.timeout;
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(move |_| match thread_time() < deadline {
            true => Ok(UpdateDeadline::Continue(1)),
            false => Err(StopReason::Time(options.timeout).into()),
        });
        let result = run(&mut store).now_or_never().unwrap_or_else(|| Err(StopReason::Sleep.into()));
        (result.map_err(|error| failure::explain(&error, log)), log.text())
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
