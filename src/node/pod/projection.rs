//! The contents of the volumes that are made from objects: ConfigMaps, Secrets, the Pod itself and its account.

use super::files::Files;
use super::{Pod, downward, env};
use crate::object::{KindId, Object, Value};
use crate::store::ServiceAccount;

const API_ACCESS: &str = "setpoint.local/api-access";

/// `kind` is the volume's field, such as `configMap`, and `source` its value.
pub fn files(pod: &Pod, kind: &str, source: &Value) -> Result<Files, String> {
    let mut files = Files::new();
    generate(pod, kind, source, source["defaultMode"].as_int().unwrap_or(0o644), &mut files).map(|()| files)
}

fn account(pod: &Pod) -> Option<Object> {
    pod.read(KindId::SERVICE_ACCOUNT, pod.object()["spec"]["serviceAccountName"].as_str().unwrap_or("default"))
}

pub fn may_use_api(pod: &Pod) -> bool {
    const AUTOMOUNT: &str = "automountServiceAccountToken";
    let Some(account) = account(pod).filter(|account| account.annotation(API_ACCESS).is_some()) else { return false };
    pod.object()["spec"][AUTOMOUNT].as_bool().or(account[AUTOMOUNT].as_bool()).unwrap_or(true)
}

/// The files that clients expect inside a cluster, and a kubeconfig for those that run as host processes.
pub fn credentials(pod: &Pod) -> Result<Files, String> {
    let mut files = files(pod, "serviceAccountToken", &value!({ "path": "token" }))?;
    let note = |key| pod.node.store.note("api", key).unwrap_or_default().text();
    let kubeconfig = value!({
        "apiVersion": "v1", "kind": "Config", "current-context": "pod",
        "clusters": [{ "name": "setpoint", "cluster": { "server": format!("https://{}", note("address")), "certificate-authority": "ca.crt" } }],
        "users": [{ "name": "pod", "user": { "token": String::from_utf8_lossy(&files["token"].1).into_owned() } }],
        "contexts": [{ "name": "pod", "context": { "cluster": "setpoint", "user": "pod", "namespace": &pod.key.namespace } }],
    });
    for (name, text) in [
        ("ca.crt", note("ca.crt")),
        ("namespace", pod.key.namespace.clone()),
        ("kubeconfig", kubeconfig.to_string().into()),
    ] {
        files.insert(name.to_owned(), (0o644, text.as_bytes().to_vec()));
    }
    Ok(files)
}

fn generate(pod: &Pod, kind: &str, source: &Value, mode: i64, files: &mut Files) -> Result<(), String> {
    let mut add = |item: &Value, path: &str, contents| {
        files.insert(path.to_owned(), (item["mode"].as_int().unwrap_or(mode) as u32, contents))
    };
    match kind {
        "configMap" | "secret" => {
            let kind = if kind == "secret" { KindId::SECRET } else { KindId::CONFIG_MAP };
            let (name, optional) =
                (source["secretName"].as_str().unwrap_or(source["name"].str()), source["optional"].is_true());
            let data = env::read_data(pod, kind, name, optional, true)?;
            for item in source["items"].items() {
                match data.get(item["key"].str()) {
                    Some(contents) => drop(add(item, item["path"].str(), contents.clone())),
                    None if optional => {}
                    None => return Err(format!("{kind} {name:?} has no key {}", item["key"])),
                }
            }
            for (key, contents) in data.into_iter().filter(|_| source["items"].is_empty()) {
                add(&Value::Null, &key, contents);
            }
        }
        "downwardAPI" => {
            for item in source["items"].items() {
                add(item, item["path"].str(), downward::value(pod, &Value::Null, item)?.into_bytes());
            }
        }
        "serviceAccountToken" => {
            let object = account(pod).ok_or("the Pod's serviceaccount was not found")?;
            let account = ServiceAccount {
                namespace: object.namespace().into(),
                name: object.name().into(),
                uid: object.uid().into(),
            };
            add(source, source["path"].str(), pod.node.store.tokens().issue(&account).into_bytes());
        }
        "projected" => {
            for (kind, source) in source["sources"].items().iter().flat_map(Value::entries) {
                generate(pod, kind, source, mode, files)?;
            }
        }
        _ => return Err(format!("Setpoint can't project a {kind}")),
    }
    Ok(())
}
