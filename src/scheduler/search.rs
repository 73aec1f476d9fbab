//! Finding the best Node for one Pod.

use std::cmp::Reverse;

use super::fleet::{Fleet, Node, NodeId, Resident};
use super::misfit::{Explanation, Misfit};
use super::topology::Topology;
use super::volumes::Volumes;
use crate::object::placement::{self, NodeSelector, NodeTerm};
use crate::object::{Selector, Value};

/// How many fitting Nodes are compared. Searches take the Nodes in turn, so a few are enough to keep them even.
const SAMPLE: usize = 8;
const SAMPLE_WITH_PREFERENCES: usize = 500;
/// A PreferNoSchedule taint outweighs the strongest single preference.
const TAINT_WEIGHT: i64 = 150;

/// What a Pod asks of a Node itself, whatever else is on it.
pub struct NodeRules<'a> {
    labels: Selector,
    required: NodeSelector,
    preferred: Vec<(NodeTerm, i64)>,
    tolerations: &'a [Value],
}

impl<'a> NodeRules<'a> {
    fn of(spec: &'a Value) -> Self {
        let affinity = &spec["affinity"]["nodeAffinity"];
        let preferred = affinity["preferredDuringSchedulingIgnoredDuringExecution"].items().iter();
        Self {
            labels: Selector::from_labels(&spec["nodeSelector"]),
            required: NodeSelector::from_value(&affinity["requiredDuringSchedulingIgnoredDuringExecution"]),
            preferred: preferred
                .filter_map(|it| Some((NodeTerm::from_value(&it["preference"])?, it["weight"].int())))
                .collect(),
            tolerations: spec["tolerations"].items(),
        }
    }

    pub fn selects(&self, node: &Node) -> bool {
        self.labels.matches(&node.labels) && self.required.matches(&node.object)
    }

    pub fn barring_taint<'n>(&'n self, node: &'n Node) -> Option<&'n Value> {
        self.untolerated(node, &["NoSchedule", "NoExecute"]).next()
    }

    fn untolerated<'n>(&'n self, node: &'n Node, effects: &'n [&str]) -> impl Iterator<Item = &'n Value> {
        node.has_taints.then(|| placement::untolerated(&node.object, self.tolerations, effects)).into_iter().flatten()
    }

    fn check(&self, node: &Node) -> Result<(), Misfit> {
        if node.is_cordoned {
            let cordon = value!({ "key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule" });
            if !self.tolerations.iter().any(|toleration| placement::tolerates(toleration, &cordon)) {
                return Err(Misfit::Cordoned);
            }
        }
        if let Some(taint) = self.barring_taint(node) {
            return Err(Misfit::Tainted(taint["key"].text()));
        }
        if self.selects(node) { Ok(()) } else { Err(Misfit::NotSelected) }
    }

    fn reluctance(&self, node: &Node) -> i64 {
        TAINT_WEIGHT * self.untolerated(node, &["PreferNoSchedule"]).count() as i64
    }

    fn appeal(&self, node: &Node) -> i64 {
        let met = self.preferred.iter().filter(|(term, _)| term.matches(&node.object));
        met.map(|(_, weight)| weight).sum::<i64>() - self.reluctance(node)
    }
}

/// Holds for the fleet as it was when the search was made.
pub struct Search<'a> {
    pod: &'a Resident,
    volumes: &'a Volumes,
    node_rules: NodeRules<'a>,
    topology: Topology,
}

impl<'a> Search<'a> {
    pub fn new(pod: &'a Resident, volumes: &'a Volumes, fleet: &mut Fleet) -> Self {
        let node_rules = NodeRules::of(&pod.spec);
        Self { pod, volumes, topology: Topology::of(pod, &node_rules, fleet), node_rules }
    }

    pub fn best_node(&self, fleet: &mut Fleet) -> Result<NodeId, Explanation> {
        let fits = |id: &NodeId| fleet.node(*id).exists() && self.check(fleet.node(*id)).is_ok();
        let pinned = self.node_rules.required.only_node().and_then(|name| fleet.find(name));
        if let Some(id) = fleet.nomination(&self.pod.uid).filter(fits).or(pinned.filter(fits)) {
            return Ok(id);
        }
        let has_preferences = !self.node_rules.preferred.is_empty() || self.topology.has_wishes();
        let mut wanted = if has_preferences { SAMPLE_WITH_PREFERENCES } else { SAMPLE };
        let (mut best, mut explanation) = (None, Explanation::default());
        let (start, size) = (fleet.cursor, fleet.nodes().len());
        for id in (start..size).chain(0..start) {
            let node = fleet.node(id);
            if !node.exists() {
                continue;
            }
            if let Err(misfit) = self.check(node) {
                explanation.add(misfit, 1);
                continue;
            }
            best = best.max(Some((self.score(node), Reverse(id))));
            // A Node that would rather not have the Pod is no reason to stop looking.
            wanted -= usize::from(self.node_rules.reluctance(node) == 0);
            if wanted == 0 {
                fleet.cursor = (id + 1) % size;
                break;
            }
        }
        best.map(|(_, Reverse(id))| id).ok_or(explanation)
    }

    pub fn check(&self, node: &Node) -> Result<(), Misfit> {
        self.node_rules.check(node)?;
        self.volumes.check(node)?;
        self.check_room(node)?;
        self.topology.check(node)
    }

    fn check_room(&self, node: &Node) -> Result<(), Misfit> {
        let pod = self.pod;
        let ahead = || node.nominees.iter().filter(|other| other.uid != pod.uid && other.priority >= pod.priority);
        if (node.residents.len() + ahead().count()) as i128 >= node.allocatable.of("pods") / 1000 {
            return Err(Misfit::Full);
        }
        for (resource, amount) in pod.demand.amounts.iter() {
            let held: i128 = ahead().map(|other| other.demand.amounts.of(resource)).sum();
            if node.used.of(resource) + held + amount > node.allocatable.of(resource) {
                return Err(Misfit::Insufficient(resource.clone()));
            }
        }
        let taken = || node.ports.iter().chain(ahead().flat_map(|other| &other.demand.ports));
        let clash = pod.demand.ports.iter().find(|port| taken().any(|other| port.clashes_with(other)));
        clash.map_or(Ok(()), |port| Err(Misfit::PortTaken(port.number)))
    }

    /// Preferences count most, then having few Pods of the same owner, then free room.
    fn score(&self, node: &Node) -> impl Ord + use<> {
        let siblings = self.pod.owner.as_ref().and_then(|owner| node.siblings.get(owner)).copied().unwrap_or(0);
        let load = |resource| {
            let used = node.used.of(resource) + self.pod.demand.amounts.of(resource);
            (1000.0 * used as f64 / node.allocatable.of(resource).max(1) as f64) as i64
        };
        let appeal = self.node_rules.appeal(node) + self.topology.appeal(node);
        (appeal, Reverse((siblings, load("cpu") + load("memory"), node.residents.len())))
    }
}
