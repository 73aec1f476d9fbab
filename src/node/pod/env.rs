//! Works out a container's environment variables.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use tokio::time::timeout;

use super::{Pod, downward};
use crate::node::runtime::Variables;
use crate::object::{KindId, Object, Str, Value};
use crate::proxy::cluster_address;
use crate::store::Query;

/// On a Pod with `enableServiceLinks: false`: `true` keeps `NAME_SERVICE_HOST` and `NAME_SERVICE_PORT`.
const ADDRESSES_ANNOTATION: &str = "setpoint.local/service-addresses";
/// A script that is always busy must not keep Pods from starting.
const WAIT_FOR_NEXT_SERVICE: Duration = Duration::from_secs(2);
const WAIT_FOR_ALL_SERVICES: Duration = Duration::from_secs(30);

/// Services first, then the runtime's, then `envFrom` and `env`. Later ones win.
pub fn resolve(pod: &Pod, container: &Value, of_the_runtime: Variables) -> Result<Variables, String> {
    let mut variables = services(pod);
    variables.0.extend(of_the_runtime.0);
    for source in container["envFrom"].items() {
        let (kind, reference) = match &source["secretRef"] {
            Value::Null => (KindId::CONFIG_MAP, &source["configMapRef"]),
            secret => (KindId::SECRET, secret),
        };
        for (key, bytes) in read_data(pod, kind, reference["name"].str(), reference["optional"].is_true(), false)? {
            variables.set(format!("{}{key}", source["prefix"].str()), String::from_utf8_lossy(&bytes));
        }
    }
    for entry in container["env"].items() {
        let value = match &entry["valueFrom"] {
            Value::Null => Some(variables.expand(entry["value"].str())),
            source => value_from(pod, container, source)?,
        };
        variables.0.extend(value.map(|value| (entry["name"].str().to_owned(), value)));
    }
    match variables.0.iter().find(|(_, value)| value.contains('\0')) {
        Some((name, _)) => {
            Err(format!("the variable {name} holds a zero byte, which no environment can; use a volume"))
        }
        None => Ok(variables),
    }
}

fn value_from(pod: &Pod, container: &Value, source: &Value) -> Result<Option<String>, String> {
    for (field, kind) in [("configMapKeyRef", KindId::CONFIG_MAP), ("secretKeyRef", KindId::SECRET)] {
        let reference = &source[field];
        if let Some(key) = reference["key"].as_str() {
            let (name, optional) = (reference["name"].str(), reference["optional"].is_true());
            return match read_data(pod, kind, name, optional, false)?.get(key) {
                None if !optional => Err(format!("couldn't find key {key} in {kind} {}/{name}", pod.key.namespace)),
                found => Ok(found.map(|bytes| String::from_utf8_lossy(bytes).into_owned())),
            };
        }
    }
    downward::value(pod, container, source).map(Some)
}

/// The contents of a ConfigMap or a Secret. Only files take a ConfigMap's `binaryData`.
pub fn read_data(
    pod: &Pod,
    kind: KindId,
    name: &str,
    optional: bool,
    for_files: bool,
) -> Result<BTreeMap<Str, Vec<u8>>, String> {
    let Some(object) = pod.read(kind, name) else {
        return if optional {
            Ok(BTreeMap::new())
        } else {
            Err(format!("{} {name:?} not found", kind.name().to_lowercase()))
        };
    };
    let entries = |field: &str, is_encoded: bool| {
        let bytes = move |value: &Value| {
            if is_encoded { BASE64.decode(value.str()).unwrap_or_default() } else { value.str().into() }
        };
        object[field].entries().iter().map(move |(key, value)| (key.clone(), bytes(value)))
    };
    Ok(entries("data", kind == KindId::SECRET).chain(entries("binaryData", true).filter(|_| for_files)).collect())
}

/// Lets the files and scripts that are being applied make their Services, so that their order doesn't matter.
pub async fn wait_for_services(pod: &Pod) {
    if pod.node.declaring.is_idle() {
        return;
    }
    let services_stop_coming =
        async { while timeout(WAIT_FOR_NEXT_SERVICE, pod.service_added.notified()).await.is_ok() {} };
    tokio::select! {
        () = pod.node.declaring.idle() => {}
        _ = timeout(WAIT_FOR_ALL_SERVICES, services_stop_coming) => {}
    }
}

fn services(pod: &Pod) -> Variables {
    let store = &pod.node.store;
    let mut services: Vec<Object> = Vec::new();
    let has_links = pod.object()["spec"]["enableServiceLinks"].as_bool() != Some(false);
    if has_links || pod.object().annotation(ADDRESSES_ANNOTATION) == Some("true") {
        services.extend(store.list(&Query::all(KindId::SERVICE).in_namespace(&pod.key.namespace)));
    }
    let mut variables = Variables::default();
    if let Some((host, port)) = pod.node.network.api_address(&pod.network) {
        variables.set("KUBERNETES_SERVICE_HOST", host);
        variables.set("KUBERNETES_SERVICE_PORT", &port);
        variables.set("KUBERNETES_SERVICE_PORT_HTTPS", port);
    }
    for service in &services {
        let Some(address) = cluster_address(service) else { continue };
        let prefix = Variables::spell(service.name());
        variables.set(format!("{prefix}_SERVICE_HOST"), address);
        for (index, port) in service["spec"]["ports"].items().iter().enumerate() {
            let (number, protocol) = (pod.node.proxy.served_port(service, port), port["protocol"].str());
            let url = format!("{}://{address}:{number}", protocol.to_lowercase());
            if index == 0 {
                variables.set(format!("{prefix}_SERVICE_PORT"), number);
                variables.0.extend(has_links.then(|| (format!("{prefix}_PORT"), url.clone())));
            }
            if let Some(name) = port["name"].as_str().filter(|name| !name.is_empty()) {
                variables.set(format!("{prefix}_SERVICE_PORT_{}", Variables::spell(name)), number);
            }
            if !has_links {
                continue;
            }
            let link = format!("{prefix}_PORT_{}_{protocol}", port["port"]);
            variables.set(format!("{link}_PROTO"), protocol.to_lowercase());
            variables.set(format!("{link}_PORT"), number);
            variables.set(format!("{link}_ADDR"), address);
            variables.set(link, url);
        }
    }
    variables
}
