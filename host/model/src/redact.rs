//! Hiding secrets in what machines, commands and servers say.

use std::collections::{BTreeSet, HashSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use percent_encoding::utf8_percent_encode;
use serde_json::Value;

use crate::placeholders::URL_SPECIAL;

const REDACTED: &str = "[secret]";
/// Any run of this many bytes of a secret is hidden, since output gets cut, wrapped and indented.
pub const SHORTEST_PART: usize = 8;
/// A line of a secret is hidden from this length, as the last line of a key is short.
const SHORTEST_LINE: usize = 4;

/// Hides each secret, whole or in part, also where it was encoded for a URL, for JSON or in base64.
pub fn redact<'a>(secrets: impl IntoIterator<Item = &'a str>, text: &str) -> String {
    let forms: BTreeSet<String> = secrets.into_iter().filter(|it| !it.is_empty()).flat_map(forms).collect();
    if forms.is_empty() {
        return text.to_owned();
    }
    let mut hidden = vec![false; text.len()];
    let lines = forms.iter().flat_map(|form| form.lines().map(str::trim));
    let lines = lines.filter(|line| (SHORTEST_LINE..SHORTEST_PART).contains(&line.len()));
    for whole in forms.iter().map(String::as_str).chain(lines) {
        text.match_indices(whole).for_each(|(at, _)| hidden[at..at + whole.len()].fill(true));
    }
    let parts = forms.iter().flat_map(|form| form.as_bytes().windows(SHORTEST_PART));
    let parts: HashSet<_> = parts.filter(|part| is_telling(part)).collect();
    for (at, part) in text.as_bytes().windows(SHORTEST_PART).enumerate() {
        if parts.contains(part) {
            hidden[at..at + SHORTEST_PART].fill(true);
        }
    }
    let (mut shown, mut is_hiding) = (String::with_capacity(text.len()), false);
    for (at, character) in text.char_indices() {
        let was_hiding =
            std::mem::replace(&mut is_hiding, hidden[at..at + character.len_utf8()].contains(&true));
        match (is_hiding, was_hiding) {
            (false, _) => shown.push(character),
            (true, false) => shown += REDACTED,
            (true, true) => {}
        }
    }
    shown
}

fn forms(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let quoted = &quoted[1..quoted.len() - 1];
    let escape = |unit: u16| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii)
            .map_or(format!("\\u{unit:04x}"), |it| char::from(it).into())
    };
    let in_url = utf8_percent_encode(secret, URL_SPECIAL).to_string();
    let mut forms = vec![
        secret.to_owned(),
        quoted.to_owned(),
        quoted.encode_utf16().map(escape).collect(),
        in_url.replace("%20", "+"),
        in_url,
    ];
    // What comes before it, as a user's name does in a login, shifts its encoding by up to two bytes.
    let in_base64 =
        (0..3).filter_map(|shift| Some(BASE64_STANDARD_NO_PAD.encode(secret.as_bytes().get(shift..)?)));
    forms.extend(in_base64.filter(|it| it.len() >= SHORTEST_PART));
    // A program prints the password that it took from a document or a URL.
    let mut inner =
        Vec::from_iter(url::Url::parse(secret).ok().and_then(|url| Some(url.password()?.to_owned())));
    collect_strings(serde_json::from_str(secret).unwrap_or_default(), &mut inner);
    forms.extend(inner.into_iter().filter(|it| it.len() >= SHORTEST_LINE));
    forms
}

fn collect_strings(value: Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.into_iter().for_each(|it| collect_strings(it, found)),
        Value::Object(fields) => fields.into_values().for_each(|it| collect_strings(it, found)),
        _ => {}
    }
}

/// A secret that is a URL or a document shares its punctuation with all others.
fn is_telling(part: &[u8]) -> bool {
    !part.contains(&b'"') && part.iter().filter(|byte| b" \t\n:/".contains(byte)).count() <= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_however_its_lines_are_cut_ended_or_indented() {
        let key = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\nMzE=";
        for (said, shown) in [
            (key.replace('\n', "\r\n"), "[secret]\r[secret]\r\n[secret]"),
            (key.replace('\n', "\n> "), "[secret]> [secret]> [secret]"),
            (format!("{} and then", &key[20..]), "[secret] and then"),
            (format!("bad key {}...", &key[..10]), "bad key [secret]..."),
        ] {
            assert_eq!(redact([key], &said), shown);
        }
    }

    #[test]
    fn a_secret_is_hidden_as_programs_print_it() {
        for (secret, said, shown) in [
            (r#"{"user":"adm","pw":"hunter2"}"#, "{'pw': 'hunter2'}", "{'pw': '[secret]'}"),
            ("postgres://app:hunter2@db/shop", "password=hunter2", "password=[secret]"),
            ("a b c d e f", "pw=a+b+c+d+e+f&x", "pw=[secret]&x"),
            ("пароль", r"'\u043f\u0430\u0440\u043e\u043b\u044c'", "'[secret]'"),
            ("opensesame12", "Basic bWU6b3BlbnNlc2FtZTEy", "Basic bWU6[secret]"),
            ("opensesame12", "Basic aTpvcGVuc2VzYW1lMTI=", "Basic aTpv[secret]="),
        ] {
            assert_eq!(redact([secret], said), shown);
        }
    }

    #[test]
    fn the_shape_of_a_document_is_no_secret() {
        let reply = "{\n        \"url\": \"https://a.example\"\n}";
        assert_eq!(redact(["{\n        \"key\": \"https://zzzzzzzz\"\n}"], reply), reply);
    }
}
