//! `${NAME}` in an imported file. Where an App can look the value up as it starts, it is left in `.env`: it may be a secret.

use std::collections::{BTreeMap, BTreeSet};

use super::document::Field;
use super::source::Source;
use super::stack::{App, Env};
use crate::cli::Failure;
use crate::object::yaml::Meaning;
use crate::textfile::interpolation::{Variables, interpolate};

/// Stands on both sides of a variable's name until it is known how that is spelt. YAML can't hold it unescaped.
const MARK: char = '\0';

/// Reads the values of one service or process, and remembers which variables they used.
pub struct Reader<'s> {
    pub source: &'s Source,
    /// Whether `$` has a meaning at all.
    pub expands: bool,
    /// Those that a program has without `.env`.
    pub provided: BTreeSet<String>,
    /// Whether the text that is being read needs values now, and can't refer to them.
    needs_values: bool,
    uses: BTreeMap<String, Use>,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Referred,
    WrittenOut,
    Defaulted,
    Missing,
}

impl Variables for Reader<'_> {
    fn get(&mut self, name: &str) -> Result<Option<String>, String> {
        let mut value = self.source.dotenv.as_ref().and_then(|values| values.get(name)).cloned();
        if value.is_none() && self.needs_values {
            value = if name == "PWD" { Some(".".into()) } else { std::env::var(name).ok() };
        } else if value.is_none() && self.provided.contains(name) {
            return Ok(Some(format!("{MARK}{name}{MARK}")));
        }
        let used = match (&value, self.needs_values) {
            (None, _) => Use::Defaulted,
            (_, true) => Use::WrittenOut,
            (_, false) => Use::Referred,
        };
        let held = self.uses.entry(name.into()).or_insert(used);
        *held = if used == Use::Referred { used } else { *held };
        Ok(value.map(|value| if self.needs_values || value.is_empty() { value } else { format!("{MARK}{name}{MARK}") }))
    }

    fn missing(&mut self, name: &str) -> String {
        self.uses.insert(name.into(), Use::Missing);
        if self.needs_values { String::new() } else { format!("{MARK}{name}{MARK}") }
    }
}

impl<'s> Reader<'s> {
    pub fn new(source: &'s Source) -> Self {
        Self { source, expands: true, provided: BTreeSet::new(), needs_values: false, uses: BTreeMap::new() }
    }

    fn expand(&mut self, field: Field<'_>, text: &str, needs_values: bool) -> Result<String, Failure> {
        if text.contains(MARK) {
            return Err(field.error("has a zero byte, which no program can be given"));
        }
        self.needs_values = needs_values;
        let expanded = if self.expands { interpolate(text, self) } else { Ok(text.into()) };
        expanded.map_err(|why| field.error(format_args!("can't be filled in from .env: {why}")))
    }

    /// With the values filled in. An empty text counts as none.
    pub fn text(&mut self, field: Field<'_>) -> Result<Option<String>, Failure> {
        let text = field.text()?.map(|text| self.expand(field, text, true)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn number<N: std::str::FromStr>(&mut self, field: Field<'_>) -> Result<Option<N>, Failure> {
        self.text(field)?
            .map(|text| text.parse().map_err(|_| field.error("must be a whole number in its range")))
            .transpose()
    }

    pub fn flag(&mut self, field: Field<'_>) -> Result<Option<bool>, Failure> {
        let read = |text: String| match Meaning::of_word(&text) {
            Meaning::Bool(flag) => Ok(flag),
            _ => Err(field.error("must be true or false")),
        };
        self.text(field)?.map(read).transpose()
    }

    /// Such as `1m30s`.
    pub fn seconds(&mut self, field: Field<'_>) -> Result<Option<i64>, Failure> {
        let read = |text: String| {
            let duration = text.parse::<jiff::SignedDuration>().ok().filter(|it| !it.is_negative());
            let seconds = duration.map(|it| it.as_secs_f64().ceil() as i64).or((text == "0").then_some(0));
            seconds.ok_or_else(|| field.error("must be a time such as 1m30s"))
        };
        self.text(field)?.map(read).transpose()
    }

    /// With its variables marked, for [`for_pod`], [`for_shell`] or [`shell_word`].
    pub fn template(&mut self, field: Field<'_>, text: &str) -> Result<String, Failure> {
        self.expand(field, text, false)
    }

    /// Each item of a list, as a template.
    pub fn templates(&mut self, list: Field<'_>) -> Result<Vec<String>, Failure> {
        list.items().into_iter().map(|item| self.template(item, item.text()?.unwrap_or_default())).collect()
    }

    /// Reads an `environment`.
    pub fn settings(&mut self, field: Field<'_>, env: &mut Env) -> Result<(), Failure> {
        for (item, name, value) in field.settings()? {
            if name.is_empty() || name.contains(|it: char| it == '=' || !(' '..='~').contains(&it)) {
                return Err(item.error("has a variable whose name is empty or not printable ASCII"));
            }
            let value = for_pod(&self.template(item, value.unwrap_or(&format!("${{{name}}}")))?);
            // A variable that is only passed on comes with the rest of `.env`.
            if value != format!("$({name})") {
                env.set(name, value);
            }
        }
        Ok(())
    }

    /// Whether the programs need `.env` to fill in what was read.
    pub fn refers_to_dotenv(&self) -> bool {
        self.uses.values().any(|used| matches!(used, Use::Referred | Use::Missing))
    }

    pub fn notes(&self) -> Vec<String> {
        let remarks = [
            (Use::WrittenOut, "written out with today's value"),
            (Use::Defaulted, "not in .env, so written out with its default"),
            (Use::Missing, "not in .env; add it there, for an App gets few of your shell's variables"),
        ];
        let note = |(wanted, remark): (Use, &str)| {
            let names: Vec<&str> =
                self.uses.iter().filter(|(_, used)| **used == wanted).map(|(name, _)| name.as_str()).collect();
            (!names.is_empty()).then(|| format!("{}: {remark}", names.join(", ")))
        };
        remarks.into_iter().filter_map(note).collect()
    }

    pub fn leave_notes(&self, app: &mut App) {
        self.notes().into_iter().for_each(|note| app.note(note));
    }
}

/// Pairs of text and the name of the variable that follows it, if any.
fn pieces(template: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut parts = template.split(MARK);
    std::iter::from_fn(move || Some((parts.next()?, parts.next())))
}

pub fn has_variables(template: &str) -> bool {
    template.contains(MARK)
}

/// For a Pod's `env`, `command` and `args`, where `$(NAME)` is a variable and `$$` is `$`.
pub fn for_pod(template: &str) -> String {
    let spell = |(text, name): (&str, Option<&str>)| {
        let is_ambiguous = text.contains("$$") || text.contains("$(") || text.ends_with('$') && name.is_some();
        let text = if is_ambiguous { text.replace('$', "$$") } else { text.into() };
        name.map_or(text.clone(), |name| format!("{text}$({name})"))
    };
    pieces(template).map(spell).collect()
}

/// A line for `sh`, which fills in nothing between single quotes.
pub fn for_shell(template: &str) -> String {
    let (mut line, mut quote, mut is_escaped) = (String::new(), None, false);
    for (text, name) in pieces(template) {
        for character in text.chars() {
            match (quote, character) {
                _ if is_escaped => is_escaped = false,
                (None | Some('"'), '\\') => is_escaped = true,
                (None, '"' | '\'') => quote = Some(character),
                _ if quote == Some(character) => quote = None,
                _ => {}
            }
        }
        line += text;
        line.extend(
            name.map(|name| if quote == Some('\'') { format!("'\"${{{name}}}\"'") } else { format!("${{{name}}}") }),
        );
    }
    line
}

/// One word for `sh`, whatever it holds.
pub fn shell_word(template: &str) -> String {
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let spell = |(text, name): (&str, Option<&str>)| {
        let text = if text.is_empty() && !template.is_empty() { String::new() } else { quoted(text) };
        name.map_or(text.clone(), |name| format!("{text}\"${name}\""))
    };
    pieces(template).map(spell).collect()
}
