//! Links between the pages, and into the source.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Tag, TagEnd};
use reeve_support::workspace_dir;

use crate::pages::{self, Page, assert_all_pass};

struct Link {
    place: String,
    /// From the root of the checkout.
    file: PathBuf,
    anchor: Option<String>,
}

fn relative_links(page: &Page) -> Vec<Link> {
    let link = |(event, place)| {
        let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
            return None;
        };
        let (file, anchor) = match dest_url.split_once('#') {
            Some((file, anchor)) => (file, Some(anchor.to_owned())),
            None => (&*dest_url, None),
        };
        let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
        (!file.contains(':')).then_some(Link { place, file: path, anchor })
    };
    page.events().filter_map(link).collect()
}

/// The anchors that GitHub makes of a page's headings.
fn anchors(page: &Page) -> BTreeSet<String> {
    let (mut found, mut heading) = (BTreeSet::new(), String::new());
    for (event, _) in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.to_lowercase().replace(' ', "-");
                anchor.retain(|it| it.is_alphanumeric() || matches!(it, '-' | '_'));
                found.insert(anchor);
            }
            _ => {}
        }
    }
    found
}

fn follow(Link { place, file, anchor }: Link) -> Result<(), String> {
    match anchor {
        _ if !workspace_dir().join(&file).exists() => Err(format!("{place}: there is no {}", file.display())),
        Some(anchor) if !anchors(&Page::read(&file)).contains(&anchor) => {
            Err(format!("{place}: {} has no heading #{anchor}", file.display()))
        }
        _ => Ok(()),
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    assert_all_pass(pages::all().iter().flat_map(relative_links).map(follow));
}

#[test]
fn the_index_lists_every_page() {
    let index = Page::read(Path::new("README.md"));
    let listed: BTreeSet<_> = relative_links(&index).into_iter().map(|link| link.file).collect();
    let others = pages::all().into_iter().filter(|it| it.path.starts_with("docs"));
    assert_all_pass(others.map(|page| match listed.contains(&page.path) {
        true => Ok(()),
        false => Err(format!("README.md lacks {}", page.path.display())),
    }));
}
