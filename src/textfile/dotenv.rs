//! `.env` files, as Compose and the dotenv libraries write them. No error quotes a value.

use std::collections::{BTreeMap, HashMap};

use super::interpolation::{self, Variables, interpolate};

/// How many settings may each wait for one further down.
const MOST_WAITING: usize = 50;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DotenvError {
    #[error("line {0} is not of the form NAME=value")]
    NotASetting(usize),
    #[error("the quote that opens on line {0} is never closed")]
    OpenQuote(usize),
    #[error("line {0} goes on after its closing quote")]
    AfterQuote(usize),
    #[error("on line {0}, {1}")]
    Expansion(usize, String),
}

#[derive(Debug, PartialEq)]
pub struct Setting {
    pub name: String,
    /// With each `$` as it is written. `None` for a name alone, which takes its value from the environment.
    pub value: Option<String>,
    /// The value as `interpolate` takes it.
    template: String,
    pub line: usize,
    /// How other readers of such files would take `value` differently.
    pub surprise: Option<String>,
}

/// The settings in their order.
pub fn parse(text: &str) -> Result<Vec<Setting>, DotenvError> {
    let (mut settings, mut rest) = (Vec::new(), text.trim_start());
    let (mut number, mut counted) = (1, 0);
    while !rest.is_empty() {
        number += text[counted..text.len() - rest.len()].matches('\n').count();
        counted = text.len() - rest.len();
        let (line, mut next) = first_line(rest);
        if !line.starts_with('#') {
            let (start, after) = line.split_once(['=', ':']).map_or((line, None), |(name, value)| (name, Some(value)));
            let name =
                start.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).unwrap_or(start).trim();
            // A line that is a URL is no setting of `https`.
            let is_url = line[start.len()..].starts_with("://");
            if name.is_empty() || is_url || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
                return Err(DotenvError::NotASetting(number));
            }
            let mut setting =
                Setting { name: name.into(), value: None, template: String::new(), line: number, surprise: None };
            if let Some(after) = after {
                let from_value = rest[start.len() + 1..].trim_start_matches([' ', '\t']);
                let value;
                (value, setting.template, next) = if from_value.starts_with(['"', '\'']) {
                    // `'C:\dir\'` ends at its second quote, and `'Let\'s go'` at its third.
                    quoted(from_value, false, number)
                        .or_else(|error| quoted(from_value, true, number).or(Err(error)))?
                } else {
                    let comment = [" #", "\t#"].iter().filter_map(|mark| after.find(mark)).min();
                    let value = after[..comment.unwrap_or(after.len())].trim();
                    (value.to_owned(), value.replace("\\$", "$$"), next)
                };
                setting.surprise = surprise(name, &value, first_line(from_value).0, &settings);
                setting.value = Some(value);
            }
            settings.push(setting);
        }
        rest = next.trim_start();
    }
    Ok(settings)
}

pub struct Expanded {
    pub values: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

/// Gives each setting its value. A name means the last setting above, or else what `outside` gives, or else one below.
pub fn expand(settings: &[Setting], outside: &dyn Fn(&str) -> Option<String>) -> Result<Expanded, DotenvError> {
    let mut places = HashMap::<&str, Vec<usize>>::new();
    settings.iter().enumerate().for_each(|(at, setting)| places.entry(&setting.name).or_default().push(at));
    let (done, waiting, warnings) = Default::default();
    let mut expansion = Expansion { settings, outside, places, done, waiting, warnings, bytes: 0 };
    let mut values = BTreeMap::new();
    for (at, setting) in settings.iter().enumerate() {
        let value = expansion.value_at(at).map_err(|why| DotenvError::Expansion(setting.line, why))?;
        values.extend(value.map(|value| (setting.name.clone(), value)));
    }
    Ok(Expanded { values, warnings: expansion.warnings })
}

struct Expansion<'a> {
    settings: &'a [Setting],
    outside: &'a dyn Fn(&str) -> Option<String>,
    /// Where each name is set, in order.
    places: HashMap<&'a str, Vec<usize>>,
    done: HashMap<usize, Option<String>>,
    /// The settings that are being expanded, each for the one before it.
    waiting: Vec<usize>,
    warnings: Vec<String>,
    /// Of all values so far.
    bytes: usize,
}

impl Expansion<'_> {
    fn value_at(&mut self, at: usize) -> Result<Option<String>, String> {
        let setting = &self.settings[at];
        if let Some(known) = self.done.get(&at) {
            return Ok(known.clone());
        }
        if self.waiting.contains(&at) || self.waiting.len() >= MOST_WAITING {
            return Err(format!("{} leads back to itself, or through more than {MOST_WAITING} others", setting.name));
        }
        self.waiting.push(at);
        let value = if setting.value.is_some() {
            Some(interpolate(&setting.template, self)?)
        } else {
            (self.outside)(&setting.name)
        };
        self.waiting.pop();
        self.warnings.extend(value.is_none().then(|| format!("line {}: {NO_VALUE}", setting.line)));
        self.bytes += value.as_ref().map_or(0, String::len);
        if self.bytes > interpolation::LONGEST {
            return Err(format!("the values come to more than {} MiB", interpolation::LONGEST >> 20));
        }
        Ok(self.done.entry(at).or_insert(value).clone())
    }
}

/// The name is not quoted, since the line may be a password that has lost its own.
pub const NO_VALUE: &str = "this name has no value here or in the daemon's environment, and is left out";

impl Variables for Expansion<'_> {
    fn get(&mut self, name: &str) -> Result<Option<String>, String> {
        let (here, places) = (self.waiting[self.waiting.len() - 1], self.places.get(name).map_or(&[][..], |all| all));
        let above = places[..places.partition_point(|at| *at < here)].last().copied();
        let below = places.last().copied().filter(|at| *at > here && self.settings[here].name != name);
        match (above, (self.outside)(name), below) {
            (Some(at), ..) | (None, None, Some(at)) => self.value_at(at),
            (None, outside, _) => Ok(outside),
        }
    }

    /// Nor is this one, which may be the end of a password with a `$` in it.
    fn missing(&mut self, _: &str) -> String {
        let Setting { name, line, .. } = &self.settings[self.waiting[self.waiting.len() - 1]];
        self.warnings.push(format!(
            "line {line}: a `$` in {name} names a variable that is not set; for a dollar sign, use single quotes"
        ));
        String::new()
    }
}

/// `written` is the line from the value's start. Of the value, only the name of a variable is quoted.
fn surprise(name: &str, value: &str, written: &str, earlier: &[Setting]) -> Option<String> {
    let is_name = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let reference = |after: &str| match after.strip_prefix('{') {
        Some(braced) => braced
            .split(['}', ':'])
            .next()
            .filter(|it| is_name(it) && braced.contains('}'))
            .map(|it| format!("${{{it}}}")),
        None => earlier.iter().rev().take(200).find(|it| after.starts_with(&it.name)).map(|it| format!("${}", it.name)),
    };
    let is_literal = written.starts_with('\'') || written.contains("\\$");
    let is_quoted = written.starts_with(['"', '\'']);
    if let Some(reference) = value.split('$').skip(1).find_map(reference).filter(|_| !is_literal) {
        Some(format!(
            "`{reference}` in {name} is not expanded; write the value out, or put it in single quotes if it is meant so"
        ))
    } else if !is_quoted && value.len() > 1 && value.starts_with('`') && value.ends_with('`') {
        Some(format!("the backticks around {name} are part of its value; use single or double quotes"))
    } else if !is_quoted && value.len() < written.trim_end().len() && value.matches('"').count() % 2 == 1 {
        Some(format!("{name} ends at ` #`, which starts a comment; put the whole value in single quotes"))
    } else {
        None
    }
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The value in the quotes that `text` starts with, its template, and the lines that follow.
fn quoted(text: &str, escapes_quote: bool, line: usize) -> Result<(String, String, &str), DotenvError> {
    let mut characters = text.chars();
    let mut next = || characters.next().ok_or(DotenvError::OpenQuote(line));
    let (quote, mut value, mut template) = (next()?, String::new(), String::new());
    loop {
        let (piece, is_literal) = match next()? {
            character if character == quote => break,
            '\\' if quote == '"' || escapes_quote => match (quote, next()?) {
                ('"', 'n') => ("\n".into(), true),
                ('"', 'r') => ("\r".into(), true),
                ('"', 't') => ("\t".into(), true),
                ('"', escaped @ ('"' | '\\' | '$')) | ('\'', escaped @ '\'') => (escaped.to_string(), true),
                (_, other) => (format!("\\{other}"), true),
            },
            character => (character.to_string(), quote == '\''),
        };
        value += &piece;
        template += &if is_literal { piece.replace('$', "$$") } else { piece };
    }
    match first_line(characters.as_str()) {
        (trailing, rest) if trailing.trim().is_empty() || trailing.trim_start().starts_with('#') => {
            Ok((value, template, rest))
        }
        _ => Err(DotenvError::AfterQuote(line)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_read_in_their_usual_forms() {
        let cases = [
            ("# note\n\n  A = b c  \n", "b c"),
            ("export A=x#y=z # note", "x#y=z"),
            ("A=", ""),
            ("A: x:y=z", "x:y=z"),
            (r"A='Let\'s go'", "Let's go"),
            ("A='C:\\dir\\'\n# it's", "C:\\dir\\"),
            ("A= # note", ""),
            ("A=$HOME", "$HOME"),
            ("A='x \\n # y' # note", "x \\n # y"),
            ("A=\"one\ntwo\\n\\\"C:\\dir\"", "one\ntwo\n\"C:\\dir"),
        ];
        for (text, value) in cases {
            let settings: Vec<_> =
                parse(text).unwrap().into_iter().map(|it| (it.name, it.value, it.surprise)).collect();
            assert_eq!(settings, [("A".into(), Some(value.into()), None)], "{text:?}");
        }
    }

    #[test]
    fn what_other_readers_would_take_differently_is_named_with_its_line() {
        let text = "export\tA=1\nB=${A}\n\nC=\"x$A\"\nD=`a b`\nE={\"c\":\"red #1\"}\nF='${A}'\nG=pa$sword # a \" note";
        let lines: Vec<_> = parse(text).unwrap().iter().filter(|it| it.surprise.is_some()).map(|it| it.line).collect();
        assert_eq!(lines, [2, 4, 5, 6]);
    }

    fn expanded(text: &str) -> Result<Expanded, DotenvError> {
        expand(&parse(text)?, &|name| (name == "SHELLS").then(|| "outer".into()))
    }

    #[test]
    fn variables_are_expanded_as_compose_documents_and_from_further_down() {
        for (text, value) in [
            ("B=b\nA=$B-${B}-\"$B\"", "b-b-\"b\""),
            ("B=b\nA='$B ${B}'", "$B ${B}"),
            ("A=\"pa$$word \\$B $ $1\"", "pa$word $B $ $1"),
            ("E=\nA=${E:-d}|${E-d}|${E:+r}|${E+r}|${N-${E:-deep}}|${N+r}", "d|||r|deep|"),
            ("A=${SHELLS:?}", "outer"),
            ("SHELLS\nA=$SHELLS", "outer"),
            ("A=1\nA=${A}2", "12"),
            ("A=${URL}/v1\nURL=//$HOST\nHOST=h", "//h/v1"),
        ] {
            let Expanded { values, warnings } = expanded(text).unwrap();
            assert_eq!((values["A"].as_str(), warnings), (value, vec![]), "{text:?}");
        }
    }

    #[test]
    fn what_cannot_be_expanded_is_named_without_its_value() {
        let warnings = expanded("A=pa$hunter\nhunter2").unwrap().warnings;
        assert!(warnings.len() == 2 && warnings[1].starts_with("line 2") && !warnings.concat().contains("hunter"));
        let doubling = (1..40).map(|n| format!("A{n}=$A{0}$A{0}\n", n - 1)).collect::<String>();
        for (text, part) in [
            ("\nA=${B:?ask Ann}", "on line 2, B is required, and is not set: ask Ann"),
            ("A=${B/x/y}", "takes a name"),
            ("A=${B", "never closed"),
            ("A=$B\nB=$A", "leads back to itself"),
            (&format!("A0=x\n{doubling}"), "more than 1 MiB"),
        ] {
            assert!(expanded(text).err().unwrap().to_string().contains(part), "{text:.40}");
        }
    }

    #[test]
    fn errors_name_the_line() {
        assert_eq!(parse("A=1\n\nhunter 2\n"), Err(DotenvError::NotASetting(3)));
        assert_eq!(parse("A='1\n2'\nB=\"x\nC=3"), Err(DotenvError::OpenQuote(3)));
        assert_eq!(parse("A='it's'"), Err(DotenvError::AfterQuote(1)));
    }
}
