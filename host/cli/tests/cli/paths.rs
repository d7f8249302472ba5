//! `~` in keys, flags and variables.

use crate::{stage, web};

#[test]
fn a_tilde_is_the_home_directory_in_a_key_a_flag_and_a_variable() {
    let stage = stage();
    stage.write("home/etc/reeve.toml", "state-dir = '~/state'\ntoken-file = '~/token'\nsecret-dir = '~'");
    stage.write("home/token", "from-home");
    stage.write("home/web.toml", web("web", 0, 1));
    let launch = stage.host().without_env("REEVE_STATE_DIR").env("REEVE_CONFIG", "~/etc/reeve.toml");
    let host = launch.env("REEVE_CACHE_DIR", "~/cache").args(&["--bootstrap=~/web.toml"]).start();
    let client = host.client().env("HOME", stage.path("home"));
    client.wait_group("web", "to be made", |_| true);
    client.run(&["backup", "~/backup.json"]).success();
    for made in ["home/state/clusters", "home/cache", "home/backup.json"] {
        assert!(stage.path(made).exists(), "{made}");
    }
    assert!(!stage.path("~").exists() && !stage.path("home/etc/~").exists());
}

#[test]
fn what_only_a_shell_expands_is_refused() {
    let stage = stage();
    for path in ["~alice/state", "$HOME/state", "${HOME}/state"] {
        stage.client().run(&["status", "--state-dir", path]).failure(2, "only ~/ is expanded");
        stage.write("reeve.toml", format!("\nstate-dir = '{path}'"));
        stage
            .client()
            .run(&["status", "--config", "reeve.toml"])
            .failure(2, "reeve.toml:2:1: state-dir: only");
    }
}
