//! Aligned tables for a terminal, and the same tables in Markdown.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::text::{markdown, printable, xml};

/// What the output can show. The default suits a file or a pipe.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// Tables are cut to fit this many columns.
    pub width: Option<usize>,
    pub colour: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Bad,
}

impl Tone {
    /// Its class in the HTML report.
    pub(crate) fn class(self) -> &'static str {
        match self {
            Tone::Plain | Tone::Strong => "",
            Tone::Faint => "faint",
            Tone::Good => "good",
            Tone::Bad => "bad",
        }
    }
}

impl Style {
    /// `text` made printable, and coloured if the output takes colour.
    pub fn paint(self, tone: Tone, text: &str) -> String {
        let code = match tone {
            Tone::Strong if self.colour => 1,
            Tone::Faint if self.colour => 2,
            Tone::Bad if self.colour => 31,
            Tone::Good if self.colour => 32,
            _ => return printable(text).into(),
        };
        format!("\x1b[{code}m{}\x1b[0m", printable(text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Number,
    /// A number that is left out if there is no room for it.
    ExtraNumber,
    /// Loses its end if there is no room for it.
    Text,
    /// Text that matters more than the extra numbers do.
    Code,
    /// Loses its start if there is no room for it.
    Path,
}

#[derive(Clone, Debug, Default)]
pub struct Cell {
    text: String,
    tone: Tone,
}

impl Cell {
    pub fn new(text: impl AsRef<str>, tone: Tone) -> Self {
        Self { text: printable(text.as_ref()).into(), tone }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::new(text, Tone::Plain)
    }
}

pub struct Table {
    columns: Vec<Column>,
    /// The first is the heading. A row may be short.
    rows: Vec<Vec<Cell>>,
}

const GAP: usize = 2;

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (Column, &'a str)>) -> Self {
        let (columns, headings) =
            columns.into_iter().map(|(kind, name)| (kind, Cell::new(name, Tone::Strong))).unzip();
        Self { columns, rows: vec![headings] }
    }

    pub fn push(&mut self, row: Vec<Cell>) {
        self.rows.push(row);
    }

    pub fn write(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let widths = self.widths(style.width);
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, column), &width) in row.iter().zip(&self.columns).zip(&widths) {
                if width == 0 {
                    continue;
                }
                let room = style.width.map_or(usize::MAX, |_| width);
                let text = shorten(&cell.text, room, *column == Column::Path);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                let text = if text.is_empty() { text } else { style.paint(cell.tone, &text) };
                match column {
                    Column::Number | Column::ExtraNumber => line.extend([padding, text]),
                    Column::Text | Column::Code | Column::Path => line.extend([text, padding]),
                }
                line.push_str(&" ".repeat(GAP));
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        let shown: Vec<usize> = (0..self.columns.len()).filter(|&column| !self.is_blank(column)).collect();
        for (index, row) in self.rows.iter().enumerate() {
            for &column in &shown {
                let cell = row.get(column).map_or("", |cell| &cell.text);
                write!(out, "| {} ", markdown(&shorten(cell, 120, self.columns[column] == Column::Path)))?;
            }
            writeln!(out, "|")?;
            if index == 0 {
                let rule = |&column: &usize| match self.columns[column] {
                    Column::Number | Column::ExtraNumber => "|--:",
                    Column::Text | Column::Code | Column::Path => "|:--",
                };
                writeln!(out, "{}|", shown.iter().map(rule).collect::<String>())?;
            }
        }
        Ok(())
    }

    pub(crate) fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "<table>")?;
        for (index, row) in self.rows.iter().enumerate() {
            let tag = if index == 0 { "th" } else { "td" };
            write!(out, "<tr>")?;
            for (cell, column) in row.iter().zip(&self.columns) {
                let kind = if matches!(column, Column::Number | Column::ExtraNumber) { "number" } else { "" };
                write!(out, r#"<{tag} class="{kind} {}">{}</{tag}>"#, cell.tone.class(), xml(&cell.text))?;
            }
            writeln!(out, "</tr>")?;
        }
        writeln!(out, "</table>")
    }

    /// A column whose cells are all empty is left out, unless it has a heading that is not for a path.
    fn is_blank(&self, column: usize) -> bool {
        let rows = &self.rows[usize::from(self.columns[column] == Column::Path)..];
        rows.iter().filter_map(|row| row.get(column)).all(|cell| cell.text.is_empty())
    }

    /// The width of each column, or 0 for one that is left out.
    fn widths(&self, limit: Option<usize>) -> Vec<usize> {
        let widest = |column| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell: &Cell| cell.text.width()).max()
        };
        let natural: Vec<usize> = (0..self.columns.len())
            .map(|column| widest(column).filter(|_| !self.is_blank(column)).unwrap_or(0))
            .collect();
        let Some(limit) = limit else {
            // One long C++ name overflows its cell, and does not push every row's next column to the right.
            let capped = |(&width, column)| {
                if matches!(column, &Column::Text | &Column::Code) { usize::min(width, 60) } else { width }
            };
            return natural.iter().zip(&self.columns).map(capped).collect();
        };
        let mut widths = natural.clone();
        let total = |widths: &[usize]| {
            widths.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum::<usize>()
        };
        let floors = [
            (Column::Path, 24),
            (Column::Text, 40),
            (Column::Code, 80),
            (Column::ExtraNumber, 0),
            (Column::Path, 0),
            (Column::Text, 8),
            (Column::Code, 8),
        ];
        for (kind, floor) in floors {
            for column in (0..widths.len()).rev().filter(|&column| self.columns[column] == kind) {
                let excess = total(&widths).saturating_sub(limit + GAP);
                if excess > 0 {
                    let cut = widths[column].saturating_sub(excess).max(floor).min(widths[column]);
                    widths[column] = if floor == 0 { 0 } else { cut };
                }
            }
        }
        // Leaving a column out may have freed more than was needed.
        for column in 0..widths.len() {
            if widths[column] > 0 {
                widths[column] =
                    natural[column].min(widths[column] + (limit + GAP).saturating_sub(total(&widths)));
            }
        }
        widths
    }
}

fn shorten(text: &str, width: usize, keep_end: bool) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    if keep_end {
        let kept: Vec<char> = text.chars().rev().take_while(fits).collect();
        std::iter::once('…').chain(kept.into_iter().rev()).collect()
    } else {
        text.chars().take_while(fits).chain(['…']).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(width: Option<usize>) -> String {
        let mut table = Table::new([
            (Column::Number, "Ir"),
            (Column::ExtraNumber, "Dr"),
            (Column::Text, "Function"),
            (Column::Path, "Where"),
        ]);
        let (name, path) = ("関数".repeat(15), "/long".repeat(8) + "/main.c");
        table.push(vec!["1,000".into(), "12,345,678".into(), name.into(), path.into()]);
        table.push(vec!["7".into(), "0".into(), "\x1b[2J".into()]);
        let mut out = Vec::new();
        table.write(Style { width, colour: false }, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn fits_any_width_and_never_cuts_a_number() {
        for width in 16..140 {
            let text = render(Some(width));
            assert!(text.lines().all(|line| line.width() <= width), "{width}\n{text}");
            assert!(text.contains("1,000") && text.contains("12,") == text.contains("12,345,678"));
        }
    }

    #[test]
    fn a_pipe_gets_everything_but_escapes() {
        let text = render(None);
        assert!(!text.contains(['…', '\x1b']), "{text}");
    }
}
