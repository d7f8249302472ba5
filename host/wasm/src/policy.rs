//! A module under a name, with a sidecar's choices laid over its manifest.

use std::sync::Arc;

use reeve_model::Table;
use reeve_model::ids::PolicyName;
use reeve_model::policy::{Call, Called, FailureKind, Policy, PolicyFailure, PolicyInfo};

use crate::manifest::Manifest;
use crate::modules::Module;
use crate::program::Program;
use crate::sidecar::Sidecar;

pub struct WasmPolicy {
    info: PolicyInfo,
    module: Arc<Module>,
}

/// Where a policy came from, as status shows it.
pub struct Origin {
    pub name: PolicyName,
    pub module: String,
    pub files: Vec<String>,
}

impl WasmPolicy {
    pub fn new(origin: Origin, module: Arc<Module>, manifest: Manifest, sidecar: Sidecar) -> Self {
        let info = PolicyInfo {
            name: origin.name,
            module: origin.module,
            files: origin.files,
            digest: module.digest.clone(),
            version: manifest.version,
            description: manifest.description,
            kinds: manifest.kinds,
            priority: sidecar.priority.unwrap_or(manifest.priority),
            serial: sidecar.serial.unwrap_or(manifest.serial),
            timeout: sidecar.timeout.unwrap_or(manifest.timeout),
            on_failure: sidecar.on_failure.unwrap_or(manifest.on_failure),
            scope: sidecar.scope.unwrap_or(manifest.scope),
            mode: sidecar.mode,
            needs: manifest.needs,
            allow: sidecar.allow,
            signals: manifest.signals,
            settings: sidecar.settings.unwrap_or_default(),
        };
        Self { info, module }
    }

    /// Only a built-in can fail here: any other module was examined when it was loaded.
    fn program(&self) -> Result<&Program, PolicyFailure> {
        match &self.module.analyse().usable {
            Ok((program, _)) => Ok(program),
            Err(problems) => Err(PolicyFailure::new(FailureKind::Trap, problems.join("; "))),
        }
    }
}

impl Policy for WasmPolicy {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn validate(&self, settings: &Table) -> Result<(), PolicyFailure> {
        self.program()?.validate(settings, self.info.timeout)
    }

    fn wants_lifecycle(&self, settings: &Table) -> Result<bool, PolicyFailure> {
        self.program()?.wants_lifecycle(settings, self.info.timeout)
    }

    fn call(&self, call: &Call) -> Called {
        let mut called = match self.program() {
            Ok(program) => program.call(call, self.info.timeout),
            Err(failure) => return Called { result: Err(failure), log: String::new() },
        };
        // Settings may have been stored before this version was loaded. A call has no way to refuse
        // them but to trap, and the operator is better served by the reason than by a stack.
        if called.result.as_ref().is_err_and(|failure| failure.kind == FailureKind::Trap)
            && let Err(refusal) = self.validate(&call.settings)
            && refusal.kind == FailureKind::InvalidSettings
        {
            called.result = Err(refusal);
        }
        called
    }
}
