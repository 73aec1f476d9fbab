//! Refuses what would exceed a ResourceQuota.
//!
//! The count is exact, and doesn't wait for the quota's status. It is taken when a quota first needs it, and from then
//! on follows each change, so that a check costs the same in a namespace of any size.

use std::hash::BuildHasher;

use dashmap::DashMap;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::Request;
use super::usage::{self, ScopeFacts};
use crate::kinds::pod::resources::{Amounts, amounts};
use crate::object::{KindId, Object, Quantity, Str};
use crate::store::change::Change;
use crate::store::query::Query;
use crate::store::refusal::Refusal;

#[derive(Default)]
pub struct Ledger {
    /// Writers in a namespace that has a quota take turns.
    turns: [Mutex<()>; 16],
    /// Every change looks here, so the map is sharded: counting one namespace holds up few writes to others.
    namespaces: DashMap<Str, HashMap<KindId, Tally>, foldhash::fast::RandomState>,
}

/// The usage of one kind in one namespace.
#[derive(Default)]
struct Tally {
    /// Kept apart by what quotas' scopes can ask about.
    totals: HashMap<ScopeFacts, Amounts>,
    /// While the first count is being taken: each change meanwhile.
    backlog: Option<Vec<Missed>>,
}

/// A change's version, and the object before and after it.
type Missed = (u64, Option<Object>, Option<Object>);

impl Tally {
    fn shift(&mut self, kind: KindId, old: Option<&Object>, new: Option<&Object>) {
        for (object, is_added) in [(old, false), (new, true)] {
            let Some(object) = object else { continue };
            let total = self.totals.entry(ScopeFacts::of(kind, object)).or_default();
            for (name, amount) in usage::of(kind, object) {
                let sum = total.entry(name).or_default();
                *sum = if is_added { *sum + amount } else { *sum - amount };
            }
        }
    }

    fn used(&self, kind: KindId, quota: &Object, name: &str) -> Quantity {
        let in_scope = self.totals.iter().filter(|(facts, _)| facts.match_scopes(kind, quota));
        in_scope.filter_map(|(_, total)| total.get(name).copied()).sum()
    }
}

impl Ledger {
    pub fn observe(&self, change: &Change) {
        let (key, old, new) = (&change.key, change.old.as_ref(), change.new.as_ref());
        if key.kind == KindId::NAMESPACE && new.is_none() {
            self.namespaces.remove(&key.name);
        }
        let Some(mut tallies) = self.namespaces.get_mut(&key.namespace) else { return };
        let Some(tally) = tallies.get_mut(&key.kind) else { return };
        match &mut tally.backlog {
            _ if old.zip(new).is_some_and(|(old, new)| !usage::may_differ(key.kind, old, new)) => {}
            Some(backlog) => backlog.push((change.version, old.cloned(), new.cloned())),
            None => tally.shift(key.kind, old, new),
        }
    }

    pub fn check<'a>(&'a self, request: &mut Request<'a>, new: &Object) -> Result<(), Refusal> {
        let (key, old) = (&request.write.key, request.old);
        if key.namespace.is_empty() || old.is_some_and(|old| !usage::may_differ(key.kind, old, new)) {
            return Ok(());
        }
        let mut quotas = request.in_namespace(KindId::RESOURCE_QUOTA);
        quotas.retain(|quota| ScopeFacts::of(key.kind, new).match_scopes(key.kind, quota));
        if quotas.is_empty() {
            return Ok(());
        }
        let turn = foldhash::fast::FixedState::default().hash_one(&key.namespace) as usize % self.turns.len();
        request.locks.push(self.turns[turn].lock());
        let (counter, wanted) = (format!("count/{}", request.write.resource()), usage::of(key.kind, new));
        for quota in &quotas {
            if key.kind == KindId::POD && old.is_none() {
                check_amounts_are_given(request, quota, new)?;
            }
            let counted = old.filter(|old| ScopeFacts::of(key.kind, old).match_scopes(key.kind, quota));
            let before = counted.map(|old| usage::of(key.kind, old)).unwrap_or_default();
            let mut excess = Vec::new();
            for (resource, hard) in amounts(&quota["spec"]["hard"]) {
                let name = if resource == counter.as_str() { usage::COUNT } else { &resource };
                let more =
                    wanted.get(name).copied().unwrap_or_default() - before.get(name).copied().unwrap_or_default();
                if more > Quantity::default() {
                    let used = self.used(request, quota, name)?;
                    if used + more > hard {
                        excess.push(format!(
                            "requested: {resource}={more}, used: {resource}={used}, limited: {resource}={hard}"
                        ));
                    }
                }
            }
            if !excess.is_empty() {
                return Err(request.forbid(format_args!("exceeded quota: {}, {}", quota.name(), excess.join("; "))));
            }
        }
        Ok(())
    }

    fn used(&self, request: &Request, quota: &Object, name: &str) -> Result<Quantity, Refusal> {
        let (kind, namespace) = (request.write.key.kind, &request.write.key.namespace);
        {
            let mut tallies = self.namespaces.entry(namespace.clone()).or_default();
            match tallies.get(&kind) {
                Some(tally) if tally.backlog.is_none() => return Ok(tally.used(kind, quota, name)),
                _ => tallies.insert(kind, Tally { backlog: Some(Vec::new()), ..Tally::default() }),
            };
        }
        // The store can't be read under the ledger's lock, because it calls `observe` under its own.
        let page = request.store.page(&Query::all(kind).in_namespace(namespace), None, None, None)?;
        let mut counted = Tally::default();
        page.objects.iter().for_each(|object| counted.shift(kind, None, Some(object)));
        let mut tallies = self.namespaces.entry(namespace.clone()).or_default();
        let tally = tallies.entry(kind).or_default();
        for (_, old, new) in tally.backlog.iter().flatten().filter(|(version, ..)| *version > page.version) {
            counted.shift(kind, old.as_ref(), new.as_ref());
        }
        *tally = counted;
        Ok(tally.used(kind, quota, name))
    }
}

/// A container that names no CPU or memory would get round a quota on them.
fn check_amounts_are_given(request: &Request, quota: &Object, pod: &Object) -> Result<(), Refusal> {
    let spec = &pod["spec"];
    let mut missing = Vec::new();
    for (resource, _) in quota["spec"]["hard"].entries().iter().filter(|_| spec["resources"].is_empty()) {
        let (side, name) = resource.split_once('.').unwrap_or(("requests", resource));
        if matches!(name, "cpu" | "memory") {
            let containers = spec["containers"].items().iter().chain(spec["initContainers"].items());
            let vague = containers.filter(|container| container["resources"][side][name].is_null());
            let names: Vec<&str> = vague.map(|container| container["name"].str()).collect();
            missing.extend((!names.is_empty()).then(|| format!("{resource} for: {}", names.join(","))));
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    Err(request.forbid(format_args!("failed quota: {}: must specify {}", quota.name(), missing.join("; "))))
}
