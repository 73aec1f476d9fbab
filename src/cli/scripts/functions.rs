//! `setpoint controllers functions`.

use clap::{Args, ValueEnum};

use crate::cli::output::{Painter, Style, print_json, print_line};
use crate::cli::{Failure, Outcome};
use crate::object::nearest;
use crate::sandbox::testing;
use crate::script::reference::{self, Chapter};

const EXAMPLES: &str = "\
Examples:
  setpoint controllers functions ensure
  setpoint controllers functions -o definitions > setpoint.d.rhai   For Rhai's language server";

const INTRODUCTION: &str = "\
# Function reference

What scripts can call, beside the functions of [Rhai itself](https://rhai.rs/book/ref/). Any function can also be called as a
method of its first argument. [Writing controllers](controllers.md) tells how they fit together.

This page is the output of `setpoint controllers functions -o markdown`. With `-o definitions` the same command prints a
`.d.rhai` file for editors; keep it outside the controllers folder.";

/// Show the functions that scripts and tests can call
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Functions {
    /// Only this one
    name: Option<String>,
    /// Print a page, a .d.rhai file for editors, or JSON
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Markdown,
    Definitions,
    Json,
}

impl Functions {
    pub fn run(self) -> Outcome {
        let mut chapters = reference::chapters(testing::functions());
        if let Some(name) = &self.name {
            let names = || chapters.iter().flat_map(|(_, functions)| functions).map(|it| it.name.as_str());
            if !names().any(|known| known == name) {
                let hint = nearest(name, names())
                    .map_or("it may be one of Rhai's own".into(), |it| format!("did you mean `{it}`?"));
                return Err(Failure::new(format!("Setpoint has no function {name:?}; {hint}")));
            }
            chapters.iter_mut().for_each(|(_, functions)| functions.retain(|function| function.name == *name));
            chapters.retain(|(_, functions)| !functions.is_empty());
        }
        let all = || chapters.iter().flat_map(|(_, functions)| functions);
        match self.output {
            None => chapters.iter().for_each(print_plain),
            Some(Format::Markdown) => print_page(&chapters),
            Some(Format::Definitions) => print_line(reference::definitions(all()).trim_end()),
            Some(Format::Json) => print_json(&all().collect::<Vec<_>>()),
        }
        Ok(())
    }
}

fn print_plain((title, functions): &Chapter) {
    let painter = Painter::stdout();
    print_line(format_args!("{}\n", painter.paint(Style::Bold, title)));
    for function in functions {
        function.signatures().for_each(|it| print_line(format_args!("  {}", painter.paint(Style::Cyan, it))));
        let lines = function.text.lines().filter(|line| !line.starts_with("```"));
        lines.chain([""]).for_each(|line| print_line(format!("      {line}").trim_end()));
    }
}

fn print_page(chapters: &[Chapter]) {
    print_line(INTRODUCTION);
    for (title, functions) in chapters {
        print_line(format_args!("\n## {title}"));
        for function in functions {
            let signatures: Vec<_> = function.signatures().map(|signature| format!("`{signature}`")).collect();
            print_line(format_args!("\n### {}\n\n{}", signatures.join(", "), function.text));
        }
    }
}
