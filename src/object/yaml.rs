//! Reads YAML and JSON text as kubectl does, within limits, into values or into trees that remember their spelling.
//!
//! No error quotes a value of the text, which may be a secret.

mod json;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;
mod write;

use foldhash::HashSet;
use serde::de::DeserializeSeed;

use super::{Map, Value, work};
pub use scalar::Meaning;
pub use tree::{Content, Node};
use tree::{ParseState, SpellingSeed};
pub use write::{render, render_while};

/// Maps and lists within each other. The deepest CustomResourceDefinitions in use have about forty levels.
pub const MAX_DEPTH: usize = 100;
/// What aliases may add to a text.
pub const MAX_ALIAS_BYTES: usize = 16 << 20;

const WANTED_KEY: &str = "a key";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error("a tab is used for indentation")]
    Tab,
    #[error("a no-break space stands where YAML needs a plain one")]
    NoBreakSpace,
    #[error("this line is a Markdown code fence")]
    Fence,
    #[error("`//` starts no comment in YAML or JSON")]
    Slashes,
    #[error("a value without quotes cannot start with `{0}`")]
    BareSign(char),
    #[error("a key is a map or a list")]
    ComplexKey,
    #[error("the key `{0}` appears twice")]
    DuplicateKey(String),
    #[error("an alias names no anchor of this document")]
    UnknownAnchor,
    #[error("the anchor `{0}` is defined twice")]
    RedefinedAnchor(String),
    #[error("`<<` is given something other than maps")]
    BadMerge,
    #[error("a value does not fit its tag")]
    BadTag,
    #[error("a `!!binary` value is not base64 of UTF-8 text")]
    BadBinary,
    #[error("a number is infinite or not a number")]
    NotFinite,
    #[error("maps and lists are nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("aliases expand beyond the limit of {} MiB, or of 100 uses for each value written", MAX_ALIAS_BYTES >> 20)]
    AliasesTooLarge,
    #[error("there is more than one document")]
    SeveralDocuments,
}

impl Fault {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Syntax(problem) if problem.starts_with("mapping values are not allowed") => {
                "check the indentation here and just above, and quote a value that holds `: `"
            }
            Self::Syntax(_) => "check the indentation, quotes and brackets here and just above",
            Self::Tab => "indent with spaces",
            Self::NoBreakSpace => "retype the spaces on this line; they come from copying a web page",
            Self::Fence => "remove the lines that start with ```",
            Self::Slashes => "start it with `#`, or remove it",
            Self::BareSign(_) => "put the whole value in quotes",
            Self::ComplexKey => "quote a value that starts with `{`, and fill in any `{{ template }}` first",
            Self::DuplicateKey(_) => "remove one of them; between two objects, put a line with `---`",
            Self::UnknownAnchor => "define it with `&name` above, after the last `---`, or quote the value",
            Self::RedefinedAnchor(_) => "give this one another name",
            Self::BadMerge => "write `<<: *name` or `<<: [*first, *second]`",
            Self::BadTag => "remove the `!!` tag",
            Self::BadBinary => "remove the tag, and put the base64 in a Secret's `data` or a ConfigMap's `binaryData`",
            Self::NotFinite => "quote it if it is meant as text",
            Self::TooDeep => "flatten it, or look for an alias inside its own anchor",
            Self::AliasesTooLarge => "use fewer aliases within aliases",
            Self::SeveralDocuments => "give one document at a time",
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}, column {column}: {fault}; {}", fault.remedy())]
pub struct YamlError {
    pub fault: Fault,
    /// A byte offset into the text.
    pub at: usize,
    pub line: usize,
    pub column: usize,
}

impl YamlError {
    fn new(fault: Fault, at: usize) -> Self {
        Self { fault, at, line: 0, column: 0 }
    }

    fn placed_in(self, text: &str) -> Self {
        let at = text.floor_char_boundary(self.at);
        let (line, column) = line_and_column(text, at);
        Self { at, line, column, ..self }
    }
}

/// Both count from one.
pub fn line_and_column(text: &str, at: usize) -> (usize, usize) {
    work::count(at);
    let before = &text[..text.floor_char_boundary(at)];
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (before.matches('\n').count() + 1, before[start..].chars().count() + 1)
}

/// Every document of the text that isn't empty.
pub fn read_all(text: &str) -> Result<Vec<Value>, YamlError> {
    Ok(documents(without_bom(text))?.iter().map(Node::to_value).collect())
}

/// The text's only document, or null if it has none.
pub fn read_one(text: &str) -> Result<Value, YamlError> {
    let text = without_bom(text);
    match documents(text)?.as_slice() {
        [] => Ok(Value::Null),
        [only] => Ok(only.to_value()),
        [_, second, ..] => Err(YamlError::new(Fault::SeveralDocuments, second.at).placed_in(text)),
    }
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// Every document that isn't empty, as typed.
pub fn documents(text: &str) -> Result<Vec<Node>, YamlError> {
    work::count(text.len());
    let read = || {
        let mut documents = json::documents(text).map_or_else(|| yaml_documents(text), Ok)?;
        documents.retain(|document| !matches!(document.content, Content::Null));
        documents.iter_mut().try_for_each(Node::resolve_keys)?;
        Ok(documents)
    };
    read().map_err(|error: YamlError| error.placed_in(text))
}

fn yaml_documents(text: &str) -> Result<Vec<Node>, YamlError> {
    refuse_deep_brackets(text)?;
    let mut documents = parse_trees(text)?;
    refuse_redefined_anchors(text)?;
    if documents.iter().any(Node::lacks_spelling) {
        let reading = ParseState::new(text);
        for (document, parser) in documents.iter_mut().zip(serde_yaml::Deserializer::from_str(text)) {
            SpellingSeed(document, &reading).deserialize(parser).map_err(|error| explain(&error, text))?;
        }
    }
    Ok(documents)
}

fn parse_trees(text: &str) -> Result<Vec<Node>, YamlError> {
    work::count(text.len());
    let reading = ParseState::new(text);
    // Collecting stops at the first error, which the iterator would repeat for ever.
    let documents = serde_yaml::Deserializer::from_str(text).map(|parser| reading.root().deserialize(parser));
    documents.collect::<Result<_, _>>().map_err(|error| reading.take_fault().unwrap_or_else(|| explain(&error, text)))
}

fn explain(error: &serde_yaml::Error, text: &str) -> YamlError {
    let (message, at) =
        (error.to_string(), text.floor_char_boundary(error.location().map_or(0, |place| place.index())));
    let problem = message.split(" at line ").next().and_then(|start| start.split(" at position ").next());
    if let Some(space) = no_break_space_near(text, at) {
        return YamlError::new(Fault::NoBreakSpace, space);
    }
    let fault = match problem.unwrap_or_default() {
        "unknown anchor" => Fault::UnknownAnchor,
        "repetition limit exceeded" => Fault::AliasesTooLarge,
        "recursion limit exceeded" => Fault::TooDeep,
        problem if problem.ends_with(WANTED_KEY) => Fault::ComplexKey,
        _ if message.contains("invalid value") || message.contains("invalid type") => Fault::BadTag,
        problem if text[at..].starts_with('\t') || problem.contains("tab character") => Fault::Tab,
        _ if text[at..].starts_with("```") => Fault::Fence,
        _ if message.contains("while scanning an alias") => {
            return YamlError::new(Fault::BareSign('*'), text[..at].rfind('*').unwrap_or(at));
        }
        "found character that cannot start any token" if text[at..].starts_with(['@', '`', '%']) => {
            Fault::BareSign(text.as_bytes()[at].into())
        }
        _ => match slashes_before(text, at) {
            Some(slashes) => return YamlError::new(Fault::Slashes, slashes),
            None => Fault::Syntax(message.clone()),
        },
    };
    // The parser gives the place of a forbidden character in its message only.
    let position = message.rsplit_once(" at position ").and_then(|(_, position)| position.parse().ok());
    YamlError::new(fault, position.unwrap_or(at))
}

/// One after a colon or a dash, or as indentation, on the line of `at` or the one before.
fn no_break_space_near(text: &str, at: usize) -> Option<usize> {
    let start = text[..at].rmatch_indices('\n').nth(1).map_or(0, |(newline, _)| newline);
    let end = text[at..].find('\n').map_or(text.len(), |length| at + length);
    let mut spaces = text[start..end].match_indices('\u{a0}').map(|(offset, _)| start + offset);
    spaces.find(|space| text[..*space].trim_end_matches(' ').ends_with([':', '-', '\n']))
}

/// The parser takes such a comment for text, and stumbles up to two lines later.
fn slashes_before(text: &str, at: usize) -> Option<usize> {
    let start = text[..at].rmatch_indices('\n').nth(2).map_or(0, |(newline, _)| newline);
    let mut slashes = text[start..at].match_indices("//").map(|(offset, _)| start + offset);
    slashes.find(|slash| text[..*slash].trim_end_matches(' ').chars().next_back().is_none_or(|c| "\n,{[".contains(c)))
}

/// The parser's time grows with the square of the depth of brackets, and it reads a whole document before a visitor
/// can refuse it. So where many are open, the text up to there is read first: they may well be inside strings.
fn refuse_deep_brackets(text: &str) -> Result<(), YamlError> {
    let (mut open, mut suspicious) = (0usize, 4 * MAX_DEPTH);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            _ => continue,
        }
        if open == suspicious {
            // The parser holds tokens back until the line ends, as any of them may turn out to be a key.
            match parse_trees(&format!("{}\n", &text[..at])) {
                Err(error) if error.fault == Fault::TooDeep => return Err(error),
                _ => suspicious *= 2,
            }
        }
    }
    Ok(())
}

/// serde_yaml gives a redefined anchor and the next new one the same number, so that aliases get the wrong value.
fn refuse_redefined_anchors(text: &str) -> Result<(), YamlError> {
    // Each `&name` that is repeated and has a `*name`. Most of them are in strings, such as source code.
    let (mut suspects, mut start) = (Vec::new(), 0);
    for document in text.split_inclusive("\n---") {
        let mut defined = HashSet::default();
        let anchors =
            names_after('&', document).filter(|(at, _)| document[..*at].ends_with([' ', '\t', '\n', '[', '{', ',']));
        let repeated: Vec<_> = anchors.filter(|(_, name)| !defined.insert(*name)).collect();
        if !repeated.is_empty() {
            let aliased: HashSet<&str> = names_after('*', document).map(|(_, name)| name).collect();
            suspects.extend(
                repeated.into_iter().filter(|(_, name)| aliased.contains(name)).map(|(at, name)| (start + at, name)),
            );
        }
        start += document.len();
    }
    if suspects.is_empty() {
        return Ok(());
    }
    // No token can start with `@`, while strings and comments may hold one. So with an `@` for each suspect's `&`, one
    // more parse fails at the first that really is an anchor.
    let mut probe = text.to_owned();
    suspects.iter().for_each(|(at, _)| probe.replace_range(*at..=*at, "@"));
    let Err(error) = parse_trees(&probe) else { return Ok(()) };
    let (at, name) = suspects[suspects.partition_point(|(at, _)| *at <= error.at).saturating_sub(1)];
    Err(YamlError::new(Fault::RedefinedAnchor(name.to_owned()), at))
}

/// Each place of `sign` that a name follows, with that name.
fn names_after(sign: char, text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices(sign).filter_map(|(at, _)| {
        let name = text[at + 1..].split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_').next()?;
        (!name.is_empty()).then_some((at, name))
    })
}

impl Node {
    /// The value as kubectl would send it.
    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Scalar { text, meaning: Meaning::Text } => text.as_str().into(),
            Content::Scalar { meaning: Meaning::Bool(value), .. } => (*value).into(),
            Content::Scalar { meaning: Meaning::Int(value), .. } => (*value).into(),
            Content::Scalar { meaning: Meaning::Float(value), .. } => (*value).into(),
            Content::List(items) => items.iter().map(Node::to_value).collect(),
            Content::Map(entries) => {
                entries.iter().map(|entry| (entry.key.as_str(), entry.value.to_value())).collect::<Map>().into()
            }
        }
    }
}
