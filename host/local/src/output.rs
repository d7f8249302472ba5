//! Keeping the start of what a command or server says, with secrets hidden.

use reeve_model::placeholders::Values;

use crate::secrets::MAX_SECRET_SIZE;

/// How far past the limit a secret that begins before it can reach. JSON needs up to six bytes for one.
const OVERHANG: usize = 6 * MAX_SECRET_SIZE;

pub struct Capture {
    bytes: Vec<u8>,
    limit: usize,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit }
    }

    /// Adds what fits, and says whether there is room for more.
    pub fn push(&mut self, chunk: &[u8]) -> bool {
        let room = self.limit + OVERHANG - self.bytes.len();
        self.bytes.extend(chunk.iter().take(room));
        chunk.len() < room
    }

    /// All that was kept, which may be more than `limit` bytes.
    pub fn into_text(self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// At most `limit` bytes, in which no secret shows, not even one that the limit cuts through.
    pub fn redacted(&self, values: &Values) -> String {
        let redact = |bytes| values.redact(&String::from_utf8_lossy(bytes));
        let mut text = redact(&self.bytes);
        if let Some(head) = self.bytes.get(..self.limit) {
            // The two part where a cut secret begins: only the longer knows it for one.
            let head = redact(head);
            let shared = text.bytes().zip(head.bytes()).take_while(|(a, b)| a == b).count();
            text.truncate(text.floor_char_boundary(shared));
        }
        text.truncate(text.floor_char_boundary(self.limit));
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_secret_shows_wherever_the_limit_falls() {
        let mut values = Values::default();
        values.set("secret.key", "XYZXYZXYZXYZXYZXYZ");
        let said = "é XYZXYZXYZXYZXYZXYZ and XYZXYZXYZXYZXYZXYZ!";
        for limit in 0..=said.len() {
            let mut capture = Capture::new(limit);
            capture.push(said.as_bytes());
            let text = capture.redacted(&values);
            assert!("é [secret] and [secret]!".starts_with(&text) && text.len() <= limit, "{limit}: {text}");
            assert_eq!(text.ends_with('!'), limit == said.len());
        }
    }
}
