//! Compiled code, kept by the digest of its module.
//!
//! An entry is native code that the host will run, so the folder must be as trusted as the host's
//! own binary. The checksum that starts each entry guards against damage, not against a forger.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use reeve_model::ids::Digest;
use sha2::{Digest as _, Sha256};
use wasmtime::Engine;

use crate::files::{self, Retention};
use crate::limits::MEBIBYTE;
use crate::runtime::Compiled;

const EXTENSION: &str = ".compiled";
/// Room for other hosts that share the folder, and for going back to an earlier version.
const RETENTION: Retention = Retention { files: 32, bytes: 512 * MEBIBYTE as u64 };

pub struct Cache {
    folder: PathBuf,
    engine: Engine,
    /// How the names of this engine's entries end. Hosts of two versions may share the folder.
    suffix: String,
}

impl Cache {
    pub fn new(folder: &Path, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self {
            folder: folder.to_owned(),
            engine: engine.clone(),
            suffix: format!("-{:016x}", hasher.finish()),
        }
    }

    fn name(&self, digest: &Digest) -> String {
        format!("{digest}{}{EXTENSION}", self.suffix)
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check compiled code")]
    pub fn get(&self, digest: &Digest) -> Option<Compiled> {
        let path = self.folder.join(self.name(digest));
        let entry = fs::read(&path).ok()?;
        let whole = entry.split_first_chunk().filter(|(stated, code)| **stated == checksum(digest, code));
        let Some((_, code)) = whole else {
            tracing::warn!("{} is damaged, so its policy is compiled again", path.display());
            return None;
        };
        files::touch(&path);
        // SAFETY: the checksum shows these to be the bytes that `put` got from wasmtime, and they
        // are a private copy. wasmtime itself refuses the output of another version.
        unsafe { Compiled::deserialize(&self.engine, code) }.ok()
    }

    /// A cache that cannot be written only makes the next start slower.
    pub fn put(&self, digest: &Digest, compiled: &Compiled, in_use: impl Fn(&str) -> bool) {
        let written = compiled.serialize().and_then(|code| {
            Ok(files::replace(&self.folder, &self.name(digest), &[&checksum(digest, &code), &code])?)
        });
        if let Err(error) = written {
            tracing::warn!("cannot cache compiled code in {}: {error:#}", self.folder.display());
        }
        files::prune(&self.folder, EXTENSION, &RETENTION, |stem| {
            stem.strip_suffix(&self.suffix).is_some_and(&in_use)
        });
    }
}

/// It covers the digest too, so that an entry under another's name counts as damaged.
fn checksum(digest: &Digest, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(digest.as_str()).chain_update(code).finalize().into()
}
