//! Asking for objects: what a query is, the terms that index it, and the reads that answer it.

use std::fmt;

use super::table::Table;
use super::{Reason, Refusal, Store};
use crate::object::{Filter, KindId, Object, ObjectKey, Operator, Path, Selector, Str, Uid, hash_of};

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Query {
    pub kind: KindId,
    /// `None` for all of them.
    pub namespace: Option<Str>,
    pub name: Option<Str>,
    /// Objects with any ownerReference to this uid.
    pub owner: Option<Uid>,
    pub labels: Selector,
    pub fields: Filter,
}

/// A fact about an object, hashed. Whatever is found through a term is checked again, so a collision only costs time.
pub(super) type Term = u64;

pub(super) fn term(class: &str, key: impl std::hash::Hash, value: &str) -> Term {
    hash_of((class, key, value))
}

/// The terms that hold for `object`: its labels, its owners and the text at each of `paths`.
pub(super) fn terms_of(object: &Object, paths: &[Path], mut visit: impl FnMut(Term)) {
    let metadata = object.metadata();
    for (key, value) in metadata["labels"].entries() {
        visit(term("label", key, value.str()));
    }
    for owner in metadata["ownerReferences"].items() {
        visit(term("owner", (), owner["uid"].str()));
    }
    for path in paths {
        path.for_each(object, |value| value.as_str().into_iter().for_each(|text| visit(term("field", path, text))));
    }
}

/// Whether both have the same terms, as far as that is quick to see.
pub(super) fn same_terms(a: &Object, b: &Object, paths: &[Path]) -> bool {
    let (ours, theirs) = (a.metadata(), b.metadata());
    ours["labels"] == theirs["labels"]
        && ours["ownerReferences"] == theirs["ownerReferences"]
        && !paths.iter().any(|path| path.differs(a, b))
}

impl Query {
    pub fn all(kind: KindId) -> Self {
        Self { kind, namespace: None, name: None, owner: None, labels: Selector::default(), fields: Filter::default() }
    }

    pub fn one(key: &ObjectKey) -> Self {
        Self { namespace: Some(key.namespace.clone()), name: Some(key.name.clone()), ..Self::all(key.kind) }
    }

    pub fn in_namespace(self, namespace: impl Into<Str>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    pub fn owned_by(self, owner: impl Into<Uid>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    pub fn labelled(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }

    pub fn filtered(self, fields: Filter) -> Self {
        Self { fields, ..self }
    }

    /// Whether an object of this query's kind belongs to its answer.
    pub fn matches(&self, object: &Object) -> bool {
        let metadata = object.metadata();
        let is =
            |field: &str, wanted: &Option<Str>| wanted.as_ref().is_none_or(|wanted| wanted == metadata[field].str());
        is("namespace", &self.namespace)
            && is("name", &self.name)
            && self.owner.as_ref().is_none_or(|uid| !metadata["ownerReferences"].item_with("uid", uid).is_null())
            && (self.labels.is_everything() || self.labels.matches(&metadata["labels"]))
            && self.fields.matches(object)
    }

    /// Terms that every match has, each with the path that must be indexed for it.
    pub(super) fn terms(&self) -> impl Iterator<Item = (Term, Option<&Path>)> {
        let owner = self.owner.iter().map(|uid| (term("owner", (), uid), None));
        let labels = self.labels.0.iter().filter_map(|wanted| match (wanted.operator, &wanted.values[..]) {
            (Operator::In, [value]) => Some((term("label", &wanted.key, value), None)),
            _ => None,
        });
        let fields = self.fields.0.iter();
        let fields = fields.filter_map(|(path, test)| Some((term("field", path, test.required_text()?), Some(path))));
        owner.chain(labels).chain(fields)
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.name, self.namespace.as_deref()) {
            (Some(name), namespace) => write!(f, "{}", ObjectKey::new(self.kind, namespace.unwrap_or(""), name))?,
            (None, Some("" | "default") | None) => write!(f, "every {}", self.kind)?,
            (None, Some(namespace)) => write!(f, "every {} in {namespace}", self.kind)?,
        }
        if self.owner.is_some() {
            f.write_str(" that it owns")?;
        }
        if !self.labels.is_everything() {
            write!(f, " labelled {}", self.labels)?;
        }
        let mut tests = self.fields.0.iter().enumerate();
        tests
            .try_for_each(|(at, (path, test))| write!(f, " {} {path} is {test}", if at == 0 { "whose" } else { "and" }))
    }
}

pub struct Page {
    pub objects: Vec<Object>,
    /// The version that the objects are as of.
    pub version: u64,
    /// Whether more objects follow.
    pub more: bool,
}

impl Store {
    /// In order of namespace and name.
    pub fn list(&self, query: &Query) -> Vec<Object> {
        match self.provider(query.kind) {
            Some(provider) => provider.list(self, query).into_iter().filter(|object| query.matches(object)).collect(),
            None => self.read_table(query, |table| table.list_again(query)).unwrap_or_default(),
        }
    }

    pub fn count(&self, query: &Query) -> usize {
        if self.is_computed(query.kind) {
            return self.list(query).len();
        }
        self.read_table(query, |table| table.count(query)).unwrap_or(0)
    }

    /// Up to `limit` objects that sort after `after` (a namespace and a name), as of `version` or as of now.
    pub fn page(
        &self,
        query: &Query,
        version: Option<u64>,
        after: Option<(&str, &str)>,
        limit: Option<usize>,
    ) -> Result<Page, Refusal> {
        if self.is_computed(query.kind) {
            return Ok(Page { objects: self.list(query), version: self.version(), more: false });
        }
        self.index_for(query);
        let state = self.0.state.read();
        let version = version.unwrap_or(self.version());
        if version > self.version() {
            return Err(Refusal::new(Reason::Timeout, format!("Too large resource version: {version}")));
        }
        let limit = limit.unwrap_or(usize::MAX);
        let undone = state.changes_since(query.kind, version)?;
        let list = |table: &Table| table.list_before(&undone, query, after, limit.saturating_add(1));
        let mut objects = state.tables.get(&query.kind).map(list).unwrap_or_default();
        let more = objects.len() > limit;
        objects.truncate(limit);
        Ok(Page { objects, version, more })
    }

    /// The kinds that have at least one object, in order.
    pub fn kinds_in_use(&self) -> Vec<KindId> {
        let state = self.0.state.read();
        let mut kinds: Vec<_> =
            state.tables.iter().filter(|(_, table)| table.len() > 0).map(|(kind, _)| *kind).collect();
        kinds.sort();
        kinds
    }

    /// How many objects reads have looked at so far: a measure of work that doesn't depend on the machine.
    pub fn objects_visited(&self) -> u64 {
        self.0.state.read().tables.values().map(Table::visited).sum()
    }

    pub(super) fn read_table<T>(&self, query: &Query, read: impl FnOnce(&Table) -> T) -> Option<T> {
        self.index_for(query);
        self.0.state.read().tables.get(&query.kind).map(read)
    }

    /// A field gets its index when a query first needs one.
    fn index_for(&self, query: &Query) {
        for (path, _) in query.fields.0.iter().filter(|(_, test)| test.required_text().is_some()) {
            if self.0.state.read().tables.get(&query.kind).is_some_and(|table| table.wants_index(path)) {
                self.0.state.write().tables.entry(query.kind).or_default().add_index(path);
            }
        }
    }
}
