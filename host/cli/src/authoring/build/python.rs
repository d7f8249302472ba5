//! Python: componentize-py, in a virtual environment of its own.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::tools::{command, fetch, run};
use super::{kinds_in, write_world};
use crate::authoring::project::Project;

const INSTALL: &str = "install Python 3.11 or later with venv (Debian: `apt install python3 python3-venv`)";
const IS_RECENT: &str = "import sys; print(sys.version_info >= (3, 11))";

pub fn build(project: &Project, output: &Path) -> Result<()> {
    let sdk = project.folder.join("sdk/python");
    let pins = sdk.join("requirements.txt");
    let pip = |venv: &Path, requirements: &Path| -> Command {
        let mut pip = command(project, venv.join("bin/python"));
        pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"]).arg(requirements);
        pip
    };
    let venv = fetch(project.tools().join("python"), &pins, |venv| {
        let is_recent = run(command(project, "python3").args(["-c", IS_RECENT]), INSTALL)?;
        ensure!(is_recent == "True", "python3 is too old: {INSTALL}");
        run(command(project, "python3").args(["-m", "venv"]).arg(venv), INSTALL).context(INSTALL)?;
        run(&mut pip(venv, &pins), INSTALL).map(drop)
    })?;

    let mut path = vec![project.folder.clone(), sdk];
    let requirements = project.folder.join("requirements.txt");
    if requirements.is_file() {
        path.push(fetch(project.scratch().join("packages"), &requirements, |packages| {
            run(pip(&venv, &requirements).arg("--target").arg(packages), INSTALL).map(drop)
        })?);
    }

    let again = format!("remove {} to have it fetched again", venv.display());
    let mut list_kinds = command(project, venv.join("bin/python"));
    list_kinds.args(["-B", "-m", "reeve._component"]).env("PYTHONPATH", env::join_paths(&path)?);
    let world = write_world(project, &kinds_in(&run(&mut list_kinds, &again)?)?)?;

    let mut componentize = command(project, venv.join("bin/componentize-py"));
    // Or it would also take packages from whichever environment the user has active.
    componentize.env("VIRTUAL_ENV", &venv).args(["--quiet", "--world", "built", "--wit-path"]).arg(world);
    componentize.args(["componentize", "reeve._component.exports", "--output"]).arg(output);
    for folder in path {
        componentize.arg("--python-path").arg(folder);
    }
    run(&mut componentize, &again).map(drop)
}
