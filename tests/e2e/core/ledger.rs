//! What machines and handlers have written about themselves, in the order in which it happened.

use std::collections::BTreeSet;

/// Each entry is a deed and a machine. Machines write `start`, `up` and `stop`, and a handler
/// writes its name and answer, such as `backup:done`.
#[derive(Debug, PartialEq)]
pub struct Ledger(Vec<(String, String)>);

impl Ledger {
    pub fn parse(text: &str) -> Self {
        let entries = text.lines().filter_map(|line| line.split_once(' '));
        Self(entries.map(|(deed, machine)| (deed.into(), machine.into())).collect())
    }

    /// The machines that a deed was about, in order.
    pub fn of(&self, deed: &str) -> Vec<&str> {
        self.0.iter().filter(|entry| entry.0 == deed).map(|entry| entry.1.as_str()).collect()
    }

    pub fn count(&self, deed: &str) -> usize {
        self.of(deed).len()
    }

    /// All deeds in order, with repeats in a row given once.
    pub fn deeds(&self) -> Vec<&str> {
        let mut deeds: Vec<_> = self.0.iter().map(|entry| entry.0.as_str()).collect();
        deeds.dedup();
        deeds
    }

    pub fn about(self, keep: impl Fn(&str) -> bool) -> Self {
        Self(self.0.into_iter().filter(|entry| keep(&entry.1)).collect())
    }

    /// What happened to a machine once it was up.
    pub fn fate(&self, machine: &str) -> String {
        let about = Self(self.0.clone()).about(|id| id == machine);
        about
            .deeds()
            .into_iter()
            .skip_while(|deed| ["start", "up"].contains(deed))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// The fewest machines that were up just after one had stopped.
    pub fn fewest_up(&self) -> usize {
        self.levels("up").into_iter().filter(|(rose, _)| !rose).map(|(_, level)| level).min().expect("a stop")
    }

    pub fn most_running(&self) -> usize {
        self.levels("start").into_iter().map(|(_, level)| level).max().unwrap_or_default()
    }

    /// How many machines were between `from` and their stop, after each rise and each fall.
    fn levels(&self, from: &str) -> Vec<(bool, usize)> {
        let mut present = BTreeSet::new();
        let mut levels = Vec::new();
        for (deed, machine) in &self.0 {
            let rose = deed == from && present.insert(machine);
            if rose || (deed == "stop" && present.remove(machine)) {
                levels.push((rose, present.len()));
            }
        }
        levels
    }
}
