//! What a Pod's claims mean for its place, and choosing volumes for the claims that waited for it.

use super::NAME;
use super::fleet::{Fleet, Node};
use super::misfit::Misfit;
use crate::object::placement::NodeSelector;
use crate::object::{Filter, KindId, Object, Quantity, Selector, Str, Value};
use crate::store::{Query, Refusal, Store, Subresource};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// What keeps a Pod off every Node.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("persistentvolumeclaim {0:?} not found")]
    Missing(Str),
    #[error("persistentvolumeclaim {0:?} is being deleted")]
    Terminating(Str),
    #[error("persistentvolumeclaim {0:?} was not made for this Pod")]
    Foreign(Str),
    #[error("persistentvolumeclaim {0:?} is not bound to a volume")]
    Unbound(Str),
    #[error("persistentvolumeclaim {0:?} is ReadWriteOncePod, and another Pod uses it")]
    InUse(Str),
}

enum Need {
    /// The claim has its volume.
    Bound(NodeSelector),
    /// A volume is reserved for the claim, which is about to be bound.
    Reserved(NodeSelector),
    /// A volume is being made on this Node.
    Ordered(Str),
    /// The free volumes that would do, smallest first, and where a new one could be made.
    Open { free: Vec<(Object, NodeSelector)>, provision: Option<NodeSelector> },
}

pub struct Volumes(Vec<(Object, Need)>);

impl Volumes {
    pub fn of(pod: &Object, store: &Store, fleet: &Fleet) -> Result<Self, Obstacle> {
        let mut needs: Vec<(Object, Need)> = Vec::new();
        for volume in pod["spec"]["volumes"].items() {
            let is_ephemeral = !volume["ephemeral"].is_null();
            let name: Str = match volume["persistentVolumeClaim"]["claimName"].as_text() {
                Some(name) => name.clone(),
                None if is_ephemeral => format!("{}-{}", pod.name(), volume["name"].str()).into(),
                None => continue,
            };
            let claim = store.find(KindId::PERSISTENT_VOLUME_CLAIM, pod.namespace(), &name);
            let claim = claim.ok_or_else(|| Obstacle::Missing(name.clone()))?;
            if claim.is_terminating() {
                return Err(Obstacle::Terminating(name));
            } else if is_ephemeral && claim.controller().is_none_or(|owner| owner["uid"] != pod.uid()) {
                return Err(Obstacle::Foreign(name));
            } else if is_exclusive_and_in_use(&claim, store, fleet) {
                return Err(Obstacle::InUse(name));
            } else if needs.iter().all(|(other, _)| other.name() != claim.name()) {
                let need = Need::of(&claim, store).ok_or(Obstacle::Unbound(name))?;
                needs.push((claim, need));
            }
        }
        Ok(Self(needs))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_bound(&self) -> bool {
        self.0.iter().all(|(_, need)| matches!(need, Need::Bound(_)))
    }

    pub fn check(&self, node: &Node) -> Result<(), Misfit> {
        self.choose(node).map(drop)
    }

    /// For each open claim, the free volume that it would get on this Node, or `None` for a new one.
    fn choose(&self, node: &Node) -> Result<Vec<(&Object, Option<&Object>)>, Misfit> {
        let mut chosen: Vec<(&Object, Option<&Object>)> = Vec::new();
        for (claim, need) in &self.0 {
            match need {
                Need::Bound(reach) | Need::Reserved(reach) if reach.matches(&node.object) => {}
                Need::Ordered(name) if *name == node.name => {}
                Need::Open { free, provision } => {
                    let is_taken = |volume| chosen.iter().any(|(_, other)| *other == Some(volume));
                    let volume = free.iter().find(|(volume, reach)| reach.matches(&node.object) && !is_taken(volume));
                    if volume.is_none() && !provision.as_ref().is_some_and(|reach| reach.matches(&node.object)) {
                        return Err(Misfit::NoVolume(claim.name().into()));
                    }
                    chosen.push((claim, volume.map(|(volume, _)| volume)));
                }
                _ => return Err(Misfit::VolumeElsewhere(claim.name().into())),
            }
        }
        Ok(chosen)
    }

    /// Sets the binding of the open claims in motion; the volume controllers finish it.
    pub fn reserve(&self, node: &Node, store: &Store) -> Result<(), Refusal> {
        for (claim, volume) in self.choose(node).unwrap_or_default() {
            match volume {
                Some(volume) => {
                    store.update(&volume.key(KindId::PERSISTENT_VOLUME), Subresource::None, NAME, |volume| {
                        let reference = value!({
                            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                            "namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid(),
                        });
                        volume.child("spec").set_default("claimRef", reference);
                    })
                }
                None => store.update(&claim.key(KindId::PERSISTENT_VOLUME_CLAIM), Subresource::None, NAME, |claim| {
                    claim.set_at(&["metadata", "annotations", SELECTED_NODE], &node.name);
                }),
            }?;
        }
        Ok(())
    }
}

impl Need {
    /// `None` if the claim is to be bound without the scheduler, and isn't yet.
    fn of(claim: &Object, store: &Store) -> Option<Self> {
        let spec = &claim["spec"];
        if !spec["volumeName"].is_empty() {
            let volume = store.find(KindId::PERSISTENT_VOLUME, "", spec["volumeName"].str())?;
            return (volume["spec"]["claimRef"]["uid"] == claim.uid()).then(|| Self::Bound(reach(&volume)));
        }
        let class = store.find(KindId::STORAGE_CLASS, "", spec["storageClassName"].str());
        let class = class.filter(|class| class["volumeBindingMode"] == "WaitForFirstConsumer")?;
        let volumes = |tests| store.list(&Query::all(KindId::PERSISTENT_VOLUME).filtered(filter(&tests)));
        if let Some(volume) = volumes(map! { "spec.claimRef.uid": claim.uid() }).first() {
            return Some(Self::Reserved(reach(volume)));
        }
        if let Some(node) = claim.annotation(SELECTED_NODE) {
            return Some(Self::Ordered(node.into()));
        }
        let mut free = volumes(map! { "status.phase": "Available", "spec.claimRef": null });
        free.retain(|volume| suits(volume, claim));
        free.sort_by_key(|volume| Quantity::or_zero(&volume["spec"]["capacity"]["storage"]));
        let free = free.into_iter().map(|volume| (volume.clone(), reach(&volume))).collect();
        Some(Self::Open {
            free,
            provision: (class["provisioner"] != NO_PROVISIONER).then(|| allowed_topologies(&class)),
        })
    }
}

fn filter(tests: &crate::object::Map) -> Filter {
    Filter::from_map(tests).expect("the paths are written here")
}

fn reach(volume: &Object) -> NodeSelector {
    NodeSelector::from_value(&volume["spec"]["nodeAffinity"]["required"])
}

fn allowed_topologies(class: &Object) -> NodeSelector {
    let requirement = |it: &Value| value!({ "key": &it["key"], "operator": "In", "values": &it["values"] });
    let term = |it: &Value| {
        let all: Value = it["matchLabelExpressions"].items().iter().map(requirement).collect();
        value!({ "matchExpressions": all })
    };
    let terms: Value = class["allowedTopologies"].items().iter().map(term).collect();
    if terms.is_empty() {
        NodeSelector::default()
    } else {
        NodeSelector::from_value(&value!({ "nodeSelectorTerms": terms }))
    }
}

fn suits(volume: &Object, claim: &Object) -> bool {
    let (offer, wish) = (&volume["spec"], &claim["spec"]);
    !volume.is_terminating()
        && ["storageClassName", "volumeMode"].iter().all(|field| offer[*field] == wish[*field])
        && wish["accessModes"].items().iter().all(|mode| offer["accessModes"].items().contains(mode))
        && Quantity::or_zero(&offer["capacity"]["storage"])
            >= Quantity::or_zero(&wish["resources"]["requests"]["storage"])
        && Selector::from_value(&wish["selector"]).is_ok_and(|selector| selector.matches(volume.labels()))
}

fn is_exclusive_and_in_use(claim: &Object, store: &Store, fleet: &Fleet) -> bool {
    let users = || {
        let using = filter(&map! { "spec.volumes.persistentVolumeClaim.claimName": claim.name() });
        store.list(&Query::all(KindId::POD).in_namespace(claim.namespace()).filtered(using))
    };
    claim["spec"]["accessModes"].items().iter().any(|mode| mode == "ReadWriteOncePod")
        && users().iter().any(|user| fleet.hosts(user.uid()))
}
