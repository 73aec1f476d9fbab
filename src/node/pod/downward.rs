//! The downward API: what a Pod can be told about itself, in a variable or a file.

use super::Pod;
use crate::object::{KindId, Quantity, Value, json};

/// The text for a `fieldRef` or a `resourceFieldRef`. `container` is the one that asks, if any.
pub fn value(pod: &Pod, container: &Value, source: &Value) -> Result<String, String> {
    match (source["fieldRef"]["fieldPath"].as_str(), &source["resourceFieldRef"]) {
        (Some(path), _) => Ok(field(pod, path)),
        (None, Value::Null) => {
            Err("only fieldRef, resourceFieldRef, configMapKeyRef and secretKeyRef give values here".to_owned())
        }
        (None, reference) => resource(pod, container, reference),
    }
}

fn field(pod: &Pod, path: &str) -> String {
    let object = pod.object();
    let (path, key) = path
        .strip_suffix("']")
        .and_then(|path| path.split_once("['"))
        .map_or((path, None), |(path, key)| (path, Some(key)));
    match (path, key, object.at(&path.split('.').collect::<Vec<_>>())) {
        ("status.podIP" | "status.podIPs", ..) => pod.network.address().to_string(),
        ("status.hostIP" | "status.hostIPs", ..) => pod.node.address.to_string(),
        (_, Some(key), map) => map[key].str().to_owned(),
        (_, None, Value::Map(map)) => {
            map.iter().map(|(key, value)| format!("{key}={}", json::to_string(value))).collect::<Vec<_>>().join("\n")
        }
        (_, None, text) => text.str().to_owned(),
    }
}

fn resource(pod: &Pod, asker: &Value, reference: &Value) -> Result<String, String> {
    let object = pod.object();
    let container = match reference["containerName"].str() {
        "" => asker,
        name => ["containers", "initContainers"]
            .map(|list| object["spec"][list].item_with("name", name))
            .into_iter()
            .find(|found| !found.is_null())
            .ok_or_else(|| format!("resourceFieldRef names the container {name:?}, which this Pod doesn't have"))?,
    };
    let (bound, name) = reference["resource"].str().split_once('.').unwrap_or_default();
    let mut amount = Quantity::or_zero(&container["resources"][bound][name]);
    // Without a limit, a container may use the whole Node.
    if amount.is_zero()
        && bound == "limits"
        && let Some(node) = pod.node.store.find(KindId::NODE, "", &pod.node.name)
    {
        amount = Quantity::or_zero(&node["status"]["allocatable"][name]);
    }
    let divisor = Some(Quantity::or_zero(&reference["divisor"]).millis()).filter(|millis| *millis > 0).unwrap_or(1000);
    Ok(amount.millis().unsigned_abs().div_ceil(divisor.unsigned_abs()).to_string())
}
