//! `reeve policy new`: a folder with a working policy, its cases, and its own copy of SDK and WIT.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use include_dir::{Dir, DirEntry, include_dir};
use reeve_model::ids::check_name;
use reeve_model::policy::Kind;

use super::project::{Language, MARKER, Project, remove, write};
use crate::output::{Page, Tone};

static SDKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../sdk");
static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
/// Cargo prunes this to what a policy uses, and so builds it with the versions that were tested.
const LOCK_FILE: &str = include_str!("../../../../Cargo.lock");

/// Folders of an SDK that only its maintainers need.
const NOT_VENDORED: [&str; 4] = ["tests", "generator", "__pycache__", "target"];
/// Stands for the policy's name in the templates.
const NAME_PLACEHOLDER: &str = "POLICY_NAME";

/// Make a folder with a working policy and a passing test
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  reeve policy new backup --lang python --kind update
  reeve policy new floor --lang rust --kind autoscale")]
pub struct NewArgs {
    /// The policy's name, and the folder to make
    name: PathBuf,
    /// The language to write it in
    #[arg(long, value_parser = one_of(Language::ALL))]
    lang: Language,
    /// What it decides
    #[arg(long, value_parser = one_of(Kind::ALL))]
    kind: Kind,
}

fn one_of<Word>(words: &[Word]) -> impl TypedValueParser<Value = Word>
where
    Word: FromStr<Err = String> + ToString + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words.iter().map(Word::to_string)).try_map(|word| word.parse::<Word>())
}

impl NewArgs {
    pub fn run(self) -> Result<()> {
        let Self { name: folder, lang: language, kind } = self;
        let name = folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into_owned();
        check_name(&name).map_err(|why| anyhow!(why))?;
        let is_empty = fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_empty || !folder.exists(), "{} exists already: choose another name", folder.display());

        let project = Project { folder, name, language };
        lay_out(&project, kind)?;
        let (folder, mut page) = (project.folder.display(), Page::default());
        page.line(format!(
            "Made {folder}/{}, with cases in {folder}/tests/cases.toml. Next:",
            source_file(language)
        ));
        page.indented(|page| {
            page.block(Tone::Strong, &format!("cd {folder}\nreeve policy build\nreeve policy test"))
        });
        page.print()
    }
}

fn source_file(language: Language) -> &'static str {
    match language {
        Language::Rust => "src/lib.rs",
        Language::Python => "policy.py",
        Language::Js => "policy.js",
        Language::C => "policy.c",
        Language::Go => "main.go",
    }
}

fn lay_out(project: &Project, kind: Kind) -> Result<()> {
    let (language, source) = (project.language, source_file(project.language));
    let extension = source.rsplit('.').next().unwrap_or_default();
    let mut files = vec![
        (format!("{language}/{kind}.{extension}"), source),
        (format!("cases/{kind}.toml"), "tests/cases.toml"),
        ("README.md".into(), "README.md"),
        ("gitignore".into(), ".gitignore"),
    ];
    let settings: &[_] = match language {
        Language::Rust => &[("manifest.toml", "Cargo.toml")],
        Language::Python => &[("pyproject.toml", "pyproject.toml")],
        Language::Js => &[("package.json", "package.json"), ("jsconfig.json", "jsconfig.json")],
        Language::C => &[("compile_flags.txt", "compile_flags.txt")],
        Language::Go => &[("go.mod", "go.mod")],
    };
    files.extend(settings.iter().map(|(template, file)| (format!("{language}/{template}"), *file)));

    for (template, file) in files {
        let text = SDKS.get_file(format!("templates/{template}")).and_then(|file| file.contents_utf8());
        let text = text.with_context(|| format!("this build of reeve lacks the template {template}"))?;
        write(&project.folder.join(file), text.replace(NAME_PLACEHOLDER, &project.name))?;
    }
    if language == Language::Rust {
        write(&project.folder.join("Cargo.lock"), LOCK_FILE)?;
    }
    write(&project.folder.join(MARKER), toml::to_string(project)?)?;
    vendor(project)
}

/// Replaces the project's SDK and WIT with this binary's. They stand as they do in Reeve's own
/// tree, so the paths from one to the other hold.
pub fn vendor(project: &Project) -> Result<()> {
    let language = project.language.as_str();
    let sdk =
        SDKS.get_dir(language).with_context(|| format!("this build of reeve lacks the {language} SDK"))?;
    remove(&project.folder.join("sdk").join(language))?;
    extract(sdk, &project.folder.join("sdk"))?;
    if !project.language.uses_wit() {
        return Ok(());
    }
    remove(&project.folder.join("wit"))?;
    extract(&WIT, &project.folder.join("wit"))
}

fn extract(embedded: &Dir, root: &Path) -> Result<()> {
    embedded.entries().iter().try_for_each(|entry| match entry {
        DirEntry::Dir(folder) if NOT_VENDORED.iter().any(|name| folder.path().ends_with(name)) => Ok(()),
        DirEntry::Dir(folder) => extract(folder, root),
        DirEntry::File(file) => write(&root.join(file.path()), file.contents()),
    })
}
