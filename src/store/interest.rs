//! Standing queries, indexed so that a change meets only those that it may concern.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::change::Change;
use super::query::{Query, Term, same_terms, term, terms_of};
use crate::object::{KindId, Path};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct InterestId(u32);

struct Interest<T> {
    query: Query,
    bucket: Term,
    holder: T,
}

/// What the interests in one kind need looked at.
#[derive(Default)]
struct KindInterests {
    buckets: HashMap<Term, BTreeSet<InterestId>>,
    paths: Vec<Path>,
}

pub struct Interests<T> {
    slots: Vec<Option<Interest<T>>>,
    free: Vec<InterestId>,
    kinds: HashMap<KindId, KindInterests>,
}

/// The term that every object has.
const ANY: Term = 0;
const MOST_PATHS: usize = 16;

fn bucket(namespace: Option<&str>, of: Term) -> Term {
    namespace.map_or(of, |namespace| of ^ term("namespace", (), namespace))
}

impl<T> Default for Interests<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), kinds: HashMap::default() }
    }
}

impl<T> Interests<T> {
    pub fn add(&mut self, query: Query, holder: T) -> InterestId {
        let kind = self.kinds.entry(query.kind).or_default();
        let namespace = query.namespace.as_deref();
        let named = query.name.iter().map(|name| (term("name", (), name), None));
        let has_room = |path: &Path| kind.paths.len() < MOST_PATHS || kind.paths.contains(path);
        let choices = named.chain(query.terms()).filter(|(_, path)| path.is_none_or(has_room));
        // Of several terms, the one that fewest others wait on is likely the rarest.
        let crowd = |term| kind.buckets.get(&bucket(namespace, term)).map_or(0, BTreeSet::len);
        let (chosen, path) = choices.min_by_key(|(term, _)| crowd(*term)).unwrap_or((ANY, None));
        if let Some(path) = path.filter(|path| !kind.paths.contains(path)) {
            kind.paths.push(path.clone());
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            InterestId(self.slots.len() as u32 - 1)
        });
        let bucket = bucket(namespace, chosen);
        kind.buckets.entry(bucket).or_default().insert(id);
        self.slots[id.0 as usize] = Some(Interest { query, bucket, holder });
        id
    }

    pub fn remove(&mut self, id: InterestId) -> Option<(Query, T)> {
        let Interest { query, bucket, holder } = self.slots.get_mut(id.0 as usize)?.take()?;
        self.free.push(id);
        let buckets = &mut self.kinds.get_mut(&query.kind)?.buckets;
        if buckets.get_mut(&bucket).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            buckets.remove(&bucket);
        }
        Some((query, holder))
    }

    pub fn get(&self, id: InterestId) -> Option<(&Query, &T)> {
        self.slots.get(id.0 as usize)?.as_ref().map(|interest| (&interest.query, &interest.holder))
    }

    pub fn holder_mut(&mut self, id: InterestId) -> Option<&mut T> {
        self.slots.get_mut(id.0 as usize)?.as_mut().map(|interest| &mut interest.holder)
    }

    /// Visits each interest whose query matched the object before the change, or does after it, and says which.
    /// Those whose holder fails `cares` are not tried.
    pub fn matching(&self, change: &Change, cares: impl Fn(&T) -> bool, mut visit: impl FnMut(&T, bool, bool)) {
        let Some(kind) = self.kinds.get(&change.key.kind).filter(|kind| !kind.buckets.is_empty()) else { return };
        let mut terms = Vec::with_capacity(16);
        terms.extend([ANY, term("name", (), &change.key.name)]);
        let old =
            change.old.iter().filter(|old| !change.new.as_ref().is_some_and(|new| same_terms(old, new, &kind.paths)));
        for object in old.chain(&change.new) {
            terms_of(object, &kind.paths, |term| terms.push(term));
        }
        terms.sort_unstable();
        terms.dedup();
        let own = bucket(Some(&change.key.namespace), ANY);
        let buckets = terms.iter().flat_map(|term| [*term, term ^ own]).filter_map(|bucket| kind.buckets.get(&bucket));
        for (query, holder) in buckets.flatten().filter_map(|id| self.get(*id)).filter(|(_, it)| cares(it)) {
            let was = change.old.as_ref().is_some_and(|old| query.matches(old));
            let is = change.new.as_ref().is_some_and(|new| query.matches(new));
            if was || is {
                visit(holder, was, is);
            }
        }
    }
}
