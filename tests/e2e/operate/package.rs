//! `scripts/package`, given a static debug build in place of a release build.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use reeve_support::host::{Output, Stage};
use reeve_support::{require, tool, wait_until, workspace_dir};
use rustix::process::Signal;

use crate::harness::{REEVE, http, run};

pub const TOOLS: &[&str] = &["dpkg-deb", "dpkg-shlibdeps", "readelf", "static/reeve"];

pub struct Packages {
    pub tarball: PathBuf,
    deb: PathBuf,
    pub image: PathBuf,
}

pub static PACKAGES: LazyLock<Packages> = LazyLock::new(|| {
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packages");
    let _ = fs::remove_dir_all(&out);
    fs::create_dir_all(&out).unwrap();
    let packed = package(&out, &["--binary", tool("static/reeve").unwrap().to_str().unwrap(), "--out", "."]);
    let paths: Vec<_> = packed.success().lines().map(PathBuf::from).collect();
    let [tarball, deb, image] = paths.try_into().expect("three paths");
    Packages { tarball, deb, image }
});

fn package(dir: &Path, args: &[&str]) -> Output {
    run(Command::new(workspace_dir().join("scripts/package")).args(args).current_dir(dir))
}

/// Runs `serve --dev` with the files under `prefix`: a lost machine is replaced, and a release rolls.
fn does_the_main_job(prefix: &Path) {
    let binary = prefix.join("bin/reeve").canonicalize().unwrap();
    let stage = Stage::new(&binary);
    let mut host = stage.host().args(&["--dev"]).start();
    let serving = |release: &str| {
        let pages = stage.machines().into_iter().filter_map(|machine| {
            http().get(format!("http://127.0.0.1:{}/", machine.port)).send().ok()?.text().ok()
        });
        pages.filter(|page| page.ends_with(&format!("release {release}\n"))).count()
    };
    wait_until("the announcement", || host.log().contains("Ctrl-C"));
    assert_eq!(serving("1"), 3);
    let lost = stage.machines().remove(0);
    assert_eq!(fs::read_link(format!("/proc/{}/exe", lost.pid)).unwrap(), binary);
    lost.kill();
    wait_until("a replacement", || !stage.machines().contains(&lost) && serving("1") == 3);

    let file = fs::read_to_string(stage.state_dir().join("dev/default/demo.toml")).unwrap();
    host.client().apply(&file.replace("\"1\"", "\"2\""), &["--wait"]).success();
    assert_eq!((serving("1"), serving("2")), (0, 3));
    host.signal(Signal::INT);
    assert!(host.wait().success());
    assert_eq!(stage.machines(), []);
}

#[track_caller]
fn assert_has_support_files(prefix: &Path, installed_at: &str, zsh: &str) {
    let unit = format!("\nExecStart={installed_at}/bin/reeve serve");
    for (file, words) in [
        ("lib/systemd/system/reeve.service", unit.as_str()),
        ("lib/systemd/system/reeve.service", "\nKillMode=process\n"),
        ("share/bash-completion/completions/reeve", "rollout"),
        ("share/fish/vendor_completions.d/reeve.fish", "rollout"),
        (&format!("share/zsh/{zsh}/_reeve"), "rollout"),
        ("share/doc/reeve/LICENSE", "Apache License"),
        ("share/doc/reeve/docs/install.md", "# Installing"),
    ] {
        let text = fs::read_to_string(prefix.join(file)).unwrap_or_else(|error| panic!("{file}: {error}"));
        assert!(text.contains(words), "{file} lacks {words:?}");
    }
}

#[test]
fn the_unpacked_tarball_does_the_main_job() {
    if !require(TOOLS) {
        return;
    }
    let prefix = tempfile::tempdir().unwrap();
    let mut tar = Command::new("tar");
    run(tar.arg("-xzf").arg(&PACKAGES.tarball).arg("--strip-components=1").current_dir(&prefix)).success();
    assert_has_support_files(prefix.path(), "/usr/local", "site-functions");
    assert!(prefix.path().join("share/reeve/reeve.toml").is_file());
    does_the_main_job(prefix.path());
}

#[test]
fn the_unpacked_deb_does_the_main_job() {
    if !require(TOOLS) {
        return;
    }
    let root = tempfile::tempdir().unwrap();
    run(Command::new("dpkg-deb").arg("--extract").arg(&PACKAGES.deb).arg(root.path())).success();
    let control = run(Command::new("dpkg-deb").arg("--field").arg(&PACKAGES.deb));
    for line in [concat!("Version: ", env!("CARGO_PKG_VERSION")), "Depends: adduser"] {
        assert!(control.success().contains(&line.replace('-', "~")), "{control}");
    }
    assert_has_support_files(&root.path().join("usr"), "/usr", "vendor-completions");
    does_the_main_job(&root.path().join("usr"));
}

#[test]
fn machines_outlive_an_upgrade_a_purge_and_a_new_installation_of_the_deb() {
    if !require(&[TOOLS, &["root", "unshare", "setpriv", "ip", "adduser", "systemd-analyze"]].concat()) {
        return;
    }
    let stage = Stage::new(REEVE);
    let scripts = workspace_dir().join("tests/e2e/operate/scripts");
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", "300", "unshare", "--mount", "--net", "--pid", "--kill-child"]);
    command.arg(scripts.join("throw-away-root.sh")).arg(stage.dir());
    let lived = run(command.arg(scripts.join("package-life.sh")).arg(&PACKAGES.deb));
    assert!(lived.success().ends_with("== the end\n"), "{lived}");
}

#[test]
fn wrong_arguments_are_named() {
    let dir = tempfile::tempdir().unwrap();
    package(dir.path(), &["--binary"]).failure(2, "--binary needs a path");
    package(dir.path(), &["--bin", "reeve"]).failure(2, "unknown option --bin");
    package(dir.path(), &["--binary", "absent"]).failure(1, "absent is not a reeve binary");
    package(dir.path(), &["--binary", "/bin/true"]).failure(1, "true is not a reeve binary");
}

#[test]
fn a_build_without_ec2_says_so() {
    if !require(&["static/reeve"]) {
        return;
    }
    let stage = Stage::new(tool("static/reeve").unwrap());
    let host = stage.start();
    host.client().apply(include_str!("../../../examples/aws/workers.toml"), &[]).failure(1, "--features ec2");
    assert_eq!(host.status().groups, []);
}
