//! Go: the standard toolchain makes a plain policy by itself.

use std::path::Path;

use anyhow::Result;

use super::tools::{command, run};
use crate::authoring::project::Project;

const INSTALL: &str = "install Go 1.21 or later";

pub fn build(project: &Project, output: &Path) -> Result<()> {
    let mut go = command(project, "go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0"), ("GOWORK", "off")]);
    // The same source then gives the same digest in any folder and at any commit.
    run(go.args(["build", "-trimpath", "-buildvcs=false", "-o"]).arg(output).arg("."), INSTALL).map(drop)
}
