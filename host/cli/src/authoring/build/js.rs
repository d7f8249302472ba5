//! JavaScript and TypeScript: componentize-js, installed from the SDK's lock file.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::tools::{command, fetch, run};
use super::{kinds_in, write_world};
use crate::authoring::project::{Project, read, remove, write};

const INSTALL: &str = "install Node.js 20 or later, with npm";
const OLDEST_NODE: u32 = 20;

pub fn build(project: &Project, output: &Path) -> Result<()> {
    let version =
        run(command(project, "node").args(["--print", "parseInt(process.versions.node)"]), INSTALL)?;
    ensure!(
        version.parse().is_ok_and(|major: u32| major >= OLDEST_NODE),
        "node {version} is too old: {INSTALL}"
    );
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

    let folder = match project.folder.join("policy.ts").is_file() {
        true => translate(project, &tools)?,
        false => project.folder.clone(),
    };
    let kinds = run(command(project, "node").current_dir(&folder).arg("sdk/js/component/kinds.js"), INSTALL)?;
    let world = write_world(project, &kinds_in(&kinds)?)?;
    run_script(project, &tools, "componentize.js", |node| {
        node.current_dir(&folder).arg(folder.join("sdk/js/component/entry.js")).arg(world).arg(output)
    })
}

/// Makes a folder that is laid out as a policy's, with `policy.ts` and its imports as `policy.js`.
fn translate(project: &Project, tools: &Path) -> Result<PathBuf> {
    ensure!(
        project.folder.join("sdk/js/toolchain/translate.js").is_file(),
        "this folder's SDK is too old for policy.ts: run `reeve policy build --update-sdk`"
    );
    if project.folder.join("policy.js").exists() {
        eprintln!("Building policy.ts, and not policy.js");
    }
    let folder = project.scratch().join("translated");
    remove(&folder)?;
    run_script(project, tools, "translate.js", |node| node.arg(&folder))?;
    Ok(folder)
}

/// Node looks for packages from where a script stands. Other policies may share the tools, with other
/// versions of the script, so each build has a copy of its own.
fn run_script(
    project: &Project,
    tools: &Path,
    name: &str,
    arguments: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<()> {
    let script = NamedTempFile::with_suffix_in(".js", tools)
        .with_context(|| format!("cannot write to {}", tools.display()))?;
    write(script.path(), read(&project.folder.join("sdk/js/toolchain").join(name))?)?;
    let mut node = command(project, "node");
    // componentize-js grows its memory in small steps, at each of which V8 would otherwise collect garbage.
    node.arg("--no-concurrent-marking").arg(script.path());
    run(arguments(&mut node), INSTALL).map(drop)
}
