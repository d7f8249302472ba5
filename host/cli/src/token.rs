//! Tokens and passwords. They come from variables and files, never from the command line, which
//! every user of the computer can read.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use reeve_model::input::{MAX_FILE_SIZE, decode_secret};

use crate::files;

pub const TOKEN_VARIABLE: &str = "REEVE_TOKEN";
pub const READ_TOKEN_VARIABLE: &str = "REEVE_READ_TOKEN";

/// The secret in `file` if one is named, else in `variable`. An empty variable is an unset one.
pub fn secret(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    let Some(file) = file else {
        return Ok(env::var_os(variable)
            .map(|value| value.to_string_lossy().into_owned())
            .filter(|it| !it.is_empty()));
    };
    let text = decode_secret(&files::read(file, MAX_FILE_SIZE)?)
        .map_err(|why| anyhow!("{}: {why}", file.display()))?;
    Ok(Some(text.trim_end_matches('\n').to_owned()))
}

/// As [`secret`], for one that must fit in an HTTP header.
pub fn token(file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    let Some(token) = secret(file, variable)? else { return Ok(None) };
    let token = token.trim();
    ensure!(
        !token.is_empty() && token.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()),
        "the token in {} must be one line of ASCII letters, digits and punctuation",
        file.map_or(variable.to_owned(), |file| file.display().to_string())
    );
    Ok(Some(token.to_owned()))
}

pub fn generated_path(state_dir: &Path) -> PathBuf {
    state_dir.join("token")
}

/// The token in the state directory, if there is one.
pub fn find_generated(state_dir: &Path) -> Result<Option<String>> {
    let path = generated_path(state_dir);
    if path.exists() { token(Some(&path), TOKEN_VARIABLE) } else { Ok(None) }
}

/// The token in the state directory, made if there is none. Hosts that start together get the same.
pub fn generated(state_dir: &Path) -> Result<String> {
    let path = generated_path(state_dir);
    if !path.exists() {
        let made = format!("{}\n", reeve_api::random_hex::<32>());
        files::create_private(&path, made.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    find_generated(state_dir)?.context("the state directory has no token")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_password_is_the_same_however_it_was_saved_and_a_blank_one_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            secret(Some(file.path()), "UNUSED").map_err(|error| error.to_string())
        };
        for bytes in [&b"pw"[..], b"\xEF\xBB\xBFpw\r\n", b"\xFF\xFEp\0w\0\r\0\n\0"] {
            assert_eq!(read(bytes), Ok(Some("pw".into())));
        }
        for bytes in [&b""[..], b" \n", b"\xEF\xBB\xBF\r\n"] {
            assert!(read(bytes).unwrap_err().contains("is empty"));
        }
    }

    #[test]
    fn hosts_that_start_together_agree_on_one_private_token() {
        let dir = tempfile::tempdir().unwrap();
        let start = std::sync::Barrier::new(8);
        let generate = || (start.wait(), generated(dir.path()).unwrap()).1;
        let tokens: BTreeSet<_> = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(generate)).map(|host| host.join().unwrap()).into()
        });
        assert_eq!(tokens.iter().map(String::len).collect::<Vec<_>>(), [64]);
        assert_eq!(generated_path(dir.path()).metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }
}
