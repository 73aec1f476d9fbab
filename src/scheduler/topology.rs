//! What other Pods' places mean for one Pod: affinity, anti-affinity and topology spread.

use foldhash::HashMap;

use super::census::{Group, Rule, Stance};
use super::fleet::{Fleet, Node, NodeId, Resident};
use super::misfit::Misfit;
use super::search::NodeRules;
use crate::object::{Str, Value};

/// Whether the arrival of another Pod can make room for this one.
pub fn has_rules(spec: &Value) -> bool {
    !spec["affinity"]["podAffinity"].is_empty() || !spec["topologySpreadConstraints"].is_empty()
}

/// Counts of Pods by domain, which is all the Nodes with one value of a label.
struct Domains {
    key: Str,
    counts: HashMap<Str, i64>,
}

impl Domains {
    fn sum(key: &Str, by_node: &HashMap<NodeId, i64>, fleet: &Fleet) -> Self {
        let mut counts: HashMap<Str, i64> = HashMap::default();
        for (node, count) in by_node {
            if let Some(domain) = fleet.node(*node).label(key) {
                *counts.entry(domain.clone()).or_default() += count;
            }
        }
        Self { key: key.clone(), counts }
    }

    /// `None` for a Node without the label.
    fn around(&self, node: &Node) -> Option<i64> {
        Some(self.counts.get(node.label(&self.key)?).copied().unwrap_or(0))
    }
}

enum Limit {
    AtLeast(i64),
    AtMost(i64),
    /// As `AtMost(0)`, but a Node without the label passes.
    Nobody,
}

#[derive(Default)]
pub struct Topology {
    limits: Vec<(Domains, Limit, Misfit)>,
    /// Each Pod in a Node's domain adds the weight to the Node's appeal.
    wishes: Vec<(Domains, i64)>,
}

/// What one Pod too many in a domain weighs against a preference, whose weights go up to 100.
const SPREAD_WEIGHT: i64 = 50;

impl Topology {
    pub fn of(pod: &Resident, node_rules: &NodeRules, fleet: &mut Fleet) -> Self {
        let mut topology = Self::default();
        topology.add_own_rules(pod, fleet);
        for (rule, holders) in fleet.census.rules_about(pod) {
            let domains = Domains::sum(&rule.topology_key, holders, fleet);
            match rule.stance {
                Stance::Forbids => topology.limits.push((domains, Limit::Nobody, Misfit::Repelled)),
                Stance::Requires => topology.wishes.push((domains, 1)),
                Stance::Prefers(weight) => topology.wishes.push((domains, weight)),
            }
        }
        for constraint in pod.spec["topologySpreadConstraints"].items() {
            topology.add_spread(constraint, pod, node_rules, fleet);
        }
        topology
    }

    fn add_own_rules(&mut self, pod: &Resident, fleet: &mut Fleet) {
        for Rule { stance, group, topology_key } in Rule::all_of(pod) {
            let domains = Domains::sum(&topology_key, &fleet.members(&group).clone(), fleet);
            match stance {
                Stance::Requires => {
                    // The first of a group that wants to be together has nobody to join.
                    let is_first = domains.counts.is_empty() && fleet.census.includes(&group, pod);
                    self.limits.push((domains, Limit::AtLeast((!is_first).into()), Misfit::Affinity));
                }
                Stance::Forbids => self.limits.push((domains, Limit::Nobody, Misfit::AntiAffinity)),
                Stance::Prefers(weight) => self.wishes.push((domains, weight)),
            }
        }
    }

    fn add_spread(&mut self, constraint: &Value, pod: &Resident, node_rules: &NodeRules, fleet: &mut Fleet) {
        let group = Group::of_spread(constraint, pod);
        let members = fleet.members(&group).clone();
        let alike = pod.spec["topologySpreadConstraints"].items().iter();
        let alike = alike.filter(|other| other["whenUnsatisfiable"] == constraint["whenUnsatisfiable"]);
        let keys: Vec<&str> = alike.map(|other| other["topologyKey"].str()).collect();
        let is_eligible = |node: &Node| {
            keys.iter().all(|key| node.label(key).is_some())
                && (constraint["nodeAffinityPolicy"] == "Ignore" || node_rules.selects(node))
                && (constraint["nodeTaintsPolicy"] != "Honor" || node_rules.barring_taint(node).is_none())
        };
        let by_node = fleet.nodes().iter().enumerate().filter(|(_, node)| is_eligible(node));
        let by_node = by_node.map(|(id, _)| (id, members.get(&id).copied().unwrap_or(0))).collect();
        let domains = Domains::sum(&constraint["topologyKey"].text(), &by_node, fleet);
        if constraint["whenUnsatisfiable"] == "ScheduleAnyway" {
            return self.wishes.push((domains, -SPREAD_WEIGHT));
        }
        // Domains that `minDomains` asks for and that don't exist count as empty.
        let all_exist = domains.counts.len() as i64 >= constraint["minDomains"].int();
        let fewest = domains.counts.values().copied().min().filter(|_| all_exist).unwrap_or(0);
        let most = fewest + constraint["maxSkew"].int() - i64::from(fleet.census.includes(&group, pod));
        self.limits.push((domains, Limit::AtMost(most), Misfit::Spread));
    }

    pub fn check(&self, node: &Node) -> Result<(), Misfit> {
        let broken = self.limits.iter().filter(|(domains, limit, _)| match (domains.around(node), limit) {
            (count, Limit::Nobody) => count.is_some_and(|count| count > 0),
            (None, _) => true,
            (Some(count), Limit::AtLeast(least)) => count < *least,
            (Some(count), Limit::AtMost(most)) => count > *most,
        });
        broken.map(|(.., misfit)| misfit).min().cloned().map_or(Ok(()), Err)
    }

    pub fn has_wishes(&self) -> bool {
        !self.wishes.is_empty()
    }

    pub fn appeal(&self, node: &Node) -> i64 {
        self.wishes.iter().map(|(domains, weight)| weight * domains.around(node).unwrap_or(0)).sum()
    }
}
