//! JavaScript: componentize-js, installed from the SDK's lock file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::tools::{command, fetch, run};
use super::{kinds_in, write_world};
use crate::authoring::project::{Project, read, write};

const INSTALL: &str = "install Node.js 20 or later, with npm";
const OLDEST_NODE: u32 = 20;

pub fn build(project: &Project, output: &Path) -> Result<()> {
    let version =
        run(command(project, "node").args(["--print", "parseInt(process.versions.node)"]), INSTALL)?;
    ensure!(
        version.parse().is_ok_and(|major: u32| major >= OLDEST_NODE),
        "node {version} is too old: {INSTALL}"
    );
    let kinds = kinds_in(&run(command(project, "node").arg("sdk/js/component/kinds.js"), INSTALL)?)?;
    let world = write_world(project, &kinds)?;

    let toolchain = project.folder.join("sdk/js/toolchain");
    let tools = fetch(project.tools().join("js"), &toolchain.join("package-lock.json"), |tools| {
        for file in ["package.json", "package-lock.json"] {
            write(&tools.join(file), read(&toolchain.join(file))?)?;
        }
        let mut npm = command(project, "npm");
        npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"])
            .current_dir(tools);
        run(&mut npm, INSTALL).map(drop)
    })?;

    // Node looks for packages from where a script stands. Other policies may share the tools, with
    // other versions of the script, so each build has a copy of its own.
    let script = NamedTempFile::with_suffix_in(".js", &tools)
        .with_context(|| format!("cannot write to {}", tools.display()))?;
    write(script.path(), read(&toolchain.join("componentize.js"))?)?;
    let mut componentize = command(project, "node");
    componentize.arg(script.path()).arg(project.folder.join("sdk/js/component/entry.js"));
    run(componentize.arg(world).arg(output), INSTALL).map(drop)
}
