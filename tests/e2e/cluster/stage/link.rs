//! One host's way to the coordinator, which a test can cut.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::pin::pin;

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

pub enum Link {
    /// While it is cut it leads nowhere, like a disk that has gone.
    Symlink { path: PathBuf, target: PathBuf },
    /// While it is cut it holds bytes back, so what the host sent meanwhile arrives late.
    Proxy { open: watch::Sender<bool>, _runtime: Runtime },
}

impl Link {
    pub fn to_directory(path: &Path, target: &Path) -> Self {
        let link = Self::Symlink { path: path.into(), target: target.into() };
        link.set_open(true);
        link
    }

    /// Also gives the address at which it listens.
    pub fn to_address(target: String) -> (Self, String) {
        let (runtime, open) = (runtime(), watch::Sender::new(true));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, gate) = (listener.local_addr().unwrap().to_string(), open.subscribe());
        runtime.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                let far = TcpStream::connect(&target).await.unwrap();
                [&near, &far].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
                tokio::spawn(relay(near, far, gate.clone()));
            }
        });
        (Self::Proxy { open, _runtime: runtime }, address)
    }

    pub fn to_socket(path: &Path, target: PathBuf) -> Self {
        let (runtime, open) = (runtime(), watch::Sender::new(true));
        let listener = runtime.block_on(async { UnixListener::bind(path) }).unwrap();
        let gate = open.subscribe();
        runtime.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, UnixStream::connect(&target).await.unwrap(), gate.clone()));
            }
        });
        Self::Proxy { open, _runtime: runtime }
    }

    pub fn set_open(&self, is_open: bool) {
        match self {
            Self::Proxy { open, .. } => drop(open.send_replace(is_open)),
            Self::Symlink { path, target } => {
                let draft = path.with_extension("new");
                symlink(if is_open { target } else { Path::new("gone/state") }, &draft).unwrap();
                fs::rename(draft, path).unwrap();
            }
        }
    }
}

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap()
}

async fn relay<S: AsyncRead + AsyncWrite + Unpin>(mut near: S, mut far: S, mut open: watch::Receiver<bool>) {
    let mut copy = pin!(copy_bidirectional(&mut near, &mut far));
    while open.wait_for(|open| *open).await.is_ok() {
        tokio::select! {
            biased;
            _ = open.wait_for(|open| !open) => {}
            _ = &mut copy => return,
        }
    }
}
