//! A container's environment variables, and `$(VAR)` in its spec.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::{Pod, downward};
use crate::node::network::ports;
use crate::object::{KindId, Object, Str, Value};
use crate::store::Query;

/// A script that is always busy must not keep Pods from starting.
const WAIT_FOR_NEXT_SERVICE: Duration = Duration::from_secs(2);
const WAIT_FOR_ALL_SERVICES: Duration = Duration::from_secs(30);

#[derive(Clone, Default, Debug)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn set(&mut self, name: impl Into<String>, value: impl ToString) {
        self.0.insert(name.into(), value.to_string());
    }

    /// The daemon's own, as far as they are text.
    pub fn of_the_daemon(is_wanted: impl Fn(&str) -> bool) -> Self {
        let all =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self(all.filter(|(name, _)| is_wanted(name)).collect())
    }

    /// `my-cache` as part of a variable's name: `MY_CACHE`.
    pub fn spell(name: &str) -> String {
        name.to_ascii_uppercase().replace('-', "_")
    }

    /// Replaces `$(NAME)` where the name is known, and `$$` with `$`.
    pub fn expand(&self, text: &str) -> String {
        text.split("$$").map(|part| self.substitute(part)).collect::<Vec<_>>().join("$")
    }

    /// Only replaces `$(NAME)`, for commands in which `$$` is the shell's.
    pub fn substitute(&self, text: &str) -> String {
        let mut parts = text.split("$(");
        let mut expanded = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            match part.split_once(')').and_then(|(name, rest)| Some((self.0.get(name)?, rest))) {
                Some((value, rest)) => expanded.extend([value, rest]),
                None => expanded.extend(["$(", part]),
            }
        }
        expanded
    }

    pub fn expand_all(&self, words: &Value) -> Vec<String> {
        words.items().iter().map(|word| self.expand(word.str())).collect()
    }
}

/// Services first, then what the runtime `gives`, then `envFrom` and `env`. Later ones win.
pub fn resolve(pod: &Pod, container: &Value, gives: Variables) -> Result<Variables, String> {
    let mut variables = services(pod);
    variables.0.extend(gives.0);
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
    let services = Query::all(KindId::SERVICE).in_namespace(&pod.key.namespace);
    let began = Instant::now();
    let (mut known, mut last_came) = (0, began);
    let changes = pod.node.store.future_changes(|change| change.key.kind == KindId::SERVICE);
    while !pod.node.declaring.is_idle() {
        changes.drain();
        let count = pod.node.store.count(&services);
        if count > known {
            (known, last_came) = (count, Instant::now());
        }
        let deadline = (last_came + WAIT_FOR_NEXT_SERVICE).min(began + WAIT_FOR_ALL_SERVICES);
        tokio::select! {
            () = pod.node.declaring.idle() => return,
            () = tokio::time::sleep_until(deadline.into()) => return,
            () = changes.ready() => {}
        }
    }
}

fn services(pod: &Pod) -> Variables {
    let store = &pod.node.store;
    let mut services: Vec<Object> = Vec::new();
    if pod.object()["spec"]["enableServiceLinks"].as_bool() != Some(false) {
        services.extend(store.list(&Query::all(KindId::SERVICE).in_namespace(&pod.key.namespace)));
    }
    let mut variables = Variables::default();
    if let Some((host, port)) = pod.api_address() {
        variables.set("KUBERNETES_SERVICE_HOST", host);
        variables.set("KUBERNETES_SERVICE_PORT", &port);
        variables.set("KUBERNETES_SERVICE_PORT_HTTPS", port);
    }
    for service in &services {
        let Some(address) = ports::cluster_address(service) else { continue };
        let prefix = Variables::spell(service.name());
        variables.set(format!("{prefix}_SERVICE_HOST"), address);
        for (index, port) in service["spec"]["ports"].items().iter().enumerate() {
            let (number, protocol) = (ports::settle(&pod.node, service, port), port["protocol"].str());
            let url = format!("{}://{address}:{number}", protocol.to_lowercase());
            if index == 0 {
                variables.set(format!("{prefix}_SERVICE_PORT"), number);
                variables.set(format!("{prefix}_PORT"), &url);
            }
            if let Some(name) = port["name"].as_str().filter(|name| !name.is_empty()) {
                variables.set(format!("{prefix}_SERVICE_PORT_{}", Variables::spell(name)), number);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_names_are_replaced_once_and_everything_else_stays() {
        let mut variables = Variables::default();
        variables.set("A", "$(B)");
        variables.set("B", "b");
        for (text, expanded) in [
            ("$(A)-$(B)", "$(B)-b"),
            ("$(date) $B $(B", "$(date) $B $(B"),
            ("$$(B) $$$(B) $$", "$(B) $b $"),
            ("$", "$"),
        ] {
            assert_eq!(variables.expand(text), expanded);
        }
    }
}
