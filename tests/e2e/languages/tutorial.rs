//! The tutorial, run as it is written but for its ports.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use reeve_support::{assert_says, free_port, workspace_dir};

use crate::folder::PYTHON;
use crate::hosting::stage;

const GATE_PORT: &str = "8642";
/// The tutorial's loops wait for ever. This is in seconds, and allows for two slow compilations.
const TIME_LIMIT: &str = "1800";

/// Writes the first release's live machines to a file, as the operating system shows them.
const LOOK: &str = r#"look() {
    for file in /proc/[0-9]*/environ; do
        variables=$(tr '\0' '\n' 2> /dev/null < "$file") || continue
        grep -qxF "HOME=$HOME" <<< "$variables" && grep -qx RELEASE=1 <<< "$variables" || continue
        sed -n 's/^REEVE_MACHINE_ID=//p' <<< "$variables"
    done > "$1"
}
"#;

/// The page's `sh` blocks in order, with each `file=` block saved where it stands.
fn script(page: &str, home: &Path) -> String {
    let mut script = LOOK.to_owned();
    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if body.contains("reeve serve") {
            // The stage ends whatever has its home. Until here, pip needed the user's own.
            script += &format!("export HOME='{}'\n", home.display());
        } else if body.contains("rm busy") {
            script += "look held\n";
        } else if body.contains("reeve destroy") {
            script += "look left\n";
        }
        script += &match info.split_once(" file=") {
            Some((_, file)) => format!("cat > {file} <<'END'\n{body}END\n"),
            None if info == "sh" => body.to_owned(),
            None => panic!("a block of {info:?} is neither run nor saved"),
        };
    }
    script
}

#[test]
fn the_tutorial_works_as_written() {
    if !PYTHON.is_installed() {
        return;
    }
    let stage = stage().with_own_cache();
    let page = fs::read_to_string(workspace_dir().join("docs/tutorial.md")).unwrap();
    let page = page.replace(GATE_PORT, &free_port().to_string());
    let script = stage.write("tutorial.sh", script(&page, &stage.path("home")));
    let folder = stage.path("empty");
    fs::create_dir(&folder).unwrap();

    let mut bash = Command::new("timeout");
    bash.args([TIME_LIMIT, "bash", "-e"]).arg(script).current_dir(&folder).stdin(Stdio::null());
    let reeve = stage.client().command(&["serve"]);
    for (name, value) in reeve.get_envs() {
        match value {
            Some(value) => bash.env(name, value),
            None => bash.env_remove(name),
        };
    }
    let address = format!("127.0.0.1:{}", free_port());
    let binaries = Path::new(reeve.get_program()).parent().unwrap().display();
    bash.env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()));
    bash.env("REEVE_LISTEN", &address).env("REEVE_URL", format!("http://{address}"));
    bash.env_remove("REEVE_POLICY_DIR").env_remove("REEVE_TOKEN");
    // To a file, because a pipe would stay open for as long as a background job outlived a failure.
    let log = stage.path("output/tutorial.log");
    let file = fs::File::create(&log).unwrap();
    let status = bash.stdout(file.try_clone().unwrap()).stderr(file).status().unwrap();
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap_or_default();
    assert!(status.success(), "{status}; the host said:\n{}", read("reeve.log"));

    assert_says(&fs::read_to_string(log).unwrap(), &["2 passed, 0 failed", "identical, 0 differed"]);
    assert!(folder.join("ask-first/.reeve/tools/python").is_dir());
    assert_eq!(read("held").lines().count(), 2, "both old machines stay while the service says no");
    read("held")
        .lines()
        .for_each(|machine| assert_says(&read("gate.log"), &[&format!("{machine} go ahead")]));
    assert_eq!(read("left"), "");
    assert_eq!(stage.machines(), []);
}
