//! A small disk that a test can fill.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A tmpfs over a folder, for as long as this is held.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    pub const NEEDS: &[&str] = &["root", "mount", "umount"];

    pub fn mount(folder: &Path) -> Self {
        fs::create_dir_all(folder).expect("a folder");
        let mount = Command::new("mount")
            .args(["-t", "tmpfs", "-o", "size=32m,mode=0700", "tmpfs"])
            .arg(folder)
            .status();
        assert!(mount.expect("mount runs").success(), "cannot mount a tmpfs");
        Self(folder.to_owned())
    }

    /// Takes all the room that is free now.
    pub fn fill(&self) {
        let mut filler =
            File::options().create(true).append(true).open(self.0.join("filler")).expect("a file");
        let full = io::copy(&mut io::repeat(0), &mut filler).expect_err("the disk has a size");
        assert_eq!(full.kind(), io::ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.0.join("filler")).expect("the disk was filled");
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
