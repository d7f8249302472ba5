//! Makes what a guest says safe for a terminal, a log and a page.

use reeve_model::policy::MAX_POLICY_MESSAGE;

/// Control characters, and those that reverse the text around them.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// One line of at most [`MAX_POLICY_MESSAGE`] bytes.
pub fn one_line(text: &str) -> String {
    const ELLIPSIS: &str = "…";
    let (kept, ending) = match text.len() > MAX_POLICY_MESSAGE {
        true => (&text[..text.floor_char_boundary(MAX_POLICY_MESSAGE - ELLIPSIS.len())], ELLIPSIS),
        false => (text, ""),
    };
    let words: Vec<_> = kept.split_whitespace().collect();
    words.join(" ").replace(is_unsafe, "") + ending
}

/// Text with its line breaks and tabs.
pub fn lines(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(|it| is_unsafe(it) && it != '\n' && it != '\t', "")
}
