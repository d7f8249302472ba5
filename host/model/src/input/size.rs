//! Amounts of memory and disk.

const PREFIXES: &str = "kmgtp";

/// Reads a number of bytes such as `4GiB`, `1.5 GB` or `512m`.
///
/// `kB`, `MB` and so on count in thousands. `KiB`, `Ki` and a bare `k`, as Docker has it, count in
/// 1024s. A number without a unit is refused, because tools disagree on what it means.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let invalid = || format!("{text:?} is not a size such as \"512MiB\" or \"4GiB\"");
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let number: f64 = digits.parse().map_err(|_| invalid())?;
    let unit = unit.trim_start().to_ascii_lowercase();
    let factor = match unit.split_at_checked(1) {
        None if unit.is_empty() && number == 0.0 => 1.0,
        None if unit.is_empty() => {
            return Err(format!(
                "the size {text} has no unit: write \"{text}MiB\", \"{text}GiB\" or \"{text}B\""
            ));
        }
        Some(("b", "")) => 1.0,
        Some((prefix, suffix @ ("" | "i" | "ib" | "b"))) => {
            let base: u64 = if suffix == "b" { 1000 } else { 1024 };
            base.pow(PREFIXES.find(prefix).ok_or_else(invalid)? as u32 + 1) as f64
        }
        _ => return Err(invalid()),
    };
    let bytes = (number * factor).round();
    // Backends take sizes as signed numbers.
    (bytes < i64::MAX as f64).then_some(bytes as u64).ok_or_else(invalid)
}
