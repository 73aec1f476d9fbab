//! Asking for objects: what a query is, and the terms that index it.

use std::fmt;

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
    /// Whether an object with this key could match, whatever it holds.
    pub fn may_find(&self, key: &ObjectKey) -> bool {
        self.kind == key.kind
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace)
            && self.name.as_ref().is_none_or(|name| *name == key.name)
    }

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
