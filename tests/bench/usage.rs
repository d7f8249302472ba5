//! What a process and a folder use, as the operating system shows it.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

pub struct Process(pub u32);

impl Process {
    /// The one that runs this program with this argument.
    pub fn with_argument(program: &str, argument: &str) -> Self {
        let is_it = |id: &u32| {
            let command = fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
            let mut words = command.split('\0');
            words.next() == Some(program) && words.any(|word| word == argument)
        };
        let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        Self(names.filter_map(|name| name.to_str()?.parse().ok()).find(is_it).expect("such a process"))
    }

    pub fn resident(&self) -> u64 {
        self.memory("VmRSS:")
    }

    pub fn peak_resident(&self) -> u64 {
        self.memory("VmHWM:")
    }

    fn memory(&self, field: &str) -> u64 {
        let status = self.read("status");
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
    }

    /// User and system time, of all its threads.
    pub fn processor_time(&self) -> Duration {
        let stat = self.read("stat");
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
        Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
    }

    /// What it uses over the coming `span`.
    pub fn percent_of_a_core(&self, span: Duration) -> f64 {
        let (began, used) = (Instant::now(), self.processor_time());
        std::thread::sleep(span);
        100.0 * (self.processor_time() - used).div_duration_f64(began.elapsed())
    }

    /// The fewest of several counts, which leaves out a connection or a file that is about to close.
    pub fn descriptors(&self) -> u64 {
        let count = |_| {
            std::thread::sleep(Duration::from_millis(20));
            fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().count() as u64
        };
        (0..5).map(count).min().unwrap()
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap()
    }
}

/// The bytes in all files under a folder. Those that go while it is read are left out.
pub fn folder_size(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { folder_size(&entry.path()) } else { metadata.len() })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(size).sum()
}
