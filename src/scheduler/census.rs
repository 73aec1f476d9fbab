//! Who is where, for the rules that relate Pods to each other. Counts follow each arrival and departure, so that placing
//! a Pod doesn't take a walk over all the others.

use std::hash::Hash;

use foldhash::HashMap;

use super::fleet::{NodeId, Resident};
use crate::object::{Selector, Str, Value};

/// Every arrival is checked against every counted group, so only so many are kept.
const MOST_GROUPS: usize = 64;

/// The Pods that a rule speaks of.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Group {
    /// `None` selects no Pod.
    labels: Option<Selector>,
    namespaces: Vec<Str>,
    namespace_labels: Option<Selector>,
    counts_terminating: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Stance {
    Requires,
    Forbids,
    /// Negative for a wish to be apart.
    Prefers(i64),
}

/// One term of a Pod's affinity or anti-affinity.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Rule {
    pub stance: Stance,
    pub group: Group,
    /// Nodes with the same value of this label count as one place.
    pub topology_key: Str,
}

fn selector(value: &Value) -> Option<Selector> {
    Selector::from_value(value).ok().filter(|_| !value.is_null())
}

impl Group {
    fn of_term(term: &Value, pod: &Resident) -> Self {
        let mut namespaces: Vec<Str> = term["namespaces"].items().iter().map(Value::text).collect();
        let namespace_labels = selector(&term["namespaceSelector"]);
        if namespaces.is_empty() && namespace_labels.is_none() {
            namespaces.push(pod.key.namespace.clone());
        }
        Self { labels: selector(&term["labelSelector"]), namespaces, namespace_labels, counts_terminating: true }
    }

    pub fn of_spread(constraint: &Value, pod: &Resident) -> Self {
        let mut group = Self { counts_terminating: false, ..Self::of_term(constraint, pod) };
        let keys = constraint["matchLabelKeys"].items().iter().map(Value::str);
        let shared = keys.filter_map(|key| Some((key, pod.labels[key].as_text()?)));
        if let Some(labels) = &mut group.labels {
            labels.0.extend(Selector::from_labels(&Value::Map(shared.collect())).0);
        }
        group
    }

    fn includes(&self, pod: &Resident, namespaces: &HashMap<Str, Value>) -> bool {
        let labelled = |wanted: &Selector| namespaces.get(&pod.key.namespace).is_some_and(|it| wanted.matches(it));
        (self.counts_terminating || !pod.is_terminating)
            && (self.namespaces.contains(&pod.key.namespace) || self.namespace_labels.as_ref().is_some_and(labelled))
            && self.labels.as_ref().is_some_and(|wanted| wanted.matches(&pod.labels))
    }
}

impl Rule {
    pub fn all_of(pod: &Resident) -> Vec<Self> {
        let rule = |stance, term: &Value| Self {
            stance,
            group: Group::of_term(term, pod),
            topology_key: term["topologyKey"].text(),
        };
        let mut rules = Vec::new();
        for (field, stance, sign) in [("podAffinity", Stance::Requires, 1), ("podAntiAffinity", Stance::Forbids, -1)] {
            let terms = &pod.spec["affinity"][field];
            let required = terms["requiredDuringSchedulingIgnoredDuringExecution"].items();
            rules.extend(required.iter().map(|term| rule(stance, term)));
            let preferred = terms["preferredDuringSchedulingIgnoredDuringExecution"].items();
            rules.extend(
                preferred.iter().map(|it| rule(Stance::Prefers(sign * it["weight"].int()), &it["podAffinityTerm"])),
            );
        }
        rules
    }
}

#[derive(Default)]
pub struct Census {
    /// The labels of each Namespace.
    namespaces: HashMap<Str, Value>,
    members: HashMap<Group, HashMap<NodeId, i64>>,
    /// Where the Pods are that have each rule, for a rule binds newcomers too.
    holders: HashMap<Rule, HashMap<NodeId, i64>>,
}

/// Adds to a count, and forgets it at zero.
pub fn count<K: Hash + Eq + Clone>(counts: &mut HashMap<K, i64>, key: K, change: i64) {
    let count = counts.entry(key.clone()).or_default();
    *count += change;
    if *count == 0 {
        counts.remove(&key);
    }
}

impl Census {
    pub fn set_namespace(&mut self, name: &Str, labels: Option<Value>) {
        match labels {
            Some(labels) => self.namespaces.insert(name.clone(), labels),
            None => self.namespaces.remove(name),
        };
        self.members.retain(|group, _| group.namespace_labels.is_none());
    }

    pub fn account(&mut self, node: NodeId, pod: &Resident, sign: i64) {
        for (_, counts) in self.members.iter_mut().filter(|(group, _)| group.includes(pod, &self.namespaces)) {
            count(counts, node, sign);
        }
        for rule in Rule::all_of(pod) {
            let holders = self.holders.entry(rule.clone()).or_default();
            count(holders, node, sign);
            if holders.is_empty() {
                self.holders.remove(&rule);
            }
        }
    }

    pub fn includes(&self, group: &Group, pod: &Resident) -> bool {
        group.includes(pod, &self.namespaces)
    }

    /// `residents` is walked only for a group that is not being counted yet.
    pub fn members<'a>(
        &mut self,
        group: &Group,
        residents: impl Iterator<Item = (NodeId, &'a Resident)>,
    ) -> &HashMap<NodeId, i64> {
        if !self.members.contains_key(group) {
            if self.members.len() >= MOST_GROUPS {
                self.members.clear();
            }
            let mut counts = HashMap::default();
            residents.filter(|(_, pod)| self.includes(group, pod)).for_each(|(node, _)| count(&mut counts, node, 1));
            self.members.insert(group.clone(), counts);
        }
        &self.members[group]
    }

    /// The rules of other Pods that speak of this one, and where those Pods are.
    pub fn rules_about(&self, pod: &Resident) -> impl Iterator<Item = (&Rule, &HashMap<NodeId, i64>)> {
        self.holders.iter().filter(move |(rule, _)| self.includes(&rule.group, pod))
    }
}
