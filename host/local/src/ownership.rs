//! Whether another user could have written a file that steers this host. The rule is that of ssh.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use rustix::fs::{Mode, getxattr};
use rustix::io::Errno;
use rustix::process::geteuid;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Refuses a file or directory unless only this user and root can change it, or make its path lead
/// elsewhere. One that is missing is an error of the kind `NotFound`, since anyone may yet make it.
pub fn check_ownership(path: &Path) -> io::Result<()> {
    // In a user namespace, root's files show under another number.
    let trusted = [geteuid().as_raw(), 0, fs::metadata("/")?.uid()];
    let steps = |path: &Path| -> Vec<OsString> { path.iter().rev().map(Into::into).collect() };
    let (mut ahead, mut here, mut links) = (steps(&path::absolute(path)?), PathBuf::new(), 0);
    while let Some(step) = ahead.pop() {
        match step.to_str() {
            Some(".") => continue,
            Some("..") => drop(here.pop()),
            _ => here.push(step),
        }
        let metadata = here.symlink_metadata()?;
        check_owner(&here, &metadata, &trusted)?;
        if metadata.is_symlink() {
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            ahead.extend(steps(&here.read_link()?));
            here.pop();
        // In a sticky directory, such as /tmp, others cannot replace what is not theirs.
        } else if !(metadata.is_dir() && mode(&metadata).contains(Mode::SVTX)) {
            check_writers(&here, &metadata, &trusted)?;
        }
    }
    // They can add to it, though.
    check_writers(&here, &here.metadata()?, &trusted)
}

fn mode(metadata: &Metadata) -> Mode {
    Mode::from_raw_mode(metadata.mode())
}

fn check_owner(path: &Path, metadata: &Metadata, trusted: &[u32]) -> io::Result<()> {
    if trusted.contains(&metadata.uid()) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "{} belongs to another user (uid {}), who could take control of Reeve with it: \
         use another path, or check what it holds and give it to this user or root with chown",
        path.display(),
        metadata.uid()
    )))
}

fn check_writers(path: &Path, metadata: &Metadata, trusted: &[u32]) -> io::Result<()> {
    let group_is_private = || {
        // With an ACL, the group's bits stand for all whom it names.
        let has_acl = getxattr(path, "system.posix_acl_access", &mut [0u8; 0][..]).is_ok();
        let [users, groups] =
            ["/etc/passwd", "/etc/group"].map(|it| fs::read_to_string(it).unwrap_or_default());
        !has_acl && is_private_group(metadata.gid(), trusted, &users, &groups)
    };
    let mode = mode(metadata);
    if !mode.contains(Mode::WOTH) && (!mode.contains(Mode::WGRP) || group_is_private()) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "other users can write to {0} (mode {1:o}), and could take control of Reeve with it: \
         use another path, or check what it holds and run `chmod go-w {0}`",
        path.display(),
        mode.bits()
    )))
}

/// Whether a group is named after a trusted user and has no one else in it, as is usual where the
/// umask is 002. `users` and `groups` are the texts of /etc/passwd and /etc/group.
fn is_private_group(gid: u32, trusted: &[u32], users: &str, groups: &str) -> bool {
    /// Each line's name, its number and its fourth field.
    fn records(text: &str) -> impl Iterator<Item = (&str, u32, &str)> {
        text.lines().filter_map(|line| {
            let mut fields = line.split(':');
            Some((fields.next()?, fields.nth(1)?.parse().ok()?, fields.next()?))
        })
    }
    let is_trusted = |name: &str| records(users).any(|(user, uid, _)| user == name && trusted.contains(&uid));
    let Some((name, _, members)) = records(groups).find(|(_, number, _)| *number == gid) else {
        return false;
    };
    // Some systems give root's group to accounts such as `sync`, which no one logs in to.
    let primary =
        records(users).filter(|(.., group)| gid != 0 && group.parse() == Ok(gid)).map(|(user, ..)| user);
    is_trusted(name) && members.split(',').filter(|member| !member.is_empty()).chain(primary).all(is_trusted)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, lchown, symlink};

    use super::*;

    const STRANGER: u32 = 54321;

    /// `top/dir/file`, and `link`, which leads to it through `hop`.
    fn tree() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("top/dir")).unwrap();
        fs::write(root.path().join("top/dir/file"), "").unwrap();
        symlink(root.path().join("top/dir"), root.path().join("hop")).unwrap();
        symlink("./hop/../dir/file", root.path().join("link")).unwrap();
        root
    }

    fn chmod(path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    #[test]
    fn whatever_others_can_write_to_on_the_way_is_named() {
        check_ownership(&tree().path().join("link")).unwrap();
        for open in ["top", "top/dir", "top/dir/file"] {
            let root = tree();
            chmod(&root.path().join(open), 0o757);
            let error = check_ownership(&root.path().join("link")).unwrap_err().to_string();
            assert!(error.contains(&format!("{open} (mode 757)")) && error.contains("chmod go-w"), "{error}");
        }
    }

    #[test]
    fn a_sticky_directory_may_be_passed_through_but_not_used() {
        let root = tree();
        chmod(&root.path().join("top"), 0o1777);
        check_ownership(&root.path().join("top/dir")).unwrap();
        for used in ["top", "hop/.."] {
            assert!(check_ownership(&root.path().join(used)).unwrap_err().to_string().contains("mode 1777"));
        }
    }

    #[test]
    fn what_is_missing_or_loops_is_an_error() {
        let root = tree();
        symlink("loop", root.path().join("loop")).unwrap();
        assert_eq!(check_ownership(&root.path().join("none")).unwrap_err().kind(), io::ErrorKind::NotFound);
        let error = check_ownership(&root.path().join("loop")).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(Errno::LOOP.raw_os_error()));
    }

    #[test]
    fn whatever_another_user_or_group_owns_on_the_way_is_named() {
        if !reeve_support::require(&["root"]) {
            return;
        }
        for foreign in ["link", "hop", "top", "top/dir", "top/dir/file"] {
            let root = tree();
            lchown(root.path().join(foreign), Some(STRANGER), None).unwrap();
            let error = check_ownership(&root.path().join("link")).unwrap_err().to_string();
            assert!(
                error.contains(&format!("{foreign} belongs to another user (uid {STRANGER})")),
                "{error}"
            );
        }
        let root = tree();
        let dir = root.path().join("top/dir");
        chmod(&dir, 0o775);
        check_ownership(&dir).unwrap();
        lchown(&dir, None, Some(STRANGER)).unwrap();
        assert!(check_ownership(&dir).unwrap_err().to_string().contains("mode 775"));
    }

    #[test]
    fn a_group_is_private_if_it_has_only_the_user_that_it_is_named_after() {
        let users = "root:x:0:0:::\nsync:x:5:0:::\nann:x:1000:1000:::\nbob:x:1001:1001:::\n";
        for (gid, more_users, group, is_private) in [
            (0, "", "root:x:0:", true),
            (1000, "", "ann:x:1000:", true),
            (1000, "", "ann:x:1000:ann,root", true),
            (1000, "", "ann:x:1000:bob", false),
            (1000, "eve:x:1002:1000:::", "ann:x:1000:", false),
            (1001, "", "bob:x:1001:", false),
            (50, "", "staff:x:50:ann", false),
            (1000, "", "", false),
        ] {
            assert_eq!(
                is_private_group(gid, &[1000, 0], &format!("{users}{more_users}"), group),
                is_private,
                "{group}"
            );
        }
    }
}
