//! The host's files, if they are on this computer: who can change or read them, and which are in vain.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::commands::serve::DEFAULT_POLICY_DIR;
use crate::connection::Connection;
use crate::findings::{Finding, Level};
use crate::token;

/// Endings that a sidecar is often saved with, and that the host passes over.
const MISTAKEN_ENDINGS: [&str; 2] = [".toml.txt", ".json"];

/// The host's options that name files. They come from its variables or `--config` as they do there.
#[derive(clap::Args)]
pub struct Places {
    /// The host's policy directory
    #[arg(long, env = "REEVE_POLICY_DIR", value_name = "DIR", default_value = DEFAULT_POLICY_DIR)]
    policy_dir: PathBuf,
    /// The host's directory of secrets
    #[arg(long, env = "REEVE_SECRET_DIR", value_name = "DIR")]
    secret_dir: Option<PathBuf>,
    /// Where the host keeps compiled policies [default: in the state directory]
    #[arg(long, env = "REEVE_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The host's TLS key
    #[arg(long, env = "REEVE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

/// Bits of a mode that must be clear.
struct Rule {
    forbidden: u32,
    /// The argument to `chmod` that clears them.
    chmod_mode: &'static str,
    danger: &'static str,
}

const TAKE_OVER: &str = "take control of the fleet";
const OWNER_WRITES: Rule = Rule { forbidden: 0o022, chmod_mode: "go-w", danger: TAKE_OVER };
const OWNER_READS: Rule = Rule { forbidden: 0o077, chmod_mode: "600", danger: TAKE_OVER };
// What an operator provides may well be shared with a group.
const GROUP_WRITES: Rule = Rule { forbidden: 0o002, chmod_mode: "o-w", danger: TAKE_OVER };
const GROUP_READS: Rule = Rule { forbidden: 0o006, chmod_mode: "o-rw", danger: "read or change a secret" };

impl Places {
    pub fn check(&self, connection: &Connection) -> Vec<Finding> {
        let state_dir = connection.state_dir().ok();
        let own = |path: fn(&Path) -> PathBuf| state_dir.as_deref().map(path).filter(|path| path.exists());
        let named = [
            ("state directory", state_dir.clone(), &OWNER_WRITES),
            ("cache directory", self.cache_dir.clone().or(own(|dir| dir.join("cache"))), &OWNER_WRITES),
            ("generated token", own(token::generated_path), &OWNER_READS),
            ("token file", connection.token_file().map(Path::to_owned), &GROUP_READS),
            ("policy directory", Some(self.policy_dir.clone()), &GROUP_WRITES),
        ];
        let mut found: Vec<_> =
            named.into_iter().filter_map(|(subject, path, rule)| Some(rule.check(subject, &path?))).collect();
        let needed =
            [("TLS key", &self.tls_key, &GROUP_READS), ("secret directory", &self.secret_dir, &GROUP_WRITES)];
        found.extend(
            needed.iter().filter_map(|(subject, path, rule)| Some(rule.require(subject, path.as_ref()?))),
        );

        let secrets = self.secret_dir.iter().flat_map(|dir| files_in(dir));
        let secrets = secrets.map(|file| GROUP_READS.check("secret", &file));
        let policy_files = files_in(&self.policy_dir);
        let policies = policy_files.iter().map(|file| GROUP_WRITES.check("policy file", file));
        found.extend(secrets.chain(policies).filter(|finding| finding.level != Level::Ok));
        found.extend(policy_files.iter().filter_map(|file| misnamed(file)));
        found
    }
}

impl Rule {
    /// For what a host does not start without.
    fn require(&self, subject: &str, path: &Path) -> Finding {
        if path.try_exists().unwrap_or(true) {
            return self.check(subject, path);
        }
        let fix = "put it back or correct the option, or the host will not start again";
        Finding::problem(subject, format!("{} is not there", path.display()), fix)
    }

    fn check(&self, subject: &str, path: &Path) -> Finding {
        let name = path.display();
        let mode =
            File::open(path).and_then(|file| file.metadata()).map(|it| it.permissions().mode() & 0o777);
        match mode {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Finding::ok(subject, format!("{name} is not there"))
            }
            Err(error) => Finding::warning(
                subject,
                format!("cannot read {name}: {error}"),
                "run this as the host's user",
            ),
            Ok(mode) if mode & self.forbidden != 0 && !is_in_private_dir(path) => {
                let message = format!("{name} has mode {mode:o}, which lets other users {}", self.danger);
                Finding::problem(subject, message, format!("chmod {} {name}", self.chmod_mode))
            }
            Ok(mode) => Finding::ok(subject, format!("{name}, mode {mode:o}")),
        }
    }
}

/// Whether this is a file in a folder that only its owner can enter.
fn is_in_private_dir(path: &Path) -> bool {
    let is_closed = |folder: &Path| folder.metadata().is_ok_and(|it| it.permissions().mode() & 0o011 == 0);
    path.canonicalize().is_ok_and(|real| real.is_file() && real.parent().is_some_and(is_closed))
}

/// The visible files of a folder. One that cannot be listed has a finding of its own.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut files: Vec<_> = visible.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    files.sort();
    files
}

fn misnamed(file: &Path) -> Option<Finding> {
    let name = file.to_str()?;
    let stem = MISTAKEN_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))?;
    let fix = format!("if it is a sidecar, rename it to {stem}.toml, which may hold JSON too");
    Some(Finding::warning("policy file", format!("{name} is ignored"), fix))
}
