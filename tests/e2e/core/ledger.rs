//! What machines and handlers have written about themselves, in the order in which it happened.

use std::collections::BTreeSet;

/// Each entry is an action and a machine. Machines write `start`, `up` and `stop`, and a handler
/// writes its name and answer, such as `backup:done`.
#[derive(Debug, PartialEq)]
pub struct Ledger(Vec<(String, String)>);

impl Ledger {
    pub fn parse(text: &str) -> Self {
        let entries = text.lines().filter_map(|line| line.split_once(' '));
        Self(entries.map(|(action, machine)| (action.into(), machine.into())).collect())
    }

    /// The machines that an action was about, in order.
    pub fn of(&self, action: &str) -> Vec<&str> {
        self.0.iter().filter(|entry| entry.0 == action).map(|entry| entry.1.as_str()).collect()
    }

    pub fn count(&self, action: &str) -> usize {
        self.of(action).len()
    }

    /// All actions in order, with repeats in a row given once.
    pub fn actions(&self) -> Vec<&str> {
        let mut actions: Vec<_> = self.0.iter().map(|entry| entry.0.as_str()).collect();
        actions.dedup();
        actions
    }

    pub fn about(self, keep: impl Fn(&str) -> bool) -> Self {
        Self(self.0.into_iter().filter(|entry| keep(&entry.1)).collect())
    }

    /// What happened to a machine once it was up.
    pub fn history_of(&self, machine: &str) -> String {
        let about = Self(self.0.clone()).about(|id| id == machine);
        about
            .actions()
            .into_iter()
            .skip_while(|action| ["start", "up"].contains(action))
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
        for (action, machine) in &self.0 {
            let rose = action == from && present.insert(machine);
            if rose || (action == "stop" && present.remove(machine)) {
                levels.push((rose, present.len()));
            }
        }
        levels
    }
}
