//! The functions of `reeve:policy@1.0.0` that a component exports, and calling them.

use std::time::Duration;

use reeve_model::Table;
use reeve_model::policy::{
    Answer, Call, Called, FailureKind, Fleet, Kind, OnFailure, PolicyFailure, Question, Scope,
};
use wasmtime::AsContextMut;
use wasmtime::component::Instance;

use super::{answer, autoscale, fleet, lifetime, policy, question, rows, self_update, types, update};
use crate::limits::DEFAULT_TIMEOUT;
use crate::manifest::Manifest;
use crate::runtime::{CallOptions, LinkedComponent, Runtime};
use crate::text::one_line;

pub struct Typed {
    runtime: &'static Runtime,
    linked: LinkedComponent,
    kinds: Vec<Kind>,
    policy: policy::GuestIndices,
    update: Option<update::GuestIndices>,
    self_update: Option<self_update::GuestIndices>,
    lifetime: Option<lifetime::GuestIndices>,
    autoscale: Option<autoscale::GuestIndices>,
    rows: Option<rows::GuestIndices>,
}

impl Typed {
    /// Finds the functions of `policy` and of each of `kinds`.
    pub fn new(runtime: &'static Runtime, linked: LinkedComponent, kinds: &[Kind]) -> wasmtime::Result<Self> {
        let has = |kind| kinds.contains(&kind);
        Ok(Self {
            runtime,
            kinds: kinds.to_vec(),
            policy: policy::GuestIndices::new(&linked)?,
            update: has(Kind::Update).then(|| update::GuestIndices::new(&linked)).transpose()?,
            self_update: has(Kind::SelfUpdate)
                .then(|| self_update::GuestIndices::new(&linked))
                .transpose()?,
            lifetime: has(Kind::Lifetime).then(|| lifetime::GuestIndices::new(&linked)).transpose()?,
            autoscale: has(Kind::Autoscale).then(|| autoscale::GuestIndices::new(&linked)).transpose()?,
            rows: rows::GuestIndices::new(&linked).ok(),
            linked,
        })
    }

    /// Checks the types of all functions, so that no later call can fail on them, and asks for the
    /// manifest. The inner error is a type that does not match.
    pub fn describe(&self) -> Result<wasmtime::Result<Manifest>, PolicyFailure> {
        let (result, _) = self.runtime.run(&self.linked, CallOptions::default(), async |store, instance| {
            let mut check = || {
                let kinds = [
                    self.update.as_ref().map(|it| it.load(&mut *store, instance).map(|_| Kind::Update)),
                    self.self_update
                        .as_ref()
                        .map(|it| it.load(&mut *store, instance).map(|_| Kind::SelfUpdate)),
                    self.lifetime.as_ref().map(|it| it.load(&mut *store, instance).map(|_| Kind::Lifetime)),
                    self.autoscale.as_ref().map(|it| it.load(&mut *store, instance).map(|_| Kind::Autoscale)),
                ];
                let kinds = kinds.into_iter().flatten().collect::<wasmtime::Result<_>>()?;
                self.rows.as_ref().map(|it| it.load(&mut *store, instance)).transpose()?;
                Ok((self.policy.load(&mut *store, instance)?, kinds))
            };
            match check() {
                Ok((policy, kinds)) => Ok(Ok(manifest(policy.call_describe(store).await?, kinds))),
                Err(mismatch) => Ok(Err(mismatch)),
            }
        });
        result
    }

    pub fn validate(&self, settings: &Table, timeout: Duration) -> Result<(), PolicyFailure> {
        let options = CallOptions { timeout, ..CallOptions::default() };
        let (result, _) = self.runtime.run(&self.linked, options, async |store, instance| {
            self.policy.load(&mut *store, instance)?.call_validate(store, &question::json(settings)).await
        });
        result?.map_err(|message| PolicyFailure::new(FailureKind::InvalidSettings, one_line(&message)))
    }

    /// The fleet for the instance's next call. A component that takes rows gets its machines now.
    async fn prepare_fleet(
        &self,
        mut store: impl AsContextMut<Data: Send>,
        instance: &Instance,
        fleet: &Fleet,
    ) -> wasmtime::Result<types::Fleet> {
        let Some(indices) = &self.rows else { return Ok(fleet::with_records(fleet)) };
        let (rows, tables) = fleet::with_rows(fleet);
        indices.load(&mut store, instance)?.call_load(store, &rows.machines, &rows.pairs, &rows.ends).await?;
        Ok(tables)
    }

    /// `None` if the component has no interface for this kind.
    pub fn call(&self, call: &Call, timeout: Duration) -> Option<Called> {
        fn exported<T>(indices: &Option<T>, kind: Kind) -> wasmtime::Result<&T> {
            indices.as_ref().ok_or_else(|| wasmtime::format_err!("this is no {kind} policy"))
        }
        let kind = Some(call.question.kind()).filter(|kind| self.kinds.contains(kind))?;
        let context = question::context(call);
        let options = CallOptions { now: call.now, seed: call.seed, timeout };
        let (result, log) = self.runtime.run(&self.linked, options, async |store, instance| {
            Ok(match &call.question {
                Question::Assess { disruption, checkpoint } => {
                    let guest = exported(&self.update, kind)?.load(&mut *store, instance)?;
                    let disruption = question::disruption(disruption);
                    let returned =
                        guest.call_assess(store, &context, &disruption, checkpoint.as_str()).await?;
                    (answer::stance(returned.stance).map(Answer::Assess), returned.notes)
                }
                Question::Handle { disruption, results } => {
                    let guest = exported(&self.update, kind)?.load(&mut *store, instance)?;
                    let (disruption, results) =
                        (question::disruption(disruption), question::results(results));
                    let returned = guest.call_handle(store, &context, &disruption, &results).await?;
                    (answer::progress(returned.progress).map(Answer::Handle), returned.notes)
                }
                Question::Order { fleet, proposal } => {
                    let guest = exported(&self.self_update, kind)?.load(&mut *store, instance)?;
                    let proposal = question::ordering(proposal, fleet);
                    let flat = self.prepare_fleet(&mut *store, instance, fleet).await?;
                    let returned = guest.call_order(store, &context, &flat, &proposal).await?;
                    (answer::ordering(returned.verdict, fleet).map(Answer::Order), returned.notes)
                }
                Question::Expire { fleet, proposal } => {
                    let guest = exported(&self.lifetime, kind)?.load(&mut *store, instance)?;
                    let proposal = question::expiry(proposal, fleet);
                    let flat = self.prepare_fleet(&mut *store, instance, fleet).await?;
                    let returned = guest.call_expire(store, &context, &flat, &proposal).await?;
                    (answer::expiry(returned.verdict, fleet).map(Answer::Expire), returned.notes)
                }
                Question::Scale { fleet, proposal } => {
                    let guest = exported(&self.autoscale, kind)?.load(&mut *store, instance)?;
                    let proposal = question::scaling(proposal);
                    let flat = self.prepare_fleet(&mut *store, instance, fleet).await?;
                    let returned = guest.call_scale(store, &context, &flat, &proposal).await?;
                    (answer::scaling(returned.verdict).map(Answer::Scale), returned.notes)
                }
                Question::Lifecycle { .. } | Question::Judge { .. } => {
                    wasmtime::bail!("a {kind} policy is asked in JSON")
                }
            })
        });
        Some(Called { result: result.and_then(|(answer, notes)| answer::reply(answer?, notes)), log })
    }
}

fn manifest(returned: policy::Manifest, kinds: Vec<Kind>) -> Manifest {
    Manifest {
        version: returned.version,
        description: returned.description,
        kinds,
        priority: returned.priority,
        serial: returned.serial,
        timeout: returned.timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis),
        on_failure: match returned.on_failure {
            policy::OnFailure::Block => OnFailure::Block,
            policy::OnFailure::Ignore => OnFailure::Ignore,
        },
        scope: match returned.scope {
            policy::Scope::All => Scope::All,
            policy::Scope::Named => Scope::Named,
        },
        needs: returned.grants,
        signals: returned.signals,
    }
}
