//! What a node agent would report about its Node, and the Node that stands in while none is declared.

use jiff::Timestamp;

use super::{SIMULATE, Simulator, WRITER, pods_on};
use crate::kinds::KUBELET_VERSION;
use crate::object::{KindId, Map, Object, ObjectKey, Str, Value, condition, time};
use crate::store::{DeleteOptions, Event, Refusal, Subresource};

const STAND_IN: &str = "setpoint.local/stand-in";

pub fn stand_in() -> ObjectKey {
    ObjectKey::global(KindId::NODE, "simulated")
}

pub fn is_stand_in(node: &Object) -> bool {
    node.annotation(STAND_IN).is_some() && node.annotation("setpoint.local/file").is_none()
}

pub fn address(node: &Object) -> &Value {
    &node["status"]["addresses"].item_with("type", "InternalIP")["address"]
}

impl Simulator {
    pub(super) fn sync_node(&mut self, key: &ObjectKey) -> Result<(), Refusal> {
        let was_up = self.running.remove(&key.name).is_some();
        let node = match self.store.get(key) {
            Some(node) if is_stand_in(&node) && !self.declared.is_empty() => return self.remove_stand_in(),
            Some(node) => node,
            None if *key == stand_in() && self.declared.is_empty() => self.add_stand_in()?,
            None => return Ok(()),
        };
        let is_up = match node.annotation(SIMULATE) {
            Some("manual") => return Ok(()),
            Some("failed") => false,
            None | Some("ready") => true,
            Some(other) => {
                let message = &format!("{SIMULATE} is {other:?}; on a Node it can be ready, failed or manual");
                self.store.record(Event {
                    about: &node,
                    is_warning: true,
                    reason: "BadAnnotation",
                    message,
                    source: WRITER,
                });
                true
            }
        };
        let ip = address(&node).as_text().cloned().unwrap_or_else(|| self.node_addresses.take());
        let now = self.store.now();
        self.store.update(key, Subresource::None, WRITER, set_default_labels)?;
        self.store.update(key, Subresource::Status, WRITER, |node| report(node, is_up, &ip, now))?;
        if is_up {
            self.running.insert(key.name.clone(), ip);
        }
        if is_up && !was_up {
            pods_on(&key.name, &self.store).iter().for_each(|pod| self.sync(pod.key(KindId::POD)));
        }
        Ok(())
    }

    fn add_stand_in(&self) -> Result<Object, Refusal> {
        let node = map! {
            "metadata": { "name": stand_in().name, "annotations": { (STAND_IN): "true" } },
            "status": { "capacity": { "cpu": "100k", "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": "1M" } },
        };
        self.store.create(KindId::NODE, node, WRITER)
    }

    /// Its Pods go with it at once, so that their owners replace them on the declared Nodes.
    fn remove_stand_in(&self) -> Result<(), Refusal> {
        let at_once = DeleteOptions { grace_seconds: Some(0), ..DeleteOptions::default() };
        self.store.delete(&stand_in(), at_once.clone(), WRITER)?;
        for pod in pods_on(&stand_in().name, &self.store) {
            // One that is missed here is collected as stranded.
            drop(self.store.delete(&pod.key(KindId::POD), at_once.clone(), WRITER));
        }
        Ok(())
    }
}

fn set_default_labels(node: &mut Object) {
    let name = node.metadata()["name"].clone();
    if name.str().len() <= 63 {
        node.metadata_mut().child("labels").set_default("kubernetes.io/hostname", name);
    }
    node.metadata_mut().child("labels").set_default("kubernetes.io/os", "linux");
    // Not this machine's, so that a script's test has the same outcome everywhere.
    node.metadata_mut().child("labels").set_default("kubernetes.io/arch", "amd64");
    let annotations = node.metadata_mut().child("annotations");
    annotations.set_default("setpoint.local/heartbeat", "none");
    annotations.set_default("setpoint.local/volumes-dir", "/simulated/volumes");
}

fn report(node: &mut Object, is_up: bool, ip: &Str, now: Timestamp) {
    let (state, reason, message) = match is_up {
        true => ("True", "KubeletReady", "The Node is simulated."),
        false => ("Unknown", "NodeStatusUnknown", "The Node's failure is simulated."),
    };
    let (has_changed, has_address) = (node.condition("Ready")["status"] != state, !address(node).is_null());
    let labels = node.metadata()["labels"].clone();
    let status = node.child("status");
    let facts = [
        ("architecture", labels["kubernetes.io/arch"].str()),
        ("operatingSystem", labels["kubernetes.io/os"].str()),
        ("osImage", "Simulated"),
        ("kernelVersion", "simulated"),
        ("containerRuntimeVersion", concat!("simulated://", env!("CARGO_PKG_VERSION"))),
        ("kubeletVersion", KUBELET_VERSION),
    ];
    for (fact, value) in facts {
        if status["nodeInfo"][fact].is_empty() {
            status.child("nodeInfo").set(fact, value);
        }
    }
    if has_changed {
        let ready = map! {
            "type": "Ready", "status": state, "reason": reason, "message": message, "lastHeartbeatTime": time::format(now),
        };
        condition::set(status, ready, now);
    }
    if !has_address {
        status.entry("addresses").list_mut().push(value!({ "type": "InternalIP", "address": ip }));
    }
    for (resource, amount) in [("cpu", "32"), ("memory", "128Gi"), ("ephemeral-storage", "1Ti"), ("pods", "1k")] {
        status.child("capacity").set_default(resource, amount);
    }
    let capacity: Map = status.child("capacity").clone();
    capacity.iter().for_each(|(resource, amount)| status.child("allocatable").set_default(resource, amount));
}
