//! What `setpoint test --coverage` prints.

use crate::cli::output::{Painter, Style, clean, print_line};
use crate::script::coverage::FileCoverage;

pub fn print(files: &[FileCoverage]) {
    print_line(format_args!("\n{}", Painter::stdout().paint(Style::Bold, "Coverage")));
    let width = files.iter().map(|file| clean(&file.file).chars().count()).max().unwrap_or(0);
    let row = |name: &str, lines: usize, missed: usize| {
        let share = (100 * (lines - missed)).checked_div(lines).unwrap_or(100);
        format!("  {:width$}  {share:>3}%  {} of {lines} lines", clean(name), lines - missed)
    };
    for FileCoverage { file, lines, missed } in files {
        let runs: Vec<String> = missed.chunk_by(|a, b| a + 1 == *b).map(spelt).collect();
        let not_run = if runs.is_empty() { String::new() } else { format!("; not run: {}", runs.join(", ")) };
        print_line(format_args!("{}{not_run}", row(file, *lines, missed.len())));
    }
    print_line(row("in all", files.iter().map(|it| it.lines).sum(), files.iter().map(|it| it.missed.len()).sum()));
}

fn spelt(run: &[usize]) -> String {
    match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    }
}
