//! Policy folders outside the checkout, and the components that several tests use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use reeve_support::{require, tools_dir, with_go, workspace_dir};
use tempfile::TempDir;

pub const KINDS: [&str; 6] = ["update", "self-update", "lifetime", "autoscale", "lifecycle", "rollout"];

pub struct Language {
    pub name: &'static str,
    source: &'static str,
    needs: &'static [&'static str],
    survey: OnceLock<Vec<u8>>,
    floor: OnceLock<Vec<u8>>,
    max_age: OnceLock<Vec<u8>>,
}

pub static RUST: Language = Language::new("rust", "src/lib.rs", &["cargo"]);
pub static PYTHON: Language = Language::new("python", "policy.py", &["python3"]);
pub static JS: Language = Language::new("js", "policy.js", &["node", "npm"]);
pub static C: Language = Language::new("c", "policy.c", &["clang", "wasm-ld"]);
pub static GO: Language = Language::new("go", "main.go", &["go"]);
/// Those that make components.
pub static LANGUAGES: [&Language; 4] = [&RUST, &PYTHON, &JS, &C];

impl Language {
    const fn new(name: &'static str, source: &'static str, needs: &'static [&'static str]) -> Self {
        Self {
            name,
            source,
            needs,
            survey: OnceLock::new(),
            floor: OnceLock::new(),
            max_age: OnceLock::new(),
        }
    }

    #[must_use]
    pub fn is_installed(&self) -> bool {
        require(self.needs)
    }

    /// The survey policy, which has all four kinds.
    pub fn survey(&self) -> &[u8] {
        self.survey.get_or_init(|| {
            let folder = Folder::new(self, "survey", "update");
            let survey =
                fixtures().join("survey/survey").with_extension(Path::new(self.source).extension().unwrap());
            fs::copy(survey, folder.path.join(self.source)).unwrap();
            fs::copy(fixtures().join("survey/cases.toml"), folder.path.join("tests/cases.toml")).unwrap();
            folder.build_and_test()
        })
    }

    /// The lifetime scaffold as it comes.
    pub fn max_age(&self) -> &[u8] {
        self.max_age.get_or_init(|| Folder::new(self, "max-age", "lifetime").build_and_test())
    }

    /// The autoscale scaffold as it comes, which keeps a group at two machines or more.
    pub fn floor(&self) -> &[u8] {
        self.floor.get_or_init(|| Folder::new(self, "floor", "autoscale").build_and_test())
    }
}

#[must_use]
pub fn all_installed() -> bool {
    LANGUAGES.iter().all(|language| language.is_installed())
}

pub fn fixtures() -> PathBuf {
    workspace_dir().join("tests/fixtures/policies")
}

fn shared_tools() -> PathBuf {
    tools_dir().join("policies")
}

/// Where tests and their hosts share compiled code.
pub fn compiled() -> PathBuf {
    shared_tools().join("compiled")
}

pub struct Folder {
    pub path: PathBuf,
    name: String,
    _parent: TempDir,
}

impl Folder {
    /// Runs `reeve policy new` inside someone else's cargo workspace, on a path with a space in it.
    pub fn new(language: &Language, name: &str, kind: &str) -> Self {
        let parent = TempDir::with_prefix("my policies").unwrap();
        fs::write(parent.path().join("Cargo.toml"), "[workspace]\nmembers = []\n").unwrap();
        succeed(reeve(parent.path()).args(["policy", "new", name, "--lang", language.name, "--kind", kind]));
        Self { path: parent.path().join(name), name: name.into(), _parent: parent }
    }

    pub fn policy(&self, verb: &str) -> Command {
        let mut command = reeve(&self.path);
        command.args(["policy", verb]);
        command
    }

    pub fn build_and_test(&self) -> Vec<u8> {
        succeed(&mut self.policy("build"));
        let said = succeed(&mut self.policy("test"));
        assert!(said.contains("ok    ") && !said.contains("Built"), "{said}");
        fs::read(self.path.join(format!("{}.wasm", self.name))).unwrap()
    }

    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path.join(file)).unwrap();
        assert!(text.contains(from), "{file} has no {from}");
        fs::write(self.path.join(file), text.replace(from, to)).unwrap();
    }
}

pub fn reeve(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reeve"));
    command.current_dir(folder).env("REEVE_TOOLS_DIR", shared_tools());
    with_go(&mut command).env("CARGO_TARGET_DIR", shared_tools().join("cargo"));
    command
}

/// All that a command printed, once it has exited with `code`.
#[track_caller]
fn finish(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(code), "{command:?} said:\n{said}");
    said
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    finish(command, 0)
}

#[track_caller]
pub fn fail(command: &mut Command) -> String {
    finish(command, 1)
}
