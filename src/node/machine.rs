//! This machine as a Node.

use super::context::Node;
use super::events::WRITER;
use crate::kinds::KUBELET_VERSION;
use crate::linux::{procfs, system};
use crate::object::{KindId, Map, Object, ObjectKey, Quantity, Str, time};
use crate::store::{Refusal, Store, Subresource};

const MOST_PODS: &str = "1000";
const HEARTBEAT: &str = "setpoint.local/heartbeat";
const VOLUMES_DIR: &str = "setpoint.local/volumes-dir";

/// The host name at the first start. It is kept, because Pods and volumes are bound to it.
pub fn name(store: &Store) -> Str {
    if let Some(name) = store.note("node", "name") {
        return name.text();
    }
    let name = label_from(&system::host_name());
    store.set_note("node", "name", Some(name.as_str().into()));
    name.into()
}

fn label_from(host_name: &str) -> String {
    let first = host_name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let label: String = first.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(63).collect();
    Some(label.trim_matches('-')).filter(|label| !label.is_empty()).unwrap_or("localhost").to_owned()
}

fn cores() -> i64 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as i64)
}

pub fn is_registered(object: &Object) -> bool {
    object.condition_is_true("Ready") && [HEARTBEAT, VOLUMES_DIR].iter().all(|key| object.annotation(key).is_some())
}

pub fn register(node: &Node) -> Result<(), Refusal> {
    let key = ObjectKey::global(KindId::NODE, &node.name);
    if node.store.get(&key).is_none() {
        let mut new = Object(map! { "apiVersion": "v1", "kind": "Node", "metadata": { "name": &node.name } });
        identify(node, &mut new);
        node.store.create(KindId::NODE, new, WRITER)?;
    }
    node.store.update(&key, Subresource::Status, WRITER, |object| describe(node, object))?;
    node.store.update(&key, Subresource::None, WRITER, |object| identify(node, object)).map(drop)
}

fn identify(node: &Node, object: &mut Object) {
    // Admission taints every new Node, and this one is ready from its first moment.
    let taints = object["spec"]["taints"].items().iter().filter(|taint| taint["key"] != "node.kubernetes.io/not-ready");
    let taints: Vec<_> = taints.cloned().collect();
    object.child("spec").set_or_remove("taints", (!taints.is_empty()).then_some(taints));
    let labels = object.metadata_mut().child("labels");
    labels.set("kubernetes.io/hostname", &node.name);
    labels.set("kubernetes.io/os", "linux");
    labels.set("kubernetes.io/arch", system::architecture());
    let annotations = object.metadata_mut().child("annotations");
    // The agent is part of the daemon, so nobody would be left to miss a heartbeat.
    annotations.set(HEARTBEAT, "none");
    annotations.set(VOLUMES_DIR, node.state.join("volumes").to_string_lossy().into_owned());
}

fn describe(node: &Node, object: &mut Object) {
    let now = node.store.now();
    let conditions = [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory", "memory pressure is not watched"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure", "disk pressure is not watched"),
        ("PIDPressure", "False", "KubeletHasSufficientPID", "process ids are not counted"),
        ("Ready", "True", "KubeletReady", "Setpoint runs Pods on this machine"),
    ];
    for (name, status, reason, message) in conditions {
        // The heartbeat's time would make each start of the daemon a change.
        if object.condition(name)["status"] != status {
            let condition = map! {
                "type": name, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": time::format(now),
            };
            object.set_condition(condition, now);
        }
    }
    let disk = rustix::fs::statvfs(&node.state).map_or(0, |disk| disk.f_blocks * disk.f_frsize);
    let status = object.child("status");
    for amounts in ["capacity", "allocatable"] {
        let amounts = status.child(amounts);
        amounts.set("cpu", Quantity::from_units(cores()));
        amounts.set("memory", Quantity::from_bytes(procfs::machine_memory().0 as i64));
        amounts.set("ephemeral-storage", Quantity::from_bytes(disk as i64));
        amounts.set("pods", MOST_PODS.parse::<Quantity>().unwrap_or_default());
    }
    let address = node.address.to_string();
    status.set(
        "addresses",
        value!([{ "type": "InternalIP", "address": address }, { "type": "Hostname", "address": &node.name }]),
    );
    status.set("nodeInfo", node_info());
}

fn node_info() -> Map {
    map! {
        "architecture": system::architecture(),
        "bootID": system::boot_id(),
        "containerRuntimeVersion": concat!("setpoint://", env!("CARGO_PKG_VERSION")),
        "kernelVersion": system::kernel_version(),
        "kubeProxyVersion": "",
        "kubeletVersion": KUBELET_VERSION,
        "machineID": system::machine_id(),
        "operatingSystem": "linux",
        "osImage": system::distribution(),
        "systemUUID": system::product_uuid(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_host_name_gives_a_valid_node_name() {
        assert_eq!(
            ["Ana's_Laptop.lan", "(none)", "", "--"].map(label_from),
            ["ana-s-laptop", "none", "localhost", "localhost"]
        );
    }
}
