//! Getting into the network namespace of another process.

use std::ffi::OsStr;
use std::fs::File;
use std::marker::PhantomData;
use std::os::fd::AsFd;
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// Keeps the thread that made it in another network namespace. What the thread starts meanwhile
/// stays there for good.
#[must_use]
pub struct Entered {
    before: File,
    on_this_thread: PhantomData<*const ()>,
}

pub(super) fn enter(pid: &str) -> Entered {
    let before = File::open("/proc/thread-self/ns/net").expect("this thread's namespace");
    move_into(&File::open(format!("/proc/{pid}/ns/net")).expect("the namespace's process is running"));
    Entered { before, on_this_thread: PhantomData }
}

pub(super) fn command(pid: &str, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("nsenter");
    command.args(["--target", pid, "--net", "--"]).arg(program);
    command
}

fn move_into(namespace: &File) {
    move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).expect("setns");
}

impl Drop for Entered {
    fn drop(&mut self) {
        move_into(&self.before);
    }
}
