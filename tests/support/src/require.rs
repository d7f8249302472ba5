//! Finding the programs that tests need, and saying so when one is missing.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The root of the checkout.
pub fn workspace_dir() -> PathBuf {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).expect("this crate is two folders deep").to_owned()
}

/// Where `scripts/test` puts the tools that it fetches. Python's are in `venv/bin`, and OPA in `opa/bin`.
pub fn tools_dir() -> PathBuf {
    let target = env::var_os("CARGO_TARGET_DIR").map_or_else(|| "target".into(), PathBuf::from);
    workspace_dir().join(target).join("tools")
}

/// A program among the fetched tools, on `PATH`, or where Debian keeps daemons.
pub fn tool(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let fetched = [
        "venv/bin",
        "assemblyscript/node_modules/.bin",
        "go/bin",
        "opa/bin",
        "podman/bin",
        "traefik/bin",
        "",
    ];
    let folders = fetched.map(|it| tools_dir().join(it)).into_iter().chain(env::split_paths(&path));
    folders.chain(["/usr/sbin".into()]).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// Puts the fetched Go first on the path, and keeps it from fetching anything.
pub fn with_go(command: &mut Command) -> &mut Command {
    let path = format!("{}:{}", tools_dir().join("go/bin").display(), env::var("PATH").expect("a PATH"));
    command.envs([("PATH", path.as_str()), ("GOPROXY", "off"), ("GOTOOLCHAIN", "local")]);
    command.env("GOCACHE", tools_dir().join("go-cache"))
}

/// Whether a test can run. `needs` names programs, and `root` for that user.
///
/// In CI a missing one fails the test. Elsewhere the test is named as skipped, and should return.
#[must_use]
pub fn require(needs: &[&str]) -> bool {
    let present = |need: &str| match need {
        "root" => rustix::process::geteuid().is_root(),
        program => tool(program).is_some(),
    };
    let missing: Vec<_> = needs.iter().copied().filter(|need| !present(need)).collect();
    if missing.is_empty() {
        return true;
    }
    let missing = missing.join(", ");
    assert!(env::var_os("CI").is_none(), "this test needs {missing}");
    // Straight to the stream, because the harness hides what a passing test prints.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: it needs {missing}");
    false
}
