//! How the controller's source is divided, read from the source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each module's code, without its comments and its tests, by its path from the crate's root.
type Modules = BTreeMap<Vec<String>, String>;

fn modules() -> Modules {
    let mut modules = Modules::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut modules);
    modules
}

fn read(folder: &Path, parent: &[String], modules: &mut Modules) {
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        let path: Vec<_> =
            parent.iter().cloned().chain((name != "mod" && name != "lib").then_some(name)).collect();
        if file.is_dir() {
            read(&file, &path, modules);
        } else {
            let text = fs::read_to_string(file).unwrap();
            let code = text.lines().take_while(|line| *line != "#[cfg(test)]");
            modules.insert(
                path,
                code.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"),
            );
        }
    }
}

/// The modules that a module names by `crate::` or `super::`.
fn uses(modules: &Modules, from: &[String]) -> Vec<Vec<String>> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut found = Vec::new();
    for (root, base) in [("crate::", &from[..0]), ("super::", &from[..from.len().saturating_sub(1)])] {
        for rest in modules[from].split(root).skip(1) {
            let (prefix, rest) = rest.split_at(rest.find(|c| !is_name(c) && c != ':').unwrap());
            let list = rest.strip_prefix('{').map_or("", |list| &list[..list.find('}').unwrap()]);
            for item in list.split(',') {
                let full = format!("{prefix}{}", item.trim());
                let mut path: Vec<_> =
                    base.iter().cloned().chain(full.split("::").map(str::to_owned)).collect();
                while !modules.contains_key(&path) {
                    path.pop();
                }
                found.push(path);
            }
        }
    }
    found
}

#[test]
fn the_modules_form_no_cycle() {
    let modules = modules();
    // An edge joins two children of the module that holds both its ends.
    let mut edges = BTreeSet::new();
    for from in modules.keys() {
        for to in uses(&modules, from) {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            assert!(shared < to.len(), "{from:?} uses {to:?}, which holds it");
            edges.extend(
                (shared < from.len()).then(|| (from[..=shared].join("::"), to[..=shared].join("::"))),
            );
        }
    }
    assert!(edges.contains(&("plan::disrupt".into(), "plan::chain".into())), "{edges:?}");
    // What remains after the ends of all paths have been taken off is a cycle, or leads to one.
    while let Some(end) = edges.iter().find(|(_, to)| edges.iter().all(|(from, _)| from != to)).cloned() {
        edges.remove(&end);
    }
    assert_eq!(edges, BTreeSet::new());
}

#[test]
fn no_type_has_methods_in_more_than_three_files() {
    let (modules, mut files) = (modules(), BTreeMap::<_, BTreeSet<_>>::new());
    for (path, code) in &modules {
        for line in code.lines().filter(|line| line.starts_with("impl")) {
            let subject = line.trim_end_matches(" {").rsplit(' ').next().unwrap();
            files.entry(subject.split('<').next().unwrap()).or_default().insert(path);
        }
    }
    assert!(files.contains_key("Pass"), "{files:?}");
    files.retain(|_, files| files.len() > 3);
    assert_eq!(files, BTreeMap::new());
}

#[test]
fn only_the_executor_makes_the_guarded_calls() {
    let modules = modules();
    for call in [".terminate(", ".update_node(", ".remove_node("] {
        let places: Vec<_> =
            modules.iter().flat_map(|(path, code)| code.matches(call).map(|_| path.join("::"))).collect();
        assert_eq!(places, ["leader::execute"], "{call}");
    }
}
