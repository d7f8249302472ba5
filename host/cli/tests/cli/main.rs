//! The built binary as its user meets it: flags, exit codes, messages and files.

mod authoring;
mod backup;
mod client;
mod dev;
mod doctor;
mod paths;
mod serve;

use reeve_support::host::Stage;

fn stage() -> Stage {
    Stage::new(env!("CARGO_BIN_EXE_reeve"))
}

/// A group of the bundled web servers.
fn web(name: &str, size: u32, release: u32) -> String {
    format!(
        r#"
        name = "{name}"
        backend = "process"
        size = {size}
        [machine]
        command = ["{{{{reeve.exe}}}}", "demo-server", "--port", "{{{{reeve.port}}}}"]
        env = {{ RELEASE = "{release}" }}
        [health]
        http = "http://{{{{reeve.ip}}}}:{{{{reeve.port}}}}/"
        interval = "100ms"
        "#
    )
}
