//! The policy interface: the types generated from `wit/`, and the way to and from the model's.

mod answer;
mod fleet;
mod question;
mod typed;

pub use generated_plain::exports::reeve::policy::plain;
pub use typed::Typed;

/// `types` is listed as an export because an import would get a trait named `Host`, like its record.
mod generated {
    wasmtime::component::bindgen!({
        path: "../../wit",
        inline: "package reeve:host;
            world every-kind {
                export reeve:policy/types@1.0.0;
                export reeve:policy/policy@1.0.0;
                export reeve:policy/update@1.0.0;
                export reeve:policy/self-update@1.0.0;
                export reeve:policy/lifetime@1.0.0;
                export reeve:policy/autoscale@1.0.0;
            }",
        world: "reeve:host/every-kind",
        exports: { default: async },
    });
}

mod generated_plain {
    wasmtime::component::bindgen!({ path: "../../wit/1.1", world: "plain-policy", exports: { default: async } });
}

mod generated_rows {
    wasmtime::component::bindgen!({ path: "../../wit/fleet", exports: { default: async } });
}

use generated::exports::reeve::policy::{autoscale, lifetime, policy, self_update, types, update};
use generated_rows::exports::reeve::fleet::rows;

/// How the name of every interface of a policy starts.
pub const PACKAGE: &str = "reeve:policy/";
/// The version of `wit/`. Any with the same first number is compatible.
pub const VERSION: &str = "1.0.0";
