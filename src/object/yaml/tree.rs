//! A document as it was typed: each scalar keeps its spelling and each key its place, so that a schema can decide
//! later what `1.10` means and an error can point at its line.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;

use base64::Engine;
use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::scalar::Meaning;
use super::{Fault, MAX_ALIAS_BYTES, MAX_DEPTH, YamlError};

#[derive(Clone, Debug)]
pub struct Node {
    /// A byte offset into the text. Where the parser doesn't tell, it is that of the nearest word before.
    pub at: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Null,
    Scalar { text: String, meaning: Meaning },
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub at: usize,
    pub value: Node,
    /// Whether the key is `<<` without quotes.
    merges: bool,
}

impl Node {
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        match &self.content {
            Content::Map(entries) => entries.iter().find(|entry| entry.key == key),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Serde hands numbers and booleans over without their text, which a second reading supplies.
    pub fn lacks_spelling(&self) -> bool {
        match &self.content {
            Content::Null => false,
            Content::Scalar { text, meaning } => text.is_empty() && *meaning != Meaning::Text,
            Content::List(items) => items.iter().any(Node::lacks_spelling),
            Content::Map(entries) => entries.iter().any(|entry| entry.value.lacks_spelling()),
        }
    }

    /// Refuses duplicate keys and replaces each `<<` with the entries that it stands for.
    pub fn resolve_keys(&mut self) -> Result<(), YamlError> {
        match &mut self.content {
            Content::List(items) => items.iter_mut().try_for_each(Node::resolve_keys),
            Content::Map(entries) => {
                entries.iter_mut().try_for_each(|entry| entry.value.resolve_keys())?;
                refuse_duplicates(entries)?;
                if entries.iter().any(|entry| entry.merges) {
                    *entries = merged(std::mem::take(entries))?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

const MERGE: &str = "<<";

fn refuse_duplicates(entries: &[Entry]) -> Result<(), YamlError> {
    let mut seen = foldhash::HashSet::default();
    match entries.iter().find(|entry| !entry.merges && !seen.insert(entry.key.as_str())) {
        Some(entry) => Err(YamlError::new(Fault::DuplicateKey(entry.key.clone()), entry.at)),
        None => Ok(()),
    }
}

/// As in kubectl, whatever comes later wins, except that the first map of a `<<: [*a, *b]` does.
fn merged(entries: Vec<Entry>) -> Result<Vec<Entry>, YamlError> {
    let mut flat = Vec::new();
    for entry in entries {
        if !entry.merges {
            flat.push(entry);
            continue;
        }
        let sources = match entry.value.content {
            Content::List(items) => items,
            _ => vec![entry.value],
        };
        for source in sources.into_iter().rev() {
            let Content::Map(entries) = source.content else { return Err(YamlError::new(Fault::BadMerge, entry.at)) };
            flat.extend(entries);
        }
    }
    let last: HashMap<String, usize> = flat.iter().enumerate().map(|(i, entry)| (entry.key.clone(), i)).collect();
    Ok(flat.into_iter().enumerate().filter(|(i, entry)| last[&entry.key] == *i).map(|(_, entry)| entry).collect())
}

/// What the visitors of one text share. serde_yaml gives no positions, but a scalar that it borrows from the text
/// reveals its offset by its address.
pub struct ParseState<'t> {
    text: &'t str,
    /// The offset of the last scalar that could be located.
    cursor: Cell<usize>,
    /// How many more bytes the tree may take, which is what stops an alias bomb.
    budget: Cell<usize>,
    /// Why a visitor failed, which serde's error type can't carry.
    fault: RefCell<Option<YamlError>>,
}

/// What a node counts for against the limit on aliases, beside its text.
const NODE_COST: usize = 64;

impl<'t> ParseState<'t> {
    pub fn new(text: &'t str) -> Self {
        // Without aliases no text holds more nodes than bytes.
        let budget = Cell::new(MAX_ALIAS_BYTES + text.len() * NODE_COST / 2);
        Self { text, cursor: Cell::new(0), budget, fault: RefCell::new(None) }
    }

    pub fn root(&self) -> TreeSeed<'_, 't> {
        TreeSeed { reading: self, depth: 0 }
    }

    /// The fault behind a serde error that a visitor raised.
    pub fn take_fault(&self) -> Option<YamlError> {
        self.fault.take()
    }

    fn fail<E: de::Error>(&self, fault: Fault) -> E {
        self.fault.replace(Some(YamlError::new(fault, self.cursor.get())));
        E::custom("refused")
    }

    fn locate(&self, word: &str) -> Option<usize> {
        let at = word.as_ptr().addr().checked_sub(self.text.as_ptr().addr()).filter(|at| *at <= self.text.len())?;
        self.cursor.set(at);
        Some(at)
    }

    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        let left = self.budget.get().checked_sub(NODE_COST + bytes).ok_or_else(|| self.fail(Fault::AliasesTooLarge))?;
        self.budget.set(left);
        Ok(())
    }

    /// Whether the word at this place has neither quotes nor a tag, such as `!!str`, in front.
    fn is_bare(&self, at: usize) -> bool {
        let before = &self.text[..at];
        let previous = before.trim_end_matches([' ', '\t']).rsplit([' ', '\t', '\n', '[', ',']).next();
        !before.ends_with(['"', '\'']) && !previous.is_some_and(|word| word.starts_with('!'))
    }

    /// Most numbers and booleans stand right behind their key in their usual spelling, which spares the second reading.
    fn spell(&self, entry: &mut Entry) {
        let usual = match &entry.value.content {
            Content::Scalar { text, meaning: Meaning::Int(number) } if text.is_empty() => number.to_string(),
            Content::Scalar { text, meaning: Meaning::Bool(flag) } if text.is_empty() => flag.to_string(),
            _ => return,
        };
        let behind_key = self.text.get(entry.at..).and_then(|rest| rest.strip_prefix(&entry.key)?.strip_prefix(": "));
        let behind_value = behind_key.and_then(|rest| rest.strip_prefix(&usual));
        if behind_value.is_some_and(|rest| rest.is_empty() || rest.starts_with(['\n', ' ', ',', '}']))
            && let Content::Scalar { text, .. } = &mut entry.value.content
        {
            (*text, entry.value.at) = (usual, entry.at + entry.key.len() + ": ".len());
        }
    }

    /// Serde drops the `!!binary` tag, so it is looked for behind the key.
    fn decode_binary<E: de::Error>(&self, entry: &mut Entry) -> Result<(), E> {
        let after = self.text.get(entry.at + entry.key.len()..).unwrap_or_default();
        let tagged = after.trim_start_matches(['"', '\'', ':', ' ']).starts_with("!!binary");
        if let (true, Content::Scalar { text, .. }) = (tagged, &mut entry.value.content) {
            let encoded: String = text.split_whitespace().collect();
            let bytes = base64::engine::general_purpose::STANDARD.decode(encoded).ok();
            *text = bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| self.fail(Fault::BadBinary))?;
        }
        Ok(())
    }
}

/// The first reading, which builds the tree.
#[derive(Clone, Copy)]
pub struct TreeSeed<'r, 't> {
    reading: &'r ParseState<'t>,
    depth: usize,
}

impl TreeSeed<'_, '_> {
    fn scalar<E: de::Error>(self, text: &str, meaning: Meaning) -> Result<Node, E> {
        self.reading.spend(text.len())?;
        if matches!(meaning, Meaning::Float(float) if !float.is_finite()) {
            return Err(self.reading.fail(Fault::NotFinite));
        }
        Ok(Node { at: self.reading.cursor.get(), content: Content::Scalar { text: text.to_owned(), meaning } })
    }

    fn inner<E: de::Error>(self) -> Result<Self, E> {
        self.reading.spend(0)?;
        if self.depth == MAX_DEPTH {
            return Err(self.reading.fail(Fault::TooDeep));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for TreeSeed<'_, '_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Node, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for TreeSeed<'_, '_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.reading.spend(0)?;
        Ok(Node { at: self.reading.cursor.get(), content: Content::Null })
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Node, E> {
        self.scalar("", Meaning::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Node, E> {
        self.scalar("", Meaning::Int(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Node, E> {
        self.scalar("", i64::try_from(value).map_or(Meaning::Float(value as f64), Meaning::Int))
    }

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<Node, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<Node, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Node, E> {
        self.scalar("", Meaning::of_float(value))
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Node, E> {
        let meaning = match (self.reading.locate(word), Meaning::of_word(word)) {
            (Some(at), meaning) if meaning != Meaning::Text && self.reading.is_bare(at) => meaning,
            _ => Meaning::Text,
        };
        self.scalar(word, meaning)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let (inner, at, mut items) = (self.inner()?, self.reading.cursor.get(), Vec::new());
        while let Some(item) = list.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Node { at: items.first().map_or(at, |item| item.at), content: Content::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let (inner, at, mut entries) = (self.inner()?, self.reading.cursor.get(), Vec::new());
        while let Some((key, at)) = map.next_key_seed(ScalarSeed(self.reading))? {
            self.reading.spend(key.len())?;
            let merges = key == MERGE && self.reading.text[at..].starts_with(MERGE) && self.reading.is_bare(at);
            let mut entry = Entry { key, at, merges, value: map.next_value_seed(inner)? };
            self.reading.decode_binary(&mut entry)?;
            self.reading.spell(&mut entry);
            entries.push(entry);
        }
        Ok(Node { at: entries.first().map_or(at, |entry| entry.at), content: Content::Map(entries) })
    }

    /// A value with a tag of the user's own, such as `!foo bar`. The tag is ignored.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Node, A::Error> {
        tagged.variant::<IgnoredAny>()?.1.newtype_variant_seed(self)
    }
}

/// A scalar as typed, with its place.
struct ScalarSeed<'r, 't>(&'r ParseState<'t>);

impl<'de> DeserializeSeed<'de> for ScalarSeed<'_, '_> {
    type Value = (String, usize);

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for ScalarSeed<'_, '_> {
    type Value = (String, usize);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(super::WANTED_KEY)
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Self::Value, E> {
        self.0.locate(word);
        Ok((word.to_owned(), self.0.cursor.get()))
    }
}

/// The second reading. It knows from the first where the numbers and booleans are, and asks for them as text.
pub struct SpellingSeed<'n, 'r, 't>(pub &'n mut Node, pub &'r ParseState<'t>);

impl<'de> DeserializeSeed<'de> for SpellingSeed<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        match &mut self.0.content {
            Content::List(_) => parser.deserialize_seq(self),
            Content::Map(_) => parser.deserialize_map(self),
            Content::Scalar { text, meaning } if text.is_empty() && *meaning != Meaning::Text => {
                (*text, self.0.at) = ScalarSeed(self.1).deserialize(parser)?;
                Ok(())
            }
            _ => parser.deserialize_ignored_any(IgnoredAny).map(drop),
        }
    }
}

impl<'de> Visitor<'de> for SpellingSeed<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("what the first reading found")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Content::List(items) = &mut self.0.content else { return Ok(()) };
        items.iter_mut().try_for_each(|item| list.next_element_seed(SpellingSeed(item, self.1)).map(drop))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Content::Map(entries) = &mut self.0.content else { return Ok(()) };
        for entry in entries {
            map.next_key::<IgnoredAny>()?;
            map.next_value_seed(SpellingSeed(&mut entry.value, self.1))?;
        }
        Ok(())
    }
}
