//! `reeve policy build`: from a policy's source to `NAME.wasm`.

mod c;
mod go;
mod js;
mod python;
mod rust;
mod tools;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::HumanBytes;
use reeve_model::policy::Kind;

use super::project::{self, Language, Project, remove, write};
use super::scaffold;

/// The version of the WIT that the SDKs are written for.
const WIT_VERSION: &str = "1.0.0";

/// Build the policy in this folder into NAME.wasm
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy build
  reeve policy build --update-sdk")]
pub struct BuildArgs {
    /// First replace the folder's sdk/ and wit/ with those of this version of Reeve
    #[arg(long)]
    update_sdk: bool,
}

impl BuildArgs {
    pub fn run(self) -> Result<()> {
        let project = Project::find()?;
        if self.update_sdk {
            scaffold::vendor(&project)?;
        }
        build(&project)
    }
}

pub fn build(project: &Project) -> Result<()> {
    let sdk = project.folder.join("sdk").join(project.language.as_str());
    ensure!(
        !project.language.uses_wit() || (sdk.is_dir() && project.folder.join("wit").is_dir()),
        "{} lacks its sdk/ or wit/: restore them with `reeve policy build --update-sdk`",
        project.folder.display()
    );
    super::project::check_shared_tools()?;
    let _alone = tools::lock(&project.scratch().join("build.lock"))?;
    let output = project.scratch().join("module.wasm");
    match project.language {
        Language::Rust => rust::build(project, &output),
        Language::Python => python::build(project, &output),
        Language::Js => js::build(project, &output),
        Language::C => c::build(project, &output),
        Language::Go => go::build(project, &output),
    }?;
    // In one step, so that a failed build leaves the last good module whole.
    let module = project.module();
    fs::rename(&output, &module).with_context(|| format!("cannot write {}", module.display()))?;
    project.record_build()?;
    eprintln!("Built {}.wasm ({})", project.name, HumanBytes(fs::metadata(&module)?.len()));
    Ok(())
}

/// Reads the kinds that an SDK found in a policy, a line each.
fn kinds_in(listing: &str) -> Result<Vec<Kind>> {
    listing.split_whitespace().map(|word| word.parse().map_err(|why: String| anyhow!(why))).collect()
}

/// Writes a WIT package whose one world exports these kinds. They come from the code, because a
/// list kept by hand could leave out a kind, which would then never be asked.
fn write_world(project: &Project, kinds: &[Kind]) -> Result<PathBuf> {
    ensure!(!kinds.is_empty(), "the policy decides nothing: give it a function for at least one kind");
    let folder = project.scratch().join("wit");
    remove(&folder)?;
    for file in project::files_in(&project.folder.join("wit"), "wit")? {
        write(&folder.join("deps/reeve").join(file.file_name().unwrap_or_default()), project::read(&file)?)?;
    }
    let (typed, plain): (Vec<Kind>, Vec<Kind>) = kinds.iter().partition(|kind| kind.has_interface());
    let mut includes: String =
        typed.iter().map(|kind| format!("    include reeve:policy/{kind}-policy@{WIT_VERSION};\n")).collect();
    if !plain.is_empty() {
        write(
            &folder.join("deps/plain/plain.wit"),
            project::read(&project.folder.join("wit/1.1/plain.wit"))?,
        )?;
        includes +=
            &format!("    export reeve:policy/policy@{WIT_VERSION};\n    export reeve:policy/plain@1.1.0;\n");
    }
    write(&folder.join("world.wit"), format!("package reeve:built;\n\nworld built {{\n{includes}}}\n"))?;
    Ok(folder)
}
