//! Aligned columns, printed at once or a few rows at a time.

use super::{Painter, Style, clean, print_bytes};

const GAP: usize = 3;

/// Every cell is cleaned of control characters on its way in.
#[derive(Default)]
pub struct Table {
    pending: Vec<Vec<Cell>>,
    widths: Vec<usize>,
}

struct Cell {
    text: String,
    style: Option<Style>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut table = Self::default();
        table.styled_row(headings.into_iter().map(|heading| (heading.as_ref().to_uppercase(), Some(Style::Bold))));
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.styled_row(cells.into_iter().map(|text| (text, None)));
    }

    pub fn styled_row(&mut self, cells: impl IntoIterator<Item = (impl AsRef<str>, Option<Style>)>) {
        let cells = cells.into_iter().map(|(text, style)| Cell { text: clean(text.as_ref()).into_owned(), style });
        let row: Vec<Cell> = cells.collect();
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = cell.text.chars().count().max(*width);
        }
        self.pending.push(row);
    }

    /// Prints the rows added since the last time. Columns never get narrower, so later rows line up with these.
    pub fn print(&mut self) {
        print_bytes(self.render(Painter::stdout()).as_bytes());
    }

    /// The text that [`Table::print`] would print.
    pub fn render(&mut self, painter: Painter) -> String {
        let mut text = String::new();
        for row in self.pending.drain(..) {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(&self.widths) {
                match cell.style {
                    Some(style) => line.push_str(&painter.paint(style, &cell.text)),
                    None => line.push_str(&cell.text),
                }
                line.extend(std::iter::repeat_n(' ', width + GAP - cell.text.chars().count()));
            }
            text.push_str(line.trim_end());
            text.push('\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_rows_line_up_with_earlier_ones() {
        let mut table = Table::new(["Name", "Age"]);
        table.row(["café\nau", "1s"]);
        assert_eq!(table.render(Painter::default()), "NAME       AGE\ncafé\\nau   1s\n");
        table.row(["b", ""]);
        table.row(["c", "2s"]);
        assert_eq!(table.render(Painter::default()), "b\nc          2s\n");
    }
}
