//! The scheduler's picture of the Nodes and the Pods on them, with sums that are kept up to date.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::census::{Census, count};
use super::demand::{Amounts, Demand, HostPort};
use crate::object::{KindId, Object, ObjectKey, Str, Uid, Value};

pub type NodeId = usize;

/// As much of a Pod as bears on scheduling.
#[derive(Clone, Debug)]
pub struct Resident {
    pub key: ObjectKey,
    pub uid: Uid,
    pub labels: Value,
    pub spec: Value,
    pub owner: Option<Uid>,
    pub priority: i64,
    pub is_terminating: bool,
    pub demand: Arc<Demand>,
}

impl Resident {
    pub fn of(pod: &Object) -> Self {
        let spec = &pod["spec"];
        Self {
            key: pod.key(KindId::POD),
            uid: pod.metadata()["uid"].text(),
            labels: pod.labels().clone(),
            spec: spec.clone(),
            owner: pod.controller().map(|owner| owner["uid"].text()),
            priority: spec["priority"].int(),
            is_terminating: pod.is_terminating(),
            demand: Demand::of(spec),
        }
    }

    /// Whether it agrees with the Pod's metadata.
    pub fn describes(&self, pod: &Object) -> bool {
        self.labels == *pod.labels()
            && self.is_terminating == pod.is_terminating()
            && self.owner.as_ref() == pod.controller().and_then(|owner| owner["uid"].as_text())
    }

    /// Whether other Pods fit beside the one exactly where they fit beside the other.
    pub fn weighs_as(&self, other: &Self) -> bool {
        self.labels == other.labels && self.demand == other.demand
    }
}

#[derive(Default)]
pub struct Node {
    pub name: Str,
    /// Empty while Pods name a Node that doesn't exist.
    pub object: Object,
    /// These three follow `object`. A search asks for them at each Node that it looks at.
    pub labels: Value,
    pub has_taints: bool,
    pub is_cordoned: bool,
    pub allocatable: Amounts,
    pub used: Amounts,
    pub ports: Vec<HostPort>,
    pub residents: BTreeMap<Uid, Box<Resident>>,
    /// How many residents each owner has here.
    pub siblings: HashMap<Uid, i64>,
    /// Pods for which room is being held, while their victims stop or their volumes are made.
    pub nominees: Vec<Resident>,
}

impl Node {
    pub fn exists(&self) -> bool {
        !self.object.is_empty()
    }

    pub fn label(&self, key: &str) -> Option<&Str> {
        self.labels[key].as_text()
    }
}

#[derive(Default)]
pub struct Fleet {
    nodes: Vec<Node>,
    ids: HashMap<Str, NodeId>,
    /// Places in `nodes` that can be used again.
    vacant: Vec<NodeId>,
    homes: HashMap<Uid, NodeId>,
    nominations: HashMap<Uid, NodeId>,
    /// How many residents there are of each priority.
    priorities: HashMap<i64, i64>,
    pub census: Census,
    /// Where the next search starts, so that all Nodes get their turn.
    pub cursor: NodeId,
}

impl Fleet {
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub fn id_of(&mut self, name: &str) -> NodeId {
        self.find(name).unwrap_or_else(|| {
            let id = self.vacant.pop().unwrap_or_else(|| {
                self.nodes.push(Node::default());
                self.nodes.len() - 1
            });
            self.nodes[id].name = name.into();
            self.ids.insert(name.into(), id);
            id
        })
    }

    pub fn set_node(&mut self, name: &str, object: Option<Object>) {
        let id = self.id_of(name);
        let node = &mut self.nodes[id];
        node.object = object.unwrap_or_default();
        (node.labels, node.has_taints) = (node.object.labels().clone(), !node.object["spec"]["taints"].is_empty());
        node.is_cordoned = node.object["spec"]["unschedulable"].is_true();
        node.allocatable = Amounts::from_value(&node.object["status"]["allocatable"]);
        if !node.exists() && node.residents.is_empty() && node.nominees.is_empty() {
            self.ids.remove(name);
            self.vacant.push(id);
        }
    }

    pub fn set_namespace(&mut self, name: &Str, namespace: Option<&Object>) {
        self.census.set_namespace(name, namespace.map(|it| it.labels().clone()));
    }

    pub fn resident(&self, node: &str, uid: &str) -> Option<&Resident> {
        self.nodes[self.find(node)?].residents.get(uid).map(|pod| &**pod)
    }

    pub fn hosts(&self, uid: &str) -> bool {
        self.homes.contains_key(uid)
    }

    pub fn has_priority_below(&self, priority: i64) -> bool {
        self.priorities.keys().any(|other| *other < priority)
    }

    pub fn add(&mut self, id: NodeId, pod: Resident) {
        self.account(id, &pod, 1);
        self.nodes[id].ports.extend(pod.demand.ports.iter().cloned());
        self.homes.insert(pod.uid.clone(), id);
        self.nodes[id].residents.insert(pod.uid.clone(), Box::new(pod));
    }

    pub fn remove(&mut self, uid: &str) -> Option<Resident> {
        let id = self.homes.remove(uid)?;
        let node = &mut self.nodes[id];
        let pod = node.residents.remove(uid)?;
        if !pod.demand.ports.is_empty() {
            node.ports = node.residents.values().flat_map(|other| other.demand.ports.iter().cloned()).collect();
        }
        self.account(id, &pod, -1);
        Some(*pod)
    }

    fn account(&mut self, id: NodeId, pod: &Resident, sign: i64) {
        let node = &mut self.nodes[id];
        node.used.add(&pod.demand.amounts, sign);
        if let Some(owner) = pod.owner.as_ref().filter(|_| !pod.is_terminating) {
            count(&mut node.siblings, owner.clone(), sign);
        }
        count(&mut self.priorities, pod.priority, sign);
        self.census.account(id, pod, sign);
    }

    pub fn nomination(&self, uid: &str) -> Option<NodeId> {
        self.nominations.get(uid).copied()
    }

    pub fn nominate(&mut self, id: NodeId, pod: Resident) {
        self.withdraw_nomination(&pod.uid);
        self.nominations.insert(pod.uid.clone(), id);
        self.nodes[id].nominees.push(pod);
    }

    /// Returns whether there was one.
    pub fn withdraw_nomination(&mut self, uid: &str) -> bool {
        let Some(id) = self.nominations.remove(uid) else { return false };
        self.nodes[id].nominees.retain(|nominee| nominee.uid != uid);
        true
    }

    /// How many Pods of the group each Node has.
    pub fn members(&mut self, group: &super::census::Group) -> &HashMap<NodeId, i64> {
        let residents =
            self.nodes.iter().enumerate().flat_map(|(id, node)| node.residents.values().map(move |pod| (id, &**pod)));
        self.census.members(group, residents)
    }
}
