//! Machines' output: `logs/ID.log`, which moves to `logs/ended/` when the machine is removed.
//!
//! A machine writes straight to its file, because a pipe would tie it to the host.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reeve_model::ids::MachineId;
use reeve_model::log::{LogPage, MAX_LOG_PAGE};

use crate::os::files::{self, At, if_present};

/// A log that outgrows this is emptied.
const MAX_LOG_SIZE: u64 = 8 * 1024 * 1024;
/// How much of its end is then kept, in `ID.log.1`.
const KEPT_SIZE: u64 = 2 * 1024 * 1024;
/// How many files of removed machines are kept.
const MAX_ENDED_LOGS: usize = 100;
const TAIL_SIZE: u64 = 8 * 1024;
const TAIL_LINES: usize = 40;

pub struct Logs {
    dir: PathBuf,
    ended: PathBuf,
}

/// A machine's files, the older first.
fn file_names(id: &str) -> [String; 2] {
    [format!("{id}.log.1"), format!("{id}.log")]
}

impl Logs {
    pub fn new(state_dir: &Path) -> Self {
        let dir = state_dir.join("logs");
        Self { ended: dir.join("ended"), dir }
    }

    pub fn path(&self, id: &MachineId) -> PathBuf {
        let [_, current] = file_names(id.as_str());
        self.dir.join(current)
    }

    pub fn open(&self, id: &MachineId) -> io::Result<File> {
        files::make_dir(&self.ended)?;
        files::append_to(&self.path(id))
    }

    pub fn tail(&self, id: &MachineId) -> io::Result<String> {
        let mut bytes = Vec::new();
        for name in file_names(id.as_str()) {
            if let Some((mut file, path)) = self.find(&name)? {
                last_of(&mut file, TAIL_SIZE)?.read_to_end(&mut bytes).at(&path)?;
            }
        }
        let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(TAIL_SIZE as usize)..]);
        let lines: Vec<_> = text.lines().collect();
        Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
    }

    /// The end of the log, or its whole lines from the offset `after`.
    pub fn page(&self, id: &MachineId, after: Option<u64>) -> io::Result<LogPage> {
        let [older, current] = file_names(id.as_str());
        let Some((mut file, path)) = self.find(&current)? else { return Ok(LogPage::default()) };
        let (length, most) = (file.metadata().at(&path)?.len(), MAX_LOG_PAGE as u64);
        let start = match after {
            // It has been emptied since.
            Some(offset) if offset > length => 0,
            Some(offset) => offset,
            None => length.saturating_sub(most),
        };
        // What comes before tells where the first line starts: one byte, or the end of the older file.
        let mut bytes = Vec::new();
        if let Some((mut file, path)) = self.find(&older)?.filter(|_| after.is_none() && start == 0) {
            last_of(&mut file, most - length + 1)?.read_to_end(&mut bytes).at(&path)?;
        }
        let (from, earlier) = (start.saturating_sub(1), bytes.len());
        file.seek(SeekFrom::Start(from)).at(&path)?;
        let is_full = file.take(most + 1).read_to_end(&mut bytes).at(&path)? > MAX_LOG_PAGE;

        let is_break = |byte: &u8| *byte == b'\n';
        let first_break = bytes.iter().position(is_break).map_or(bytes.len(), |at| at + 1);
        let first = if start == 0 && earlier == 0 { 0 } else { first_break };
        let whole = bytes.iter().rposition(is_break).map_or(0, |at| at + 1).max(first);
        // A line that fills the page is cut, or nothing behind it could be read. One that an ended
        // machine has left unfinished is all there is.
        let takes_rest = if is_full { whole == first } else { path.starts_with(&self.ended) };
        let end = if takes_rest { bytes.len() } else { whole };
        // Any other unfinished line is shown at first, and again once it is whole.
        let shown = if after.is_none() { bytes.len() } else { end };
        let cursor = (from + end.saturating_sub(earlier) as u64).max(start).to_string();
        Ok(LogPage { text: String::from_utf8_lossy(&bytes[first..shown]).into_owned(), cursor })
    }

    fn find(&self, name: &str) -> io::Result<Option<(File, PathBuf)>> {
        // In the order in which a file moves, so that it cannot slip between the two.
        for path in [self.dir.join(name), self.ended.join(name)] {
            if let Some(file) = if_present(File::open(&path).at(&path))? {
                return Ok(Some((file, path)));
            }
        }
        Ok(None)
    }

    /// Files a removed machine's log with the others, and drops the oldest of those.
    pub fn retire(&self, id: &MachineId) -> io::Result<()> {
        self.trim_one(id.as_str())?;
        for name in file_names(id.as_str()) {
            files::rename(&self.dir.join(&name), &self.ended.join(&name))?;
        }
        let mut ended: Vec<_> = files::names_in(&self.ended)?.iter().map(|it| self.ended.join(it)).collect();
        let excess = ended.len().saturating_sub(MAX_ENDED_LOGS);
        // Renaming sets the change time, so this is the order in which they were retired.
        ended.sort_by_cached_key(|path| path.metadata().map(|it| (it.ctime(), it.ctime_nsec())).ok());
        ended[..excess].iter().try_for_each(|path| files::remove(path))
    }

    /// Brings each log back within its limit.
    pub fn trim(&self) -> io::Result<()> {
        let names = files::names_in(&self.dir)?;
        names.iter().filter_map(|name| name.strip_suffix(".log")).try_for_each(|id| self.trim_one(id))
    }

    /// The machine keeps its file open, so the end is copied and the file emptied. What it writes
    /// between those two steps is lost.
    fn trim_one(&self, id: &str) -> io::Result<()> {
        let [older, current] = file_names(id).map(|name| self.dir.join(name));
        let too_large = || current.metadata().is_ok_and(|file| file.len() > MAX_LOG_SIZE);
        if !too_large() {
            return Ok(());
        }
        let opened = File::options().read(true).write(true).open(&current).at(&current);
        let Some(mut log) = if_present(opened)? else { return Ok(()) };
        // Another host may be at it, or have just finished.
        if log.try_lock().is_err() || !too_large() {
            return Ok(());
        }
        let copied = files::remove(&older)
            .and_then(|()| io::copy(&mut last_of(&mut log, KEPT_SIZE)?, &mut files::append_to(&older)?));
        // Even without a copy: on a full disk, this is what makes room.
        log.set_len(0).at(&current)?;
        copied.map(drop)
    }
}

fn last_of(file: &mut File, size: u64) -> io::Result<impl Read> {
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(size)))?;
    Ok(file.take(size))
}
