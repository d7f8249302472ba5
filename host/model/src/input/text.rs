//! Text as editors and shells save it.

/// The largest group file, sidecar or other text file.
pub const MAX_FILE_SIZE: usize = 4 * 1024 * 1024;

/// Reads UTF-8 or UTF-16, with or without a byte-order mark, and ends every line with `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MAX_FILE_SIZE {
        return Err(format!("the file is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20));
    }
    // Without a mark, UTF-16 shows by its first character, which both formats make ASCII.
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] if !bytes.starts_with(b"\0asm") => {
            utf16(bytes, u16::from_be_bytes)?
        }
        _ => utf8(bytes)?,
    };
    if text.contains('\0') {
        return Err("this is not a text file: save it as UTF-8".into());
    }
    Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf8(bytes: &[u8]) -> Result<String, String> {
    str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        format!("line {line} is not UTF-8 text: save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text: Option<String> = char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect();
    text.filter(|_| rest.is_empty()).ok_or_else(|| "this is damaged UTF-16: save the file as UTF-8".into())
}
