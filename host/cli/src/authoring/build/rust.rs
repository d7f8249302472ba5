//! Rust: cargo makes a component by itself.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::tools::{command, run};
use crate::authoring::project::{Project, read, write};

const TARGET: &str = "wasm32-wasip2";
const INSTALL: &str = "install Rust 1.95 or later with rustup, then run `rustup target add wasm32-wasip2`";

/// One line of cargo's report.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<String>,
}

pub fn build(project: &Project, output: &Path) -> Result<()> {
    let libraries =
        run(command(project, "rustc").args(["--print", "target-libdir", "--target", TARGET]), INSTALL)?;
    ensure!(
        Path::new(&libraries).is_dir(),
        "Rust cannot build for {TARGET} yet: run `rustup target add {TARGET}`"
    );

    let mut cargo = command(project, "cargo");
    cargo.args(["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    let report = run(&mut cargo, INSTALL)?;
    let artifacts = report.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let built = artifacts.flat_map(|artifact| artifact.filenames).rfind(|file| file.ends_with(".wasm"));
    let built = built
        .context("cargo made no .wasm file: Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")?;
    write(output, read(Path::new(&built))?)
}
