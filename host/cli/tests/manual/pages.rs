//! The manual's pages, and the code in them.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use reeve_support::workspace_dir;

pub struct Page {
    /// From the root of the checkout.
    pub path: PathBuf,
    text: String,
}

pub struct Code {
    /// As `docs/cli.md:12`.
    pub place: String,
    /// What follows a block's opening fence. `None` for code within a sentence.
    pub info: Option<String>,
    pub text: String,
}

/// Every page that users and contributors read.
pub fn all() -> Vec<Page> {
    let inside = |folder: &str| {
        let entries = fs::read_dir(workspace_dir().join(folder)).unwrap();
        entries.map(|entry| Path::new(folder).join(entry.unwrap().file_name())).collect::<Vec<_>>()
    };
    let mut paths = [inside(""), inside("docs"), inside("docs/dev"), inside("sdk/templates")].concat();
    paths.extend(inside("examples").iter().map(|example| example.join("README.md")));
    paths.retain(|path| path.extension() == Some("md".as_ref()) && workspace_dir().join(path).exists());
    paths.sort();
    paths.iter().map(|path| Page::read(path)).collect()
}

impl Page {
    pub fn read(path: &Path) -> Self {
        Self { path: path.to_owned(), text: fs::read_to_string(workspace_dir().join(path)).unwrap() }
    }

    /// Each with its place.
    pub fn events(&self) -> impl Iterator<Item = (Event<'_>, String)> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES).into_offset_iter().map(|(event, range)| {
            let line = self.text[..range.start].matches('\n').count() + 1;
            (event, format!("{}:{line}", self.path.display()))
        })
    }

    pub fn code(&self) -> Vec<Code> {
        let (mut found, mut open) = (Vec::new(), None);
        for (event, place) in self.events() {
            match event {
                Event::Code(text) => found.push(Code { place, info: None, text: text.into_string() }),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let info = match kind {
                        CodeBlockKind::Fenced(info) => info.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    open = Some(Code { place, info: Some(info), text: String::new() });
                }
                Event::Text(text) => open.iter_mut().for_each(|block| block.text += &text),
                Event::End(TagEnd::CodeBlock) => found.extend(open.take()),
                _ => {}
            }
        }
        found
    }
}

/// Shows all faults at once. A check that found nothing to look at is broken too.
#[track_caller]
pub fn assert_all_pass(outcomes: impl IntoIterator<Item = Result<(), String>>) {
    let outcomes: Vec<_> = outcomes.into_iter().collect();
    assert!(!outcomes.is_empty(), "nothing was checked");
    println!("checked {}", outcomes.len());
    let faults: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
