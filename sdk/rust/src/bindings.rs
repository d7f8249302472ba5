//! The code that `wit-bindgen` makes from `wit/`.
//!
//! Each interface is generated as a world of its own. The linker merges the worlds whose export
//! macros a policy uses, so a component has exactly the kinds that it implements.

#![allow(unsafe_code, missing_docs, clippy::all)]

mod shared {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package reeve:sdk; world shared { import reeve:policy/types@1.0.0; }",
        world: "reeve:sdk/shared",
        generate_all,
        generate_unused_types: true,
    });
}

macro_rules! exported_interface {
    ($module:ident, $wit:literal, $export:literal, $path:literal) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "../../wit",
                inline: $wit,
                with: { "reeve:policy/types@1.0.0": crate::bindings::types },
                generate_all,
                pub_export_macro: true,
                export_macro_name: $export,
                default_bindings_module: $path,
            });
        }
    };
}

exported_interface!(
    policy_world,
    "package reeve:sdk; world manifest { export reeve:policy/policy@1.0.0; }",
    "export_policy",
    "::reeve_sdk::__private::policy_world"
);
exported_interface!(
    update_world,
    "package reeve:sdk; world update { export reeve:policy/update@1.0.0; }",
    "export_update",
    "::reeve_sdk::__private::update_world"
);
exported_interface!(
    self_update_world,
    "package reeve:sdk; world self-update { export reeve:policy/self-update@1.0.0; }",
    "export_self_update",
    "::reeve_sdk::__private::self_update_world"
);
exported_interface!(
    lifetime_world,
    "package reeve:sdk; world lifetime { export reeve:policy/lifetime@1.0.0; }",
    "export_lifetime",
    "::reeve_sdk::__private::lifetime_world"
);
exported_interface!(
    autoscale_world,
    "package reeve:sdk; world autoscale { export reeve:policy/autoscale@1.0.0; }",
    "export_autoscale",
    "::reeve_sdk::__private::autoscale_world"
);

pub mod rows_world {
    wit_bindgen::generate!({
        path: "../../wit/fleet",
        pub_export_macro: true,
        export_macro_name: "export_rows",
        default_bindings_module: "::reeve_sdk::__private::rows_world",
    });
}

pub mod plain_world {
    wit_bindgen::generate!({
        path: "../../wit/1.1",
        pub_export_macro: true,
        export_macro_name: "export_plain",
        default_bindings_module: "::reeve_sdk::__private::plain_world",
    });
}

pub(crate) use autoscale_world::exports::reeve::policy::autoscale;
pub(crate) use lifetime_world::exports::reeve::policy::lifetime;
pub(crate) use plain_world::exports::reeve::policy::plain;
pub(crate) use policy_world::exports::reeve::policy::policy;
pub(crate) use rows_world::exports::reeve::fleet::rows;
pub(crate) use self_update_world::exports::reeve::policy::self_update;
pub(crate) use shared::reeve::policy::types;
pub(crate) use update_world::exports::reeve::policy::update;
