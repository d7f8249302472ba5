//! Lines and aligned tables, coloured only on a terminal.

use std::fmt::Display;

use anyhow::Result;
use console::{Style, measure_text_width};

use super::sanitize;

const GAP: &str = "  ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Quiet,
    Good,
    Busy,
    Bad,
}

impl Tone {
    pub fn of(self, text: impl Display) -> Text {
        Text { text: sanitize(&text.to_string()), tone: self }
    }
}

/// Sanitized text in one tone.
#[derive(Clone)]
pub struct Text {
    text: String,
    tone: Tone,
}

impl<T: Display> From<T> for Text {
    fn from(text: T) -> Self {
        Tone::Plain.of(text)
    }
}

impl Text {
    /// An empty cell if there is no value.
    pub fn optional(value: Option<impl Display>) -> Self {
        value.map_or_else(|| "".into(), Self::from)
    }

    fn painted(&self) -> String {
        let style = match self.tone {
            _ if self.text.is_empty() => Style::new(),
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Quiet => Style::new().dim(),
            Tone::Good => Style::new().green(),
            Tone::Busy => Style::new().yellow(),
            Tone::Bad => Style::new().red(),
        };
        style.apply_to(&self.text).to_string()
    }
}

#[derive(Default)]
pub struct Page {
    lines: Vec<String>,
    depth: usize,
}

impl Page {
    pub fn line(&mut self, text: impl Into<Text>) {
        self.row([text.into()]);
    }

    /// One line of several parts, without the empty ones.
    pub fn row(&mut self, parts: impl IntoIterator<Item = Text>) {
        let parts = parts.into_iter().filter(|part| !part.text.is_empty());
        self.push(&parts.map(|part| part.painted()).collect::<Vec<_>>().join(GAP));
    }

    /// Text of several lines, such as a log.
    pub fn block(&mut self, tone: Tone, text: &str) {
        text.lines().for_each(|line| self.line(tone.of(line)));
    }

    /// An empty line, unless the page begins here or has one already.
    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|line| !line.is_empty()) {
            self.lines.push(String::new());
        }
    }

    pub fn indented(&mut self, fill: impl FnOnce(&mut Self)) {
        self.depth += 1;
        fill(self);
        self.depth -= 1;
    }

    /// Columns that are empty in every row are left out, and so is a table without rows.
    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: impl IntoIterator<Item = [Text; N]>) {
        self.align(Some(header.map(|title| Tone::Quiet.of(title))), rows.into_iter().collect());
    }

    /// A table without a header.
    pub fn columns<const N: usize>(&mut self, rows: impl IntoIterator<Item = [Text; N]>) {
        self.align(None, rows.into_iter().collect());
    }

    /// Names and values, without those whose value is empty.
    pub fn fields<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, Text)>) {
        let fields = fields.into_iter().filter(|(_, value)| !value.text.is_empty());
        self.columns(fields.map(|(name, value)| [Tone::Quiet.of(name), value]));
    }

    fn align<const N: usize>(&mut self, header: Option<[Text; N]>, mut rows: Vec<[Text; N]>) {
        let used = (0..N).filter(|&column| rows.iter().any(|row| !row[column].text.is_empty()));
        let used: Vec<_> = used.collect();
        rows.splice(..0, header.filter(|_| !used.is_empty()));
        let width = |cell: &Text| measure_text_width(&cell.text);
        let widths: [_; N] = std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max());
        for row in &rows {
            let padded = used.iter().map(|&column| {
                row[column].painted() + &" ".repeat(widths[column].unwrap_or(0) - width(&row[column]))
            });
            self.push(&padded.collect::<Vec<_>>().join(GAP));
        }
    }

    fn push(&mut self, line: &str) {
        self.lines.push(format!("{}{line}", GAP.repeat(self.depth)).trim_end().to_owned());
    }

    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    pub fn print(&self) -> Result<()> {
        super::write(self.lines.iter().flat_map(|line| [line, "\n"]).collect::<String>().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_aligns_by_what_is_seen_and_drops_empty_columns() {
        let mut page = Page::default();
        page.table(["A", "B", "C"], [["日本", "", "x\n"].map(Text::from), ["a", "", ""].map(Text::from)]);
        let lines: Vec<_> = page.lines().iter().map(|line| console::strip_ansi_codes(line)).collect();
        assert_eq!(lines, ["A     C", "日本  x\\n", "a"]);
    }
}
