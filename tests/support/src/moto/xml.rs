//! EC2's replies as a tree, which can be edited and written out again.

use std::fmt;

use xmlparser::{ElementEnd, Token, Tokenizer};

/// An XML element, without its attributes.
#[derive(Clone, Debug, Default)]
pub struct Element {
    pub name: String,
    /// Still escaped.
    pub(super) text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub(super) fn parse(document: &str) -> Self {
        let mut open = vec![Self::default()];
        for token in Tokenizer::from(document) {
            match token.unwrap_or_else(|error| panic!("moto's reply is not XML: {error}: {document}")) {
                Token::ElementStart { local, .. } => open.push(Self::leaf(&local, "")),
                Token::Text { text } => open.last_mut().expect("the root is open").text += text.trim(),
                Token::ElementEnd { end: ElementEnd::Close(..) | ElementEnd::Empty, .. } => {
                    let closed = open.pop().expect("an element is open");
                    open.last_mut().expect("the root is open").children.push(closed);
                }
                _ => {}
            }
        }
        open.swap_remove(0).children.pop().unwrap_or_default()
    }

    pub(super) fn leaf(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned(), children: Vec::new() }
    }

    pub(super) fn parent(name: &str, children: Vec<Self>) -> Self {
        Self { children, ..Self::leaf(name, "") }
    }

    /// The descendants at a path such as `subnetSet/item`.
    pub fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |found, name| {
            found.iter().flat_map(|parent| &parent.children).filter(|child| child.name == name).collect()
        })
    }

    /// The text of the first descendant at `path`, empty if there is none.
    pub fn text(&self, path: &str) -> String {
        let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
        let escaped = self.all(path).first().map(|found| found.text.clone()).unwrap_or_default();
        entities.iter().fold(escaped, |text, (entity, plain)| text.replace(entity, plain))
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>{}", self.name, self.text)?;
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.name)
    }
}
