//! Reads and writes durations as text, in milliseconds.
//!
//! The host compiles this file too, so it uses only the standard library. The manual states the
//! grammar in `docs/group-file.md`, and every SDK is tested against `sdk/durations.json`.

/// The longest duration: 100 years of 365 days.
pub const MAX_MILLIS: u64 = 100 * 365 * DAY / MILLISECOND;

// Parts are added in nanoseconds, and only their sum is rounded down to milliseconds.
const MILLISECOND: u64 = 1_000_000;
const SECOND: u64 = 1000 * MILLISECOND;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
/// Months and years have no fixed length, so only zero of them is accepted.
const VARIABLE: u64 = u64::MAX;

/// The names of each unit, with spaces between them, and its length.
type Units = [(&'static str, u64)];

const UNITS: &Units = &[
    ("ns nsec nsecs nano nanos nanosecond nanoseconds", 1),
    ("us usec usecs µs µsec µsecs micro micros microsecond microseconds", 1000),
    ("ms msec msecs milli millis millisecond milliseconds", MILLISECOND),
    ("s sec secs second seconds", SECOND),
    ("m min mins minute minutes", MINUTE),
    ("h hr hrs hour hours", HOUR),
    ("d day days", DAY),
    ("w wk wks week weeks", 7 * DAY),
    ("mo mos month months y yr yrs year years", VARIABLE),
];
const ISO_DATE_UNITS: &Units = &[("Y y M m", VARIABLE), ("W w", 7 * DAY), ("D d", DAY)];
const ISO_TIME_UNITS: &Units = &[("H h", HOUR), ("M m", MINUTE), ("S s", SECOND)];

/// Reads a duration such as `90s`, `1h 30m`, `2 hours`, `01:30:00` or `PT90M`.
pub fn parse(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let nanos = match (Number::read(unsigned), unsigned.strip_prefix(['P', 'p'])) {
        (Some((number, "")), _) if number.is_zero() => Some(0),
        (Some((_, "")), _) => {
            return Err(format!("the duration {text} has no unit: write \"{text}s\" or \"{text}m\""));
        }
        (_, Some(designators)) => iso(designators),
        (_, None) => parts(unsigned),
    };
    nanos
        .map(|nanos| nanos / MILLISECOND)
        .filter(|millis| *millis <= MAX_MILLIS)
        .ok_or_else(|| format!("{text:?} is not a duration such as \"500ms\", \"90s\", \"1h30m\" or \"7d\""))
}

/// Writes a duration in its shortest usual form, such as `1h30m`.
pub fn format(mut millis: u64) -> String {
    let mut text = String::new();
    for (unit, nanos) in [("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", MILLISECOND)] {
        let size = nanos / MILLISECOND;
        if millis >= size {
            text += &format!("{}{unit}", millis / size);
            millis %= size;
        }
    }
    if text.is_empty() { "0s".into() } else { text }
}

/// Adds up numbers with units, of which the last may be a clock's `H:M:S` instead.
fn parts(mut text: &str) -> Option<u64> {
    let mut total = 0u64;
    loop {
        if let Some(nanos) = clock(text) {
            return total.checked_add(nanos);
        }
        let (number, rest) = Number::read(text)?;
        let (unit, rest) = split_while(rest.trim_start(), |it| it.is_ascii_lowercase() || it == 'µ');
        total = total.checked_add(number.in_unit(unit, UNITS)?)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
}

fn clock(mut text: &str) -> Option<u64> {
    let mut total = 0u64;
    for size in [HOUR, MINUTE] {
        let (whole, rest) = split_digits(text);
        text = rest.strip_prefix(':')?;
        total = total.checked_add(whole.parse::<u64>().ok()?.checked_mul(size)?)?;
    }
    let (seconds, _) = Number::read(text).filter(|(_, rest)| rest.is_empty())?;
    total.checked_add(seconds.times(SECOND)?)
}

/// Adds up what follows the `P` of an ISO 8601 duration.
fn iso(text: &str) -> Option<u64> {
    let sum = |mut text: &str, units: &Units| {
        let mut total = 0u64;
        while !text.is_empty() {
            let (number, rest) = Number::read(text)?;
            let (unit, rest) = rest.split_at_checked(1)?;
            total = total.checked_add(number.in_unit(unit, units)?)?;
            text = rest;
        }
        Some(total)
    };
    if text.is_empty() || text.ends_with(['T', 't']) {
        return None;
    }
    let (date, time) = text.split_once(['T', 't']).unwrap_or((text, ""));
    sum(date, ISO_DATE_UNITS)?.checked_add(sum(time, ISO_TIME_UNITS)?)
}

/// The digits on both sides of a decimal mark.
struct Number<'a> {
    whole: &'a str,
    fraction: &'a str,
}

impl<'a> Number<'a> {
    /// Splits off the number that `text` begins with.
    fn read(text: &'a str) -> Option<(Self, &'a str)> {
        let (whole, after_whole) = split_digits(text);
        let (fraction, rest) = after_whole.strip_prefix(['.', ',']).map_or(("", after_whole), split_digits);
        let is_clear = if after_whole.starts_with(',') {
            let may_group_thousands = whole.len() <= 3 && !whole.starts_with('0') && fraction.len() == 3;
            !whole.is_empty() && !fraction.is_empty() && !may_group_thousands
        } else {
            !whole.is_empty() || !fraction.is_empty()
        };
        is_clear.then_some((Self { whole, fraction }, rest))
    }

    fn is_zero(&self) -> bool {
        self.whole.bytes().chain(self.fraction.bytes()).all(|digit| digit == b'0')
    }

    fn in_unit(&self, unit: &str, units: &Units) -> Option<u64> {
        let (_, size) = units.iter().find(|(names, _)| names.split(' ').any(|name| name == unit))?;
        if *size == VARIABLE { self.is_zero().then_some(0) } else { self.times(*size) }
    }

    /// Multiplies digit by digit, so that the result is exact until it is rounded down.
    fn times(&self, size: u64) -> Option<u64> {
        let scaled = |digit: u8| u64::from(digit - b'0') * size;
        let whole = (self.whole.bytes())
            .try_fold(0u64, |total, digit| total.checked_mul(10)?.checked_add(scaled(digit)))?;
        whole.checked_add(self.fraction.bytes().rfold(0, |carry, digit| (carry + scaled(digit)) / 10))
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    split_while(text, |it| it.is_ascii_digit())
}

fn split_while(text: &str, holds: fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|it| !holds(it)).unwrap_or(text.len()))
}
