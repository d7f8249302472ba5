//! The group files that `plan` and `apply` are given: finding them, filling them in, and their order.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use reeve_api::{Client, ErrorCode, RawFile, WITHOUT_MACHINES};
use reeve_model::order::{Dependencies, in_order};
use reeve_model::status::Plan;

use crate::files;

const MAX_FILES: usize = 10_000;

#[derive(clap::Args)]
pub struct Deployment {
    /// Group files in TOML or JSON, or folders of them; - reads standard input
    #[arg(required = true, value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    variables: files::Variables,
}

pub struct Planned {
    pub file: RawFile,
    pub plan: Plan,
    is_from_folder: bool,
}

impl Planned {
    /// A pipeline applies the whole folder at each merge, which must not bring back what was undone.
    pub fn why_left_out(&self) -> Option<String> {
        (self.is_from_folder && self.plan.was_undone).then(|| {
            format!(
                "group {} is left as it is, since what {} holds was undone: change its [machine] or [health], or apply it by name to try again",
                self.plan.group, self.file.name
            )
        })
    }
}

impl Deployment {
    pub fn is_one_file(&self) -> bool {
        matches!(&self.paths[..], [only] if !only.is_dir())
    }

    /// The file, if [`Self::is_one_file`].
    pub fn read_one(&self) -> Result<RawFile> {
        self.read(&self.paths[0])
    }

    /// Each group behind those that it comes after. It fails with all that is wrong in any file.
    pub async fn plan(&self, client: &Client) -> Result<Vec<Planned>> {
        let (mut planned, mut after, mut errors) = (BTreeMap::new(), Dependencies::new(), Vec::new());
        for (path, is_from_folder) in self.find()? {
            let read = self.read(&path).and_then(|file| Ok((file.parse()?.spec, file)));
            let Ok((spec, file)) = read.map_err(|error| errors.push(format!("{error:#}"))) else { continue };
            let plan = match client.plan(&file).await {
                Err(error) if matches!(error.code(), Some(ErrorCode::Invalid | ErrorCode::Refused)) => {
                    errors.push(error.to_string());
                    continue;
                }
                plan => plan?,
            };
            after.insert(spec.name.clone(), spec.after);
            if let Some(first) = planned.insert(spec.name.clone(), Planned { file, plan, is_from_folder }) {
                errors.push(format!(
                    "{} and {} both describe group {}",
                    first.file.name,
                    path.display(),
                    spec.name
                ));
            }
        }
        ensure!(errors.is_empty(), errors.join("\n"));
        let names: Vec<_> = after.keys().cloned().collect();
        if after.values().any(|earlier| !earlier.is_empty()) {
            for group in client.status(&WITHOUT_MACHINES).await?.groups {
                after.entry(group.name).or_insert(group.after);
            }
        }
        Ok(in_order(&names, &after)?.into_iter().filter_map(|name| planned.remove(name)).collect())
    }

    /// Each file, with whether it was found in a folder.
    fn find(&self) -> Result<Vec<(PathBuf, bool)>> {
        let mut found = Vec::new();
        for path in &self.paths {
            match path.is_dir() {
                true => found.extend(files_in(path)?.into_iter().map(|file| (file, true))),
                false => found.push((path.clone(), false)),
            }
        }
        ensure!(found.len() <= MAX_FILES, "{} files are above the limit of {MAX_FILES}", found.len());
        Ok(found)
    }

    fn read(&self, path: &Path) -> Result<RawFile> {
        files::read_group(path, &self.variables)
    }
}

/// Without what editors and file managers leave, whose names start with a dot, and without an editor's schemas.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.')
            && !name.ends_with(".schema.json")
            && (name.ends_with(".toml") || name.ends_with(".json"))
            && !path.is_dir()
    });
    if paths.is_empty() {
        bail!("{} has no .toml or .json file; folders inside it are not read", folder.display());
    }
    paths.sort();
    Ok(paths)
}
