//! Loading a policy for its tests, without the wait for optimised code.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use reeve_model::Table;
use reeve_model::policy::{Call, Called, FailureKind, Policy, PolicyFailure, PolicyInfo};
use reeve_wasm::{Compiler, Sandbox};

use super::project::check_shared_tools;

/// A sandbox that keeps compiled code among the tools, if there is a place for those.
pub fn sandbox(tools: Option<PathBuf>) -> Result<Sandbox> {
    with_compiler(Compiler::Optimising, tools)
}

fn with_compiler(compiler: Compiler, tools: Option<PathBuf>) -> Result<Sandbox> {
    check_shared_tools()?;
    Ok(Sandbox::with_compiler(compiler, tools.map(|tools| tools.join("compiled")).as_deref())?)
}

/// Only a host's compiler has the last word on whether a module loads, or runs out of time or stack.
pub fn load(file: &Path, tools: Option<PathBuf>) -> Result<Arc<dyn Policy>> {
    let quick = with_compiler(Compiler::Quick, tools.clone()).ok().and_then(|it| it.load_file(file).ok());
    Ok(match quick {
        Some(quick) => Arc::new(QuickPolicy { quick, optimised: OnceLock::new(), file: file.into(), tools }),
        None => sandbox(tools)?.load_file(file)?,
    })
}

struct QuickPolicy {
    quick: Arc<dyn Policy>,
    optimised: OnceLock<Option<Arc<dyn Policy>>>,
    file: PathBuf,
    tools: Option<PathBuf>,
}

impl QuickPolicy {
    /// The policy as a host runs it, if slower code could explain this failure.
    fn second_opinion<T>(&self, result: &Result<T, PolicyFailure>) -> Option<&Arc<dyn Policy>> {
        let failure = result.as_ref().err()?;
        let is_in_doubt = match failure.kind {
            FailureKind::Timeout => failure.message.contains("still running"),
            _ => failure.message.contains("call stack exhausted"),
        };
        let load = || sandbox(self.tools.clone()).ok()?.load_file(&self.file).ok();
        is_in_doubt.then(|| self.optimised.get_or_init(load).as_ref())?
    }
}

impl Policy for QuickPolicy {
    fn info(&self) -> &PolicyInfo {
        self.quick.info()
    }

    fn validate(&self, settings: &Table) -> Result<(), PolicyFailure> {
        let result = self.quick.validate(settings);
        self.second_opinion(&result).map_or(result, |policy| policy.validate(settings))
    }

    fn call(&self, call: &Call) -> Called {
        let called = self.quick.call(call);
        self.second_opinion(&called.result).map_or(called, |policy| policy.call(call))
    }
}
