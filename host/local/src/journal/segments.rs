//! The journal's files: a line of JSON for each decision. Each has one writer, and any host drops
//! the oldest.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reeve_model::ids::GroupName;
use reeve_model::policy::Decision;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::os::files::{self, At, if_present};
use crate::os::random;

/// The limit on all files together. Each further host that is writing can add a segment to it.
const MAX_JOURNAL_SIZE: u64 = 32 * 1024 * 1024;
const SEGMENT_SIZE: u64 = 2 * 1024 * 1024;
/// Each run of a host begins a file, however little it writes.
const MAX_SEGMENTS: usize = 128;
pub const MAX_ENTRY_SIZE: usize = 8 * 1024 * 1024;
const WRITE_BUFFER: usize = 64 * 1024;
const EXTENSION: &str = ".jsonl";

#[derive(Serialize, Deserialize)]
struct Entry<D> {
    /// Orders the entries of all files: microseconds since 1970, but never less than the last.
    order: u64,
    group: GroupName,
    decision: D,
}

pub struct Writer {
    dir: PathBuf,
    segment: Option<File>,
    order: u64,
}

/// Counts the bytes that are written to it.
struct ByteCounter(usize);

impl Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Writer {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, segment: None, order: 0 }
    }

    pub fn append(&mut self, decision: &Decision) -> io::Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        self.order = now.max(self.order + 1);
        let group = decision.call.group.name.clone();
        let entry = Entry { order: self.order, group, decision };
        let write_to = |mut sink: &mut dyn Write| {
            serde_json::to_writer(&mut sink, &entry)?;
            sink.write_all(b"\n").and_then(|()| sink.flush())
        };
        // It is measured and then written, as the line of a large fleet would take megabytes.
        let mut measure = ByteCounter(0);
        write_to(&mut measure)?;
        if measure.0 > MAX_ENTRY_SIZE {
            return Ok(());
        }
        let size = measure.0 as u64;
        // Another host may have dropped the file as the oldest.
        let has_room =
            |file: &File| file.metadata().is_ok_and(|it| it.nlink() > 0 && it.len() + size <= SEGMENT_SIZE);
        let mut segment = match self.segment.take().filter(has_room) {
            Some(segment) => segment,
            None => self.begin_segment(size.max(SEGMENT_SIZE))?,
        };
        // After a failure the file may end in half a line, so it is not used again.
        write_to(&mut BufWriter::with_capacity(WRITE_BUFFER, &mut segment)).at(&self.dir)?;
        self.segment = Some(segment);
        Ok(())
    }

    fn begin_segment(&self, room: u64) -> io::Result<File> {
        files::make_dir(&self.dir)?;
        let mut total = room;
        for (index, (path, size)) in newest_first(&self.dir)?.into_iter().enumerate() {
            total += size;
            if total > MAX_JOURNAL_SIZE || index + 1 >= MAX_SEGMENTS {
                files::remove(&path)?;
            }
        }
        files::append_to(&self.dir.join(format!("{}-{:08x}{EXTENSION}", self.order, random() as u32)))
    }
}

/// Each file and its size.
fn newest_first(dir: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let names = files::names_in(dir)?.into_iter().filter(|name| name.ends_with(EXTENSION));
    let mut found: Vec<_> = names.filter_map(|name| Some((dir.join(&name).metadata().ok()?, name))).collect();
    found.sort_by_key(|(file, name)| Reverse((file.modified().ok(), name.clone())));
    Ok(found.into_iter().map(|(file, name)| (dir.join(name), file.len())).collect())
}

/// The newest `limit` decisions, oldest first. Lines that a crash cut short are passed over.
pub fn read(dir: &Path, group: Option<&GroupName>, limit: usize) -> io::Result<Vec<Decision>> {
    let mut newest = BTreeMap::new();
    for (index, (path, _)) in newest_first(dir)?.into_iter().enumerate() {
        let Some(file) = if_present(File::open(&path).at(&path))? else { continue };
        for line in BufReader::new(file).split(b'\n') {
            let line = line.at(&path)?;
            let Ok(entry) = serde_json::from_slice::<Entry<IgnoredAny>>(&line) else { continue };
            if group.is_none_or(|group| *group == entry.group) {
                newest.insert((entry.order, index), line);
            }
            if newest.len() > limit {
                newest.pop_first();
            }
        }
    }
    let entries = newest.values().filter_map(|line| serde_json::from_slice::<Entry<Decision>>(line).ok());
    Ok(entries.map(|entry| entry.decision).collect())
}
