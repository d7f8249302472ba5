//! `{{reeve.var.NAME}}`, which the command fills in before it sends a file.

use std::ops::Range;

use super::under;
use super::user_data::{check_escapes, quoted};
use crate::Labels;
use crate::input::error::{InputError, KeyError};
use crate::input::tree::{Content, Document, Node};
use crate::placeholders::{fill_variables, names_in};

/// A value becomes part of a string, whatever it holds. Every line keeps its number.
pub fn set_variables(file_name: &str, bytes: Vec<u8>, values: &Labels) -> Result<Vec<u8>, InputError> {
    // What is malformed is refused when the group is read.
    let Ok(document) = Document::read(file_name, &bytes) else { return Ok(bytes) };
    let mut edits = Vec::new();
    gather(&document.root, values, &mut edits).map_err(|error| document.explain(error))?;
    if edits.is_empty() {
        return Ok(bytes);
    }
    check_escapes(&document).map_err(|error| document.explain(error))?;
    let mut text = document.text;
    edits.sort_by_key(|(span, _)| span.start);
    for (span, value) in edits.into_iter().rev() {
        let lines = "\n".repeat(text[span.clone()].matches('\n').count());
        text.replace_range(span, &(quoted(&value) + &lines));
    }
    Ok(text.into())
}

fn gather(node: &Node, values: &Labels, edits: &mut Vec<(Range<usize>, String)>) -> Result<(), KeyError> {
    match &node.content {
        Content::Text(text) => {
            let filled = fill_variables(text, values).map_err(KeyError::new)?;
            edits.extend((filled != *text).then(|| (node.value_span(), filled)));
            Ok(())
        }
        Content::List(items) => (items.iter().enumerate())
            .try_for_each(|(index, item)| gather(item, values, edits).map_err(under(&format!("[{index}]")))),
        _ => node.entries().iter().try_for_each(|(key, value)| {
            match names_in(key).any(|name| name.starts_with("var.")) {
                true => Err(KeyError::at(key, "a variable can stand only in a value, and not in a key")),
                false => gather(value, values, edits).map_err(under(key)),
            }
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::parse_group;
    use crate::spec::GroupFile;

    const TOML: &str = "name = 'web' # {{reeve.var.absent}}\nbackend = 'process'\nsize = '{{reeve.var.n}}'\n\
        [machine]\ncommand = ['''a\n{{ reeve.var.v }} {{reeve.port}}''', 'b']\n";
    const JSON: &str = r#"{"name": "web", "backend": "process", "size": "{{reeve.var.n}}",
        "machine": {"command": ["a\n{{reeve.var.v}} {{reeve.port}}", "b"]}}"#;

    fn read(file: &str, value: &str) -> Result<GroupFile, String> {
        let values = Labels::from([("n".into(), "3".into()), ("v".into(), value.into())]);
        let read = set_variables("f", file.into(), &values).and_then(|bytes| parse_group("f", &bytes));
        read.map_err(|error| error.to_string())
    }

    #[test]
    fn a_value_stays_text() {
        for value in ["", "1.10", "'''\"\\\n[x]\x7f é", "{{.Node.ID}}"] {
            for file in [TOML, JSON] {
                let group = read(file, value).unwrap();
                assert_eq!(group.template.machine["command"][0], format!("a\n{value} {{{{reeve.port}}}}"));
                assert_eq!(group.spec.size, 3);
            }
        }
    }

    #[test]
    fn a_value_cannot_name_a_secret() {
        assert!(read(TOML, "{{reeve.secret.db}}").unwrap_err().contains("would make a placeholder"));
        let split = TOML.replace("{{reeve.port}}", "reeve.secret.db}}");
        assert!(read(&split, "{{").unwrap_err().contains("would make a placeholder"));
    }

    #[test]
    fn errors_keep_their_lines() {
        let error = read(&format!("{TOML}dir = '{{{{reeve.var.w}}}}'"), "").unwrap_err();
        assert!(error.starts_with("f:7:1") && error.contains("--var w=VALUE"), "{error}");
        let in_a_key = read(&format!("{TOML}env.'{{{{reeve.var.v}}}}' = 'x'"), "").unwrap_err();
        assert!(in_a_key.starts_with("f:7:") && in_a_key.contains("not in a key"), "{in_a_key}");
        assert!(read(&format!("{TOML}[helth]"), "\n\n").unwrap_err().starts_with("f:7:"));
    }
}
