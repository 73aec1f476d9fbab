//! What is known about a value without running the script.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::part::Part;
use super::syntax::{FileId, Spot};
use crate::kinds::Form;

/// In a text, it stands for a piece that is only known as the script runs.
pub const HOLE: &str = "\u{1}";

/// A shape with more nodes than this, or more texts, is given up on. A script can double one with each line.
const HEAVIEST: u32 = 5000;
const MOST_TEXTS: usize = 128;
const LONGEST_TUPLE: usize = 8;
const MOST_SPLICED: usize = 8;
const LONGEST_SPLICED: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sort {
    Unit,
    Flag,
    Number,
    Text,
    Quantity,
    List,
    Map,
}

/// All that a value may be, taken together. The default is that of a value which never comes to be.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    /// A bit for each `Sort` of value that the script may have made itself.
    sorts: u8,
    /// Each with the place where it is written.
    pub texts: BTreeMap<Rc<str>, Option<Spot>>,
    /// What the script has put into a map under keys that are known, and under any others.
    pub fields: BTreeMap<Rc<str>, Field>,
    pub others: Option<Rc<Shape>>,
    /// What it has put into a list.
    pub items: Option<Rc<Shape>>,
    /// The same by position, as long as the list is as it was written. A short list often stands for a pair or a row.
    pub positions: Vec<Rc<Shape>>,
    /// The parts of stored objects that it may be.
    pub parts: BTreeSet<Part>,
    pub functions: BTreeSet<Function>,
    /// The call that gave this `()`, if that call does its work in place, as `trim` does.
    pub void: Option<(Spot, Rc<str>)>,
    /// It may be anything at all.
    pub is_unknown: bool,
    /// How many nodes it has. Only `kept` sets it.
    weight: u32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    pub shape: Rc<Shape>,
    /// Where the key is written.
    pub spot: Option<Spot>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    pub file: FileId,
    pub name: Rc<str>,
    /// Its first arguments, which for a closure are the variables that it captured.
    pub bound: Vec<Rc<Shape>>,
}

impl Shape {
    pub fn unknown() -> Self {
        Self { is_unknown: true, ..Self::default() }
    }

    pub fn of(sort: Sort) -> Self {
        if sort == Sort::Text { Self::text(HOLE, None) } else { Self { sorts: 1 << sort as u8, ..Self::default() } }
    }

    pub fn text(text: &str, spot: Option<Spot>) -> Self {
        Self { sorts: 1 << Sort::Text as u8, texts: [(text.into(), spot)].into(), ..Self::default() }
    }

    pub fn list(items: Self) -> Self {
        Self { items: Some(items.kept()), ..Self::of(Sort::List) }
    }

    pub fn tuple(items: Vec<Self>) -> Self {
        let positions = items.iter().filter(|_| items.len() <= LONGEST_TUPLE).cloned().map(Self::kept).collect();
        Self { positions, ..Self::list(items.into_iter().collect()) }
    }

    pub fn entry(key: &str, spot: Option<Spot>, value: Self) -> Self {
        Self { fields: [(key.into(), Field { shape: value.kept(), spot })].into(), ..Self::of(Sort::Map) }
    }

    /// A map that the host makes.
    pub fn record<const N: usize>(fields: [(&str, Self); N]) -> Self {
        fields.into_iter().map(|(key, value)| Self::entry(key, None, value)).collect()
    }

    /// A map that has `value` under any of these keys.
    pub fn keyed(keys: &Self, value: &Self) -> Self {
        let named = keys.texts.iter().filter(|(key, _)| &***key != HOLE);
        let others = keys.has_unknown_text().then(|| value.clone().kept());
        let all = named.map(|(key, spot)| Self::entry(key, *spot, value.clone()));
        all.chain([Self { others, ..Self::of(Sort::Map) }]).collect()
    }

    pub fn functions(functions: impl IntoIterator<Item = Function>) -> Self {
        Self { functions: functions.into_iter().collect(), ..Self::default() }
    }

    pub fn void(spot: Spot, function: &str) -> Self {
        Self { void: Some((spot, function.into())), ..Self::of(Sort::Unit) }
    }

    pub fn of_part(part: Part) -> Self {
        let is_unknown = matches!(part.schema().form, Form::Any);
        Self { parts: [part].into_iter().filter(|_| !is_unknown).collect(), is_unknown, ..Self::default() }
    }

    /// Ready to be put inside another.
    pub fn kept(mut self) -> Rc<Self> {
        let bound = self.functions.iter().flat_map(|function| &function.bound);
        let inner = self.fields.values().map(|field| &field.shape).chain(&self.others).chain(&self.items);
        let inner = inner.chain(&self.positions).chain(bound);
        self.weight = 1 + inner.map(|shape| shape.weight).sum::<u32>();
        Rc::new(if self.weight > HEAVIEST { Self::unknown() } else { self })
    }

    pub fn join(&mut self, other: &Self) {
        fn joined(ours: &mut Rc<Shape>, theirs: &Rc<Shape>) {
            if !Rc::ptr_eq(ours, theirs) {
                *ours = (**ours).clone().with(theirs).kept();
            }
        }
        match (self.items.is_some(), other.items.is_some()) {
            (_, false) => {}
            (false, true) => self.positions.clone_from(&other.positions),
            _ if self.positions.len() != other.positions.len() => self.positions.clear(),
            _ => self.positions.iter_mut().zip(&other.positions).for_each(|(ours, theirs)| joined(ours, theirs)),
        }
        self.sorts |= other.sorts;
        self.is_unknown |= other.is_unknown;
        self.void = self.void.take().or_else(|| other.void.clone());
        self.parts.extend(other.parts.iter().cloned());
        self.functions.extend(other.functions.iter().cloned());
        other.texts.iter().for_each(|(text, spot)| _ = self.texts.entry(text.clone()).or_insert(*spot));
        if self.texts.len() > MOST_TEXTS {
            self.forget_texts();
        }
        for (name, theirs) in &other.fields {
            let ours = self.fields.entry(name.clone()).or_insert_with(|| theirs.clone());
            ours.spot = ours.spot.or(theirs.spot);
            joined(&mut ours.shape, &theirs.shape);
        }
        for (ours, theirs) in [(&mut self.others, &other.others), (&mut self.items, &other.items)] {
            theirs.iter().for_each(|theirs| joined(ours.get_or_insert_with(|| theirs.clone()), theirs));
        }
    }

    pub fn with(mut self, other: &Self) -> Self {
        self.join(other);
        self
    }

    pub fn forget_texts(&mut self) {
        if !self.texts.is_empty() {
            self.texts = Self::of(Sort::Text).texts;
        }
    }

    /// Whether the script may have made a value of this sort, or the store may hold one here.
    pub fn may_be(&self, sort: Sort) -> bool {
        self.is_made(sort) || self.parts.iter().any(|part| part.sorts().contains(&sort))
    }

    pub fn is_made(&self, sort: Sort) -> bool {
        self.sorts & 1 << sort as u8 != 0
    }

    /// The sorts that it may be besides `()`. `None` if they are not known.
    pub fn known_sorts(&self) -> Option<Vec<Sort>> {
        let all = [Sort::Flag, Sort::Number, Sort::Text, Sort::Quantity, Sort::List, Sort::Map];
        (!self.is_unknown && self.functions.is_empty()).then(|| all.into_iter().filter(|it| self.may_be(*it)).collect())
    }

    /// Whether it is of this sort, unless it is `()`.
    pub fn is(&self, sort: Sort) -> bool {
        self.known_sorts().is_some_and(|sorts| sorts == [sort])
    }

    pub fn is_unset(&self) -> bool {
        self.known_sorts().is_some_and(|sorts| sorts.is_empty())
    }

    /// The texts that are known from end to end.
    pub fn whole_texts(&self) -> impl Iterator<Item = (&str, Option<Spot>)> {
        self.texts.iter().filter(|(text, _)| !text.contains(HOLE)).map(|(text, spot)| (&**text, *spot))
    }

    pub fn has_unknown_text(&self) -> bool {
        self.is_unknown
            || self.texts.keys().any(|text| text.contains(HOLE))
            || self.parts.iter().any(|part| part.sorts().contains(&Sort::Text))
    }

    /// The texts of this and then of `next`, as one.
    pub fn spliced(&self, next: &Self) -> Self {
        let pieces = |shape: &Self| {
            let is_known = shape.is(Sort::Text) && shape.parts.is_empty() && !shape.is_made(Sort::Unit);
            if is_known && shape.texts.len() <= MOST_SPLICED { shape.texts.clone() } else { Self::of(Sort::Text).texts }
        };
        let (starts, ends) = (pieces(self), pieces(next));
        let mut all = Self::default();
        for ((start, first), (end, second)) in starts.iter().flat_map(|start| ends.iter().map(move |end| (start, end)))
        {
            let end = if start.len() + end.len() > LONGEST_SPLICED { HOLE } else { end };
            let end = if start.ends_with(HOLE) { end.trim_start_matches(HOLE) } else { end };
            all.join(&Self::text(&format!("{start}{end}"), first.filter(|_| !start.is_empty()).or(*second)));
        }
        all
    }

    pub fn field(&self, name: &str) -> Self {
        let made = self.fields.get(name).map(|field| &field.shape).or(self.others.as_ref());
        let mut found: Self = made.into_iter().map(|shape| (**shape).clone()).collect();
        // The kind of a stored object is known, though its schema only says that it is a text.
        let is_given = |part: &&Part| part.is_object() && ["kind", "apiVersion"].contains(&name) && !found.is_unset();
        let stored: Self = self.parts.iter().filter(|part| !is_given(part)).map(|part| part.field(name)).collect();
        found.is_unknown |= self.is_unknown;
        found.with(&stored)
    }

    /// Any of a map's values.
    pub fn values(&self) -> Self {
        let made = self.fields.values().map(|field| &field.shape).chain(&self.others).map(|shape| (**shape).clone());
        made.chain(self.parts.iter().map(Part::values)).chain(self.is_unknown.then(Self::unknown)).collect()
    }

    /// Any of a list's items.
    pub fn item(&self) -> Self {
        let made = self.items.iter().map(|shape| (**shape).clone());
        made.chain(self.parts.iter().map(Part::item)).chain(self.is_unknown.then(Self::unknown)).collect()
    }

    pub fn item_at(&self, position: i64) -> Self {
        let known = usize::try_from(position).ok().and_then(|position| self.positions.get(position)).cloned();
        Self { items: known.or(self.items.clone()), ..self.clone() }.indexed(&Self::of(Sort::Number))
    }

    /// What indexing gives: an item for a number, the fields that a text names, and otherwise any of those.
    pub fn indexed(&self, index: &Self) -> Self {
        let named = index.whole_texts().map(|(name, _)| self.field(name));
        let of_text = self.may_be(Sort::Text).then(|| Self::of(Sort::Text));
        let item = (!index.is(Sort::Text)).then(|| self.item());
        named.chain(index.has_unknown_text().then(|| self.values())).chain(item).chain(of_text).collect()
    }
}

impl FromIterator<Self> for Shape {
    fn from_iter<I: IntoIterator<Item = Self>>(shapes: I) -> Self {
        let mut shapes = shapes.into_iter();
        let first = Self { weight: 0, ..shapes.next().unwrap_or_default() };
        shapes.fold(first, |all, shape| all.with(&shape))
    }
}
