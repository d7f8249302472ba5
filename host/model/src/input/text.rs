//! Text as editors and shells save it. Every file that people write is read through here.

use std::borrow::Cow;

/// The largest group file, sidecar or other text file.
pub const MAX_FILE_SIZE: usize = 4 * 1024 * 1024;

/// Reads UTF-8, or UTF-16 with a byte-order mark, and ends every line with `\n`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let text = decode_verbatim(bytes)?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text })
}

/// The same, with its line endings as they are.
pub(super) fn decode_verbatim(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err("this is not a text file in UTF-8: save it as UTF-8".into());
    }
    if is_malformed {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(format!("line {} is not UTF-8 text: save the file as UTF-8", before.split('\n').count()));
    }
    Ok(text)
}

/// The value in the file of a secret, token or password: its text, without the final line break.
pub fn decode_secret(bytes: &[u8]) -> Result<String, String> {
    let text = decode(bytes)?;
    if text.trim().is_empty() {
        return Err("it is empty: write the secret into it".into());
    }
    Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}
