//! The manifest, and the macro that makes a component of a policy.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::bindings::{autoscale, lifetime, plain, policy, self_update, types, update};
use crate::{Autoscale, Duration, Lifetime, SelfUpdate, Update, Value, json, lift, lower, settings};

/// Exports a policy as a component. Name its kinds, then any fields of its [`Manifest`].
///
/// ```
/// # use reeve_sdk::*;
/// # struct Backup;
/// # impl Update for Backup {
/// #     type Settings = NoSettings;
/// #     fn handle(_: &Disruption, _: &NoSettings, _: &[EffectResult]) -> Step { Step::done() }
/// # }
/// # impl Lifetime for Backup {
/// #     type Settings = NoSettings;
/// #     fn decide(_: &Fleet, _: &NoSettings, _: Expiry) -> Answer<Expiry> { Answer::keep() }
/// # }
/// reeve_sdk::export!(Backup: Update + Lifetime, priority = 200, serial = true, grants = &["exec"]);
/// ```
///
/// The kinds share one table of settings, which each of them must accept.
#[macro_export]
macro_rules! export {
    ($policy:ty : $first:ident $(+ $kind:ident)* $(, $field:ident = $value:expr)* $(,)?) => {
        $crate::export!(@all $policy, [$first $($kind)*], [$($field = $value),*]);
    };
    (@all $policy:ty, [$($kind:ident)+], [$($field:ident = $value:expr),*]) => {
        impl $crate::__private::Described for $policy {
            const MANIFEST: $crate::Manifest = $crate::Manifest {
                $($field: $value,)*
                ..$crate::Manifest::new(env!("CARGO_PKG_VERSION"), env!("CARGO_PKG_DESCRIPTION"))
            };

            fn check(settings: &str) -> ::core::result::Result<(), ::std::string::String> {
                $($crate::__private::check(settings, <$policy as $crate::$kind>::validate)?;)+
                Ok(())
            }

            fn answer(_question: &$crate::Value, _answer: &mut $crate::Value) {
                $($crate::export!(@answer $kind $policy, _question, _answer);)+
            }
        }

        // Native linkers cannot export names such as `reeve:policy/update@1.0.0#handle`.
        #[cfg(target_family = "wasm")]
        #[allow(unsafe_code)]
        const _: () = {
            type Component = $crate::__private::Exported<$policy>;
            const _: () = { $crate::__private::policy_world::export_policy!(Component); };
            const _: () = { $crate::__private::rows_world::export_rows!(Component); };
            $(const _: () = { $crate::export!(@$kind Component); };)+
            const _: () = { $crate::export!(@plain Component $($kind)+); };
        };

        // Without the exports nothing would use the policy, and all of it would count as dead.
        #[cfg(not(target_family = "wasm"))]
        const _: fn(&str) -> ::core::result::Result<(), ::std::string::String> =
            <$policy as $crate::__private::Described>::check;
    };
    (@Update $name:ident) => { $crate::__private::update_world::export_update!($name); };
    (@SelfUpdate $name:ident) => { $crate::__private::self_update_world::export_self_update!($name); };
    (@Lifetime $name:ident) => { $crate::__private::lifetime_world::export_lifetime!($name); };
    (@Autoscale $name:ident) => { $crate::__private::autoscale_world::export_autoscale!($name); };
    // These kinds share one interface, which is exported once.
    (@Lifecycle $name:ident) => {};
    (@Rollout $name:ident) => {};
    (@plain $name:ident) => {};
    (@plain $name:ident Lifecycle $($rest:ident)*) => { $crate::__private::plain_world::export_plain!($name); };
    (@plain $name:ident Rollout $($rest:ident)*) => { $crate::__private::plain_world::export_plain!($name); };
    (@plain $name:ident $typed:ident $($rest:ident)*) => { $crate::export!(@plain $name $($rest)*); };
    (@answer Lifecycle $policy:ty, $($argument:ident),+) => { $crate::__private::lifecycle::<$policy>($($argument),+) };
    (@answer Rollout $policy:ty, $($argument:ident),+) => { $crate::__private::rollout::<$policy>($($argument),+) };
    (@answer $typed:ident $($rest:tt)*) => {};
}

/// A policy's defaults, set in [`export!`]. A sidecar file can override them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Manifest {
    /// The policy's own version. By default the crate's.
    pub version: &'static str,
    /// One line on what it does. By default the crate's description.
    pub description: &'static str,
    /// Higher goes first; ties go by name. By default 0; built-in policies have 100.
    pub priority: i32,
    /// Whether it starts only when all before it are done, and holds back all after it.
    pub serial: bool,
    /// The longest that one call may take. By default the host chooses.
    pub timeout: Option<Duration>,
    /// What a failed call means. By default it blocks.
    pub on_failure: OnFailure,
    /// The groups to which it applies. By default all.
    pub scope: Scope,
    /// The effects it uses that need the operator's grant: `exec`, `http`.
    pub grants: &'static [&'static str],
    /// The signals that a group must define for it.
    pub signals: &'static [&'static str],
    /// Declarations that are newer than this SDK.
    pub attributes: &'static [(&'static str, &'static str)],
}

impl Manifest {
    /// A manifest with every default.
    pub const fn new(version: &'static str, description: &'static str) -> Self {
        Self {
            version,
            description,
            priority: 0,
            serial: false,
            timeout: None,
            on_failure: OnFailure::Block,
            scope: Scope::All,
            grants: &[],
            signals: &[],
            attributes: &[],
        }
    }
}

/// What the host does when a call traps, times out, passes a limit or answers nonsense.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// Hold the decision, and retry with backoff.
    Block,
    /// Go on without this policy, and say so.
    Ignore,
}

/// The groups to which a policy applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Every group that does not opt out.
    All,
    /// Only groups whose file has a table for it.
    Named,
}

/// A policy that has been through [`export!`].
pub trait Described {
    /// Its manifest.
    const MANIFEST: Manifest;

    /// Checks settings, given as JSON, for each of its kinds.
    fn check(settings: &str) -> Result<(), String>;

    /// Has each kind that is asked in JSON add its part to the answer.
    fn answer(question: &Value, answer: &mut Value);
}

/// Reads settings and validates them.
pub fn check<S: DeserializeOwned>(json: &str, validate: fn(&S) -> Result<(), String>) -> Result<(), String> {
    validate(&settings::parse(json)?)
}

/// A policy as the generated code calls it.
pub struct Exported<P>(PhantomData<P>);

/// The host has had these settings validated, so a failure here is a trap.
fn accepted<S: DeserializeOwned>(context: &types::Context) -> S {
    settings::parse(&context.settings).unwrap_or_else(|error| panic!("invalid settings: {error}"))
}

impl<P: Described> policy::Guest for Exported<P> {
    fn describe() -> policy::Manifest {
        lower::manifest(P::MANIFEST)
    }

    fn validate(settings: String) -> Result<(), String> {
        P::check(&settings)
    }
}

impl<P: Described> plain::Guest for Exported<P> {
    fn call(question: String) -> String {
        let mut answer = json!({});
        P::answer(&serde_json::from_str(&question).expect("the host sends valid JSON"), &mut answer);
        answer.to_string()
    }
}

impl<P: Update> update::Guest for Exported<P> {
    fn assess(
        context: types::Context,
        disruption: update::Disruption,
        checkpoint: String,
    ) -> update::Assessment {
        let settings = accepted(&context);
        let disruption = lift::disruption(context, disruption);
        lower::assessment(P::assess(&disruption, &settings, checkpoint.as_str().into()))
    }

    fn handle(
        context: types::Context,
        disruption: update::Disruption,
        results: Vec<update::EffectResult>,
    ) -> update::Step {
        let settings = accepted(&context);
        let results: Vec<_> = results.into_iter().map(lift::effect_result).collect();
        lower::step(P::handle(&lift::disruption(context, disruption), &settings, &results))
    }
}

impl<P: SelfUpdate> self_update::Guest for Exported<P> {
    fn order(
        context: types::Context,
        fleet: types::Fleet,
        proposal: self_update::Ordering,
    ) -> self_update::Answer {
        let settings = accepted(&context);
        lower::ordering(P::decide(&lift::fleet(context, fleet), &settings, lift::ordering(proposal)))
    }
}

impl<P: Lifetime> lifetime::Guest for Exported<P> {
    fn expire(context: types::Context, fleet: types::Fleet, proposal: lifetime::Expiry) -> lifetime::Answer {
        let settings = accepted(&context);
        lower::expiry(P::decide(&lift::fleet(context, fleet), &settings, lift::expiry(proposal)))
    }
}

impl<P: Autoscale> autoscale::Guest for Exported<P> {
    fn scale(
        context: types::Context,
        fleet: types::Fleet,
        proposal: autoscale::Scaling,
    ) -> autoscale::Answer {
        let settings = accepted(&context);
        let proposal = lift::scaling(proposal, context.group.target);
        lower::scaling(P::decide(&lift::fleet(context, fleet), &settings, proposal))
    }
}
