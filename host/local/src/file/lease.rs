//! A lease that needs no lock, so that a frozen host holds nobody up.
//!
//! The whole state is the name of one file, the token. Winning, renewing and ending all rename it
//! from the name that was read, which fails if anyone got there first. No name is used twice.
//!
//! Each lease has a term directory. Its writes are renames out of that directory, and a successor
//! removes the directory before it acts. That shuts out even a write that was frozen half way.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use reeve_model::ids::Epoch;
use reeve_model::ports::coordinator::{Campaign, HostRecord, Leader, Lease};
use reeve_model::time::millis;
use serde::{Deserialize, Serialize};

use crate::os::files::{self, At, if_present};
use crate::os::{self, clock};

const HOLDER: &str = "holder.json";
const URL: &str = "url";
const LEADER_LINK: &str = "leader";
/// A listing that meets a rename can show the token twice or not at all.
const TOKEN_READS: usize = 8;

#[derive(Clone, PartialEq)]
struct Token {
    epoch: Epoch,
    /// `None` once the lease has ended.
    term: Option<Term>,
}

#[derive(Clone, PartialEq)]
struct Term {
    /// Tells apart the directories of candidates for one epoch.
    nonce: u64,
    boot: String,
    /// When it runs out, in milliseconds since boot.
    until: u64,
}

impl Token {
    fn name(&self) -> String {
        match &self.term {
            Some(Term { nonce, boot, until }) => format!("{}.held.{nonce}.{boot}.{until}", self.epoch),
            None => format!("{}.ended", self.epoch),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        let (epoch, term) = match name.split('.').collect::<Vec<_>>()[..] {
            [epoch, "ended"] => (epoch, None),
            [epoch, "held", nonce, boot, until] => (
                epoch,
                Some(Term { nonce: nonce.parse().ok()?, boot: boot.into(), until: until.parse().ok()? }),
            ),
            _ => return None,
        };
        let token = Self { epoch: Epoch(epoch.parse().ok().filter(|epoch| *epoch < u64::MAX)?), term };
        // One that is spelled another way could never be renamed.
        (token.name() == name).then_some(token)
    }

    fn term_name(&self) -> Option<String> {
        self.term.as_ref().map(|term| format!("{}.{}", self.epoch, term.nonce))
    }
}

#[derive(Serialize, Deserialize)]
struct Holder {
    leader: Leader,
    ttl: Duration,
}

/// The time at which a lease that is won or renewed now runs out.
fn deadline(ttl: Duration) -> u64 {
    millis(clock::since_boot().saturating_add(ttl)).saturating_add(1)
}

pub struct Leases {
    cluster_dir: PathBuf,
    pub token_dir: PathBuf,
    terms: PathBuf,
    /// The holder file of the last lease won here, locked. The kernel lifts the lock when this host
    /// dies, which proves to the others that it will do nothing more. They never wait for it.
    sign_of_life: Mutex<Option<(Token, File)>>,
    /// The highest epoch seen here, so that epochs keep rising if the cluster's directory is wiped.
    highest_epoch: AtomicU64,
}

impl Leases {
    pub fn new(cluster_dir: &Path) -> Self {
        Self {
            cluster_dir: cluster_dir.to_owned(),
            token_dir: cluster_dir.join("lease"),
            terms: cluster_dir.join("terms"),
            sign_of_life: Mutex::default(),
            highest_epoch: AtomicU64::new(0),
        }
    }

    pub fn leader(&self) -> io::Result<Option<Leader>> {
        Ok(self.held()?.map(|(_, holder)| holder.leader))
    }

    /// The directory that this epoch's writes go through, if it holds the lease.
    pub fn term_dir(&self, epoch: Epoch) -> io::Result<Option<PathBuf>> {
        let name = self.held_by(epoch)?.and_then(|(token, _)| token.term_name());
        Ok(name.map(|name| self.terms.join(name)))
    }

    /// `prepare` is called if there is no token, and gives the epoch to count on from.
    pub fn campaign(
        &self,
        host: &HostRecord,
        ttl: Duration,
        prepare: impl Fn() -> io::Result<Epoch>,
    ) -> io::Result<Campaign> {
        loop {
            match self.read_and_expire()? {
                None => self.make_token(prepare()?)?,
                Some((_, Some(holder))) if holder.leader.host != host.id => {
                    return Ok(Campaign::Held(holder.leader));
                }
                Some((token, _)) => match self.take_over(&token, host, ttl) {
                    Ok(Some(epoch)) => return Ok(Campaign::Won(Lease { epoch, ttl })),
                    Ok(None) => {}
                    // The winner removes the directories of other candidates.
                    Err(error) if error.kind() == ErrorKind::NotFound && self.token()? != Some(token) => {}
                    Err(error) => return Err(error),
                },
            }
        }
    }

    /// Says whether the epoch still holds the lease.
    pub fn renew(&self, epoch: Epoch) -> io::Result<bool> {
        while let Some((token, holder)) = self.held_by(epoch)? {
            let extend = |term: Term| Term { until: deadline(holder.ttl).max(term.until), ..term };
            if self.swap(&token, &Token { epoch, term: token.term.clone().map(extend) })? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn resign(&self, epoch: Epoch) -> io::Result<()> {
        while let Some((token, _)) = self.held_by(epoch)? {
            self.end(&token)?;
        }
        Ok(())
    }

    fn held(&self) -> io::Result<Option<(Token, Holder)>> {
        Ok(self.read_and_expire()?.and_then(|(token, holder)| Some((token, holder?))))
    }

    fn held_by(&self, epoch: Epoch) -> io::Result<Option<(Token, Holder)>> {
        // After a wipe, a host that has only just started can win an epoch that was won here before.
        let is_namesake = |token: &Token| {
            let sign_of_life = self.sign_of_life.lock();
            sign_of_life.iter().any(|(won, _)| won.epoch == epoch && won.term_name() != token.term_name())
        };
        Ok(self.held()?.filter(|(token, _)| token.epoch == epoch && !is_namesake(token)))
    }

    /// Reads the lease, and ends it if it is over, so that no late renewal brings it back.
    fn read_and_expire(&self) -> io::Result<Option<(Token, Option<Holder>)>> {
        while let Some(token) = self.token()? {
            let (Some(term), Some(name)) = (&token.term, token.term_name()) else {
                // Whoever ended it may have died before taking the URL down.
                if self.cluster_dir.join(LEADER_LINK).exists() {
                    self.remove_terms(&token)?;
                }
                return Ok(Some((token, None)));
            };
            if term.boot != clock::boot_id()? || millis(clock::since_boot()) >= term.until {
                self.end(&token)?;
                continue;
            }
            match read_holder(&self.terms.join(name).join(HOLDER)) {
                Ok(Some(holder)) => return Ok(Some((token, Some(holder)))),
                Ok(None) => self.end(&token)?,
                Err(_) if self.token()?.as_ref() != Some(&token) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    fn token(&self) -> io::Result<Option<Token>> {
        let mut names = Vec::new();
        for _ in 0..TOKEN_READS {
            names = files::names_in(&self.token_dir)?;
            if let [name] = &names[..]
                && let Some(token) = Token::parse(name)
            {
                self.highest_epoch.fetch_max(token.epoch.0, Ordering::Relaxed);
                return Ok(Some(token));
            }
        }
        if names.is_empty() {
            return Ok(None);
        }
        let why =
            format!("it holds {names:?}, not one lease. Stop all hosts and remove it; no record is lost");
        Err(files::damaged(&self.token_dir, why))
    }

    fn make_token(&self, epoch: Epoch) -> io::Result<()> {
        let draft = self.cluster_dir.join(format!("lease.{}", os::random()));
        files::make_dir(&draft)?;
        files::write_new(&draft.join(Token { epoch, term: None }.name()), b"")?;
        files::publish_dir(&draft, &self.token_dir)?;
        // Up to the state directory, any of which may be new.
        let made = self.cluster_dir.ancestors().take(3).filter(|dir| dir.is_dir());
        made.into_iter().try_for_each(files::sync_dir)
    }

    /// Tries to follow `old` with a lease for `host`.
    fn take_over(&self, old: &Token, host: &HostRecord, ttl: Duration) -> io::Result<Option<Epoch>> {
        let epoch = Epoch(old.epoch.0.max(self.highest_epoch.load(Ordering::Relaxed)) + 1);
        let term = Term { nonce: os::random(), boot: clock::boot_id()?.into(), until: deadline(ttl) };
        let token = Token { epoch, term: Some(term) };
        let name = token.term_name().unwrap_or_default();
        let dir = self.terms.join(&name);
        let leader =
            Leader { host: host.id.clone(), url: host.url.clone(), machine: host.machine.clone(), epoch };

        files::make_dir(&dir)?;
        let holder = files::write_new(&dir.join(HOLDER), &serde_json::to_vec(&Holder { leader, ttl })?)?;
        holder.try_lock().map_err(io::Error::from).at(&dir)?;
        files::write_new(&dir.join(URL), format!("{}\n", host.url).as_bytes())?;
        symlink(Path::new("terms").join(name).join(URL), dir.join(LEADER_LINK)).at(&dir)?;
        if !self.swap(old, &token)? {
            return files::remove_dir(&dir).map(|()| None);
        }
        self.remove_terms(&token)?;
        // The link leads nowhere once the term is removed, so nobody has to race to take it down.
        files::rename(&dir.join(LEADER_LINK), &self.cluster_dir.join(LEADER_LINK))?;
        files::sync_dir(&self.token_dir)?;

        let mut sign_of_life = self.sign_of_life.lock();
        if sign_of_life.as_ref().is_none_or(|(earlier, _)| earlier.epoch < epoch) {
            self.highest_epoch.fetch_max(epoch.0, Ordering::Relaxed);
            *sign_of_life = Some((token, holder));
        }
        Ok(Some(epoch))
    }

    fn end(&self, token: &Token) -> io::Result<()> {
        let ended = Token { epoch: token.epoch, term: None };
        if self.swap(token, &ended)? { self.remove_terms(&ended) } else { Ok(()) }
    }

    fn swap(&self, old: &Token, new: &Token) -> io::Result<bool> {
        files::rename(&self.token_dir.join(old.name()), &self.token_dir.join(new.name()))
    }

    /// Removes every term up to this token's epoch, but for its own.
    fn remove_terms(&self, token: &Token) -> io::Result<()> {
        for name in files::names_in(&self.terms)? {
            let epoch = name.split('.').next().and_then(|epoch| epoch.parse().ok());
            if epoch.is_some_and(|epoch| Epoch(epoch) <= token.epoch)
                && Some(&name) != token.term_name().as_ref()
            {
                files::remove_dir(&self.terms.join(name))?;
            }
        }
        Ok(())
    }
}

/// Reads a holder file. `None` means that its host is dead.
fn read_holder(path: &Path) -> io::Result<Option<Holder>> {
    let missing = || files::damaged(path, "it is missing");
    let mut file = if_present(File::open(path).at(path))?.ok_or_else(missing)?;
    match file.try_lock_shared() {
        Ok(()) => return Ok(None),
        Err(TryLockError::WouldBlock) => {}
        Err(TryLockError::Error(error)) => return Err(error).at(path),
    }
    let mut json = Vec::new();
    file.read_to_end(&mut json).at(path)?;
    serde_json::from_slice(&json).map(Some).map_err(|error| files::damaged(path, error))
}
