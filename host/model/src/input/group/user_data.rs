//! Seeing that a machine gets the very bytes that were written as its user data.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::input::error::{InputError, KeyError};
use crate::input::text::decode_verbatim;
use crate::input::tree::{Document, Node};

/// `[machine]` and each `[member.NAME]`, with its dotted key.
fn machine_tables(root: &Node) -> impl Iterator<Item = (String, &Node)> {
    let members = root.get("member").into_iter().flat_map(Node::entries);
    let machine = root.get("machine").map(|table| ("machine".to_owned(), table));
    machine.into_iter().chain(members.map(|(name, table)| (format!("member.{name}"), table)))
}

/// A script that is pasted between `"""` has its backslashes read by TOML, and not by its shell.
pub(super) fn check_escapes(document: &Document) -> Result<(), KeyError> {
    let with_settings = machine_tables(&document.root).flat_map(|(key, table)| {
        let settings = table.get("settings").map(|settings| (format!("{key}.settings"), settings));
        settings.into_iter().chain([(key, table)])
    });
    for (key, table) in with_settings {
        let written = table.get("user_data").and_then(|node| document.text.get(node.span())?.split_once('='));
        if written.is_some_and(|(_, value)| value.trim_start().starts_with(r#"""""#) && value.contains('\\'))
        {
            let message =
                r#"between """, TOML would change the script's backslashes: write it between ''' instead"#;
            return Err(KeyError::at(format!("{key}.user_data"), message));
        }
    }
    Ok(())
}

/// Replaces each `user_data_file` of a group file with the content of the file that it names, so
/// that no host needs that file. Text becomes `user_data`, and gzip `user_data_base64`.
/// Every line keeps its number.
pub fn include_user_data(
    file_name: &str,
    bytes: Vec<u8>,
    read: impl Fn(&str) -> Result<Vec<u8>, String>,
) -> Result<Vec<u8>, InputError> {
    // What is malformed is refused when the group is read.
    let Ok(document) = Document::read(file_name, &bytes) else { return Ok(bytes) };
    let mut edits = Vec::new();
    for (key, table) in machine_tables(&document.root) {
        let Some(node) = table.get("user_data_file") else { continue };
        let refuse =
            |message: String| document.explain(KeyError::at(format!("{key}.user_data_file"), message));
        if let Some(other) = ["user_data", "user_data_base64"].iter().find(|it| table.get(it).is_some()) {
            return Err(refuse(format!("`{other}` is given too: remove one")));
        }
        let content = node.as_text().ok_or("expected a path".to_owned()).and_then(&read).map_err(refuse)?;
        let (name, value) = match decode_verbatim(&content) {
            Ok(text) => ("user_data", text.replace("\r\n", "\n")),
            Err(_) if content.starts_with(b"\x1f\x8b") => {
                ("user_data_base64", BASE64_STANDARD.encode(content))
            }
            Err(why) => return Err(refuse(format!("{why}, or give its bytes as `user_data_base64`"))),
        };
        let value = quoted(&value);
        edits.push((node.span(), format!("\"{name}\"{} {value}", if document.is_json { ":" } else { " =" })));
    }
    if edits.is_empty() {
        return Ok(bytes);
    }
    let mut text = document.text;
    edits.sort_by_key(|(span, _)| span.start);
    edits.into_iter().rev().for_each(|(span, entry)| text.replace_range(span, &entry));
    Ok(text.into())
}

/// A JSON string is a TOML string too, but for one character.
pub(super) fn quoted(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', r"\u007f")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::parse_group;

    const HEAD: &str = "name = 'web'\nbackend = 'ec2'\nsize = 1\n[machine]\n";

    #[test]
    fn backslashes_are_kept_or_refused_and_never_changed() {
        let read = |value: &str| parse_group("web.toml", format!("{HEAD}user_data = {value}").as_bytes());
        for escape in [r"\t", r#"\""#, r"\\", "\\\n"] {
            let error = read(&format!("\"\"\"printf a{escape}b\"\"\"")).unwrap_err().to_string();
            assert!(error.starts_with("web.toml:5:1") && error.contains("'''"), "{error}");
            let kept = read(&format!("'''printf a{escape}b'''")).unwrap();
            assert_eq!(kept.template.machine["user_data"], format!("printf a{escape}b"));
        }
        assert_eq!(read(r#""a\nb""#).unwrap().template.machine["user_data"], "a\nb");
    }

    #[test]
    fn a_file_is_included_as_text_or_as_its_bytes() {
        let json = r#"{"name": "web", "backend": "ec2", "size": 1, "machine": {"user_data_file": "boot"}}"#;
        for file in [format!("{HEAD}user_data_file = 'boot' # é\nspot = true"), json.to_owned()] {
            let machine = |content: &[u8]| {
                let included = include_user_data("web", file.clone().into(), |_| Ok(content.into())).unwrap();
                parse_group("web", &included).unwrap().template.machine
            };
            assert_eq!(
                machine(b"\xef\xbb\xbf#!/bin/sh\r\n\\t\"\x7f\r\n")["user_data"],
                "#!/bin/sh\n\\t\"\x7f\n"
            );
            assert_eq!(machine(b"printf 'a\rb'\n")["user_data"], "printf 'a\rb'\n");
            let latin = include_user_data("web", file.clone().into(), |_| Ok(b"# caf\xe9\n".into()));
            assert!(latin.unwrap_err().to_string().contains("line 1 is not UTF-8"));
            assert_eq!(machine(b"\x1f\x8b\x08\0")["user_data_base64"], "H4sIAA==");
        }
    }
}
