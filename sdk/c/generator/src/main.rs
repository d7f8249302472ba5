//! `wit-bindgen c` alone, which compiles in a fraction of the time that its whole CLI takes.

use std::path::PathBuf;

use anyhow::{Context, Result};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

/// The bindings cover every kind. A component's own world picks among them when it is linked.
const WORLD: &str = "package reeve:bindings;
world bindings {
    include reeve:policy/update-policy@1.0.0;
    include reeve:policy/self-update-policy@1.0.0;
    include reeve:policy/lifetime-policy@1.0.0;
    include reeve:policy/autoscale-policy@1.0.0;
}";

fn main() -> Result<()> {
    let mut folders = std::env::args_os().skip(1).map(PathBuf::from);
    let (wit, output) = folders.next().zip(folders.next()).context("usage: reeve-c-bindings WIT OUTPUT")?;

    let mut resolve = Resolve::new();
    resolve.push_path(&wit)?;
    let package = resolve.push_str("bindings.wit", WORLD)?;
    let world = resolve.select_world(&[package], None)?;

    let short =
        |name: &str| (format!("reeve:policy/{name}@1.0.0"), format!("wit_{}", name.replace('-', "_")));
    let options = wit_bindgen_c::Opts {
        no_object_file: true,
        no_sig_flattening: true,
        rename: ["types", "policy", "update", "self-update", "lifetime", "autoscale"].map(short).into(),
        ..Default::default()
    };

    let mut files = Files::default();
    options.build().generate(&mut resolve, world, &mut files)?;
    std::fs::create_dir_all(&output)?;
    for (name, content) in files.iter() {
        std::fs::write(output.join(name), content).with_context(|| format!("cannot write {name}"))?;
    }
    Ok(())
}
