//! The components in `tests/guests`, built when a test first asks for one.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use parking_lot::Mutex;

use crate::{tools_dir, workspace_dir};

const TARGET: &str = "wasm32-wasip2";

/// The same module, grown to this size by a custom section of zeroes.
pub fn padded(module: &[u8], size: usize) -> Vec<u8> {
    let length = size - module.len() - 6;
    // LEB128 in five bytes, of which all but the last say that more follow.
    let length =
        [0, 7, 14, 21, 28].map(|shift| (length >> shift) as u8 & 0x7F | if shift < 28 { 0x80 } else { 0 });
    let mut bytes = [module, &[0], &length].concat();
    bytes.resize(size, 0);
    bytes
}

/// The path of a built guest, such as `misbehave`. Its source says which settings it takes.
pub fn guest(name: &str) -> PathBuf {
    static FRESH: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let target_dir = tools_dir().join("guests");
    let path = target_dir.join(format!("{name}.wasm"));
    let mut fresh = FRESH.lock();
    if fresh.contains(name) {
        return path;
    }

    fs::create_dir_all(&target_dir).expect("a folder for guests");
    let lock = File::create(target_dir.join("lock")).expect("a lock file");
    lock.lock().expect("the lock on guests");
    let output = Command::new(env!("CARGO"))
        .args(["build", "--release", "--locked", "--target", TARGET, "--package", name, "--target-dir"])
        .arg(&target_dir)
        .current_dir(workspace_dir().join("tests/guests"))
        // Flags for the host, such as those for coverage, do not suit WebAssembly.
        .env_remove("RUSTFLAGS")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .output()
        .expect("cargo runs");
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "cannot build {name}; it needs `rustup target add {TARGET}`:\n{errors}");

    // Cargo may unlink its output on any run, while another test process is reading it.
    let built = target_dir.join(TARGET).join(format!("release/{}.wasm", name.replace('-', "_")));
    let copy = path.with_extension("part");
    fs::copy(built, &copy).and_then(|_| fs::rename(&copy, &path)).expect("a copy of the guest");
    fresh.insert(name.to_owned());
    path
}
