//! A linked module, and which way each call reaches it: through the WIT's types, or as JSON.

use std::time::Duration;

use reeve_model::Table;
use reeve_model::policy::{Call, Called, FailureKind, PolicyFailure};

use crate::diagnosis::{self, Interfaces};
use crate::limits::MAX_CALLS_OF_ONE_MODULE;
use crate::manifest::Manifest;
use crate::plain::Plain;
use crate::runtime::{LinkedComponent, LinkedModule, Runtime};
use crate::semaphore::Semaphore;
use crate::wit::Typed;

pub struct Program {
    calls: Semaphore,
    typed: Option<Typed>,
    plain: Option<Plain>,
}

fn failed_to_describe(failure: PolicyFailure) -> String {
    format!("its `describe` failed ({failure}): fix that and rebuild it")
}

impl Program {
    /// The error says what keeps it from being a policy, and the fix.
    pub fn of_module(runtime: &'static Runtime, linked: LinkedModule) -> Result<(Self, Manifest), String> {
        Self::described(None, Some(Plain::command(runtime, linked)))
    }

    pub fn of_component(
        runtime: &'static Runtime,
        linked: LinkedComponent,
        interfaces: &Interfaces,
    ) -> Result<(Self, Manifest), String> {
        let typed = interfaces.policy.then(|| Typed::new(runtime, linked.clone(), &interfaces.kinds));
        let plain = interfaces.plain.then(|| Plain::component(runtime, linked));
        let mismatched = |error| diagnosis::mismatched(&error);
        Self::described(typed.transpose().map_err(mismatched)?, plain.transpose().map_err(mismatched)?)
    }

    fn described(typed: Option<Typed>, plain: Option<Plain>) -> Result<(Self, Manifest), String> {
        let of_typed = typed.as_ref().map(Typed::describe).transpose().map_err(failed_to_describe)?;
        let of_typed = of_typed.transpose().map_err(|error| diagnosis::mismatched(&error))?;
        let of_plain = plain.as_ref().map(Plain::describe).transpose().map_err(failed_to_describe)?;
        let manifest = of_typed.into_iter().chain(of_plain).reduce(|mut first, second| {
            first.kinds.extend(second.kinds);
            first
        });
        let manifest = manifest.filter(|it| !it.kinds.is_empty());
        let manifest = manifest.ok_or("its `describe` names no kind of policy: add one to `kinds`")?;
        Ok((Self { calls: Semaphore::new(MAX_CALLS_OF_ONE_MODULE), typed, plain }, manifest.sanitized()))
    }

    pub fn validate(&self, settings: &Table, timeout: Duration) -> Result<(), PolicyFailure> {
        let _permit = self.calls.acquire();
        match &self.typed {
            Some(typed) => typed.validate(settings, timeout),
            None => self.plain.iter().try_for_each(|plain| plain.validate(settings, timeout).map(drop)),
        }
    }

    pub fn wants_lifecycle(&self, settings: &Table, timeout: Duration) -> Result<bool, PolicyFailure> {
        let _permit = self.calls.acquire();
        self.plain.as_ref().map_or(Ok(false), |plain| plain.validate(settings, timeout))
    }

    pub fn call(&self, call: &Call, timeout: Duration) -> Called {
        let (_permit, kind) = (self.calls.acquire(), call.question.kind());
        let typed = self.typed.as_ref().and_then(|typed| typed.call(call, timeout));
        typed.or_else(|| Some(self.plain.as_ref()?.call(call, timeout))).unwrap_or_else(|| Called {
            result: Err(PolicyFailure::new(FailureKind::InvalidAnswer, format!("this is no {kind} policy"))),
            log: String::new(),
        })
    }
}
