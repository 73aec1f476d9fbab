//! The objects of a bundle, in the order in which they can be applied.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use super::Bundle;
use super::rights::Rights;
use crate::cli::Failure;
use crate::daemon::cluster::registration::Registration;
use crate::kinds::Registry;
use crate::object::{Map, Value};
use crate::script::Script;

const RBAC: &str = "rbac.authorization.k8s.io";
const LARGEST_CONFIG_MAP: usize = 1 << 20;
const PORT: u16 = 8080;
const WEBHOOK_PORT: u16 = 8443;

/// Texts by their paths in the controllers folder.
pub type Files<'a> = BTreeMap<&'a str, &'a str>;

/// The user's files that these scripts are made of. The built-in ones are in the image.
pub fn files(scripts: &[Arc<Script>]) -> Result<Files<'_>, Failure> {
    let own = scripts.iter().flat_map(|script| script.unit.all_layers()).filter(|layer| !layer.is_built_in);
    let files: Files = own.map(|file| (&*file.path, &*file.text)).collect();
    match files.values().map(|text| text.len()).sum() {
        size @ LARGEST_CONFIG_MAP.. => Err(Failure::new(format!(
            "the scripts come to {size} bytes, and a ConfigMap holds 1 MiB; make several bundles with --disable and --name"
        ))),
        _ => Ok(files),
    }
}

/// A ConfigMap's keys allow few characters, and no two paths may get the same one.
fn key_for(path: &str) -> String {
    path.bytes().fold(String::new(), |mut key, byte| {
        match byte {
            b'/' => key.push_str("__"),
            b'-' | b'.' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => key.push(byte.into()),
            _ => _ = write!(key, "_{byte:02x}"),
        }
        key
    })
}

impl Bundle {
    pub(super) fn objects(&self, definitions: Vec<Map>, rights: &Rights, files: &Files, has_rules: bool) -> Vec<Map> {
        let (name, home) = (self.name.as_str(), self.namespace.as_str());
        let mut all = definitions;
        if home != "default" && !home.starts_with("kube-") {
            all.push(map! { "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": home } });
        }
        all.push(self.object("v1", "ServiceAccount", Some(home), name, Map::new()));

        let shared_name = format!("setpoint:{home}:{name}");
        let watched = &self.scope.watch;
        all.extend(self.role(None, &shared_name, rights.rules(|is_namespaced| watched.is_empty() || !is_namespaced)));
        for namespace in watched {
            all.extend(self.role(Some(namespace), &shared_name, rights.rules(|is_namespaced| is_namespaced)));
        }
        let election = vec![
            // A right to create can't be held to one name.
            map! { "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"] },
            map! { "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [name], "verbs": ["get", "update"] },
        ];
        all.extend(self.role(Some(home), &format!("{name}-election"), election));

        let data: Map = files.iter().map(|(path, text)| (key_for(path), *text)).collect();
        all.push(self.object("v1", "ConfigMap", Some(home), &format!("{name}-scripts"), map! { "data": data }));
        all.push(self.object(
            "apps/v1",
            "Deployment",
            Some(home),
            name,
            map! { "spec": self.deployment(files, has_rules) },
        ));
        all
    }

    /// What it takes for the API server to call the rules. The replicas fill in the authority.
    pub(super) fn webhooks(&self, scripts: &[Arc<Script>], kinds: &Registry) -> Vec<Map> {
        let (name, home, registration) = (self.name.as_str(), self.namespace.as_str(), self.registration());
        let secrets = vec![
            map! { "apiGroups": [""], "resources": ["secrets"], "verbs": ["create"] },
            map! { "apiGroups": [""], "resources": ["secrets"], "resourceNames": [registration.secret_name()], "verbs": ["get"] },
        ];
        let configurations = map! {
            "apiGroups": ["admissionregistration.k8s.io"],
            "resources": ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"],
            "resourceNames": [registration.configuration_name()],
            "verbs": ["get", "patch"],
        };
        let mut all = self.role(Some(home), &format!("{name}-webhook"), secrets);
        all.extend(self.role(None, &format!("setpoint:{home}:{name}:webhook"), vec![configurations]));
        let spec = map! { "selector": self.labels(), "ports": [{ "name": "webhook", "port": WEBHOOK_PORT }] };
        all.push(self.object("v1", "Service", Some(home), &self.service_name(), map! { "spec": spec }));
        let client = |path: &str| value!({ "service": { "name": self.service_name(), "namespace": home, "path": path, "port": WEBHOOK_PORT } });
        all.extend(registration.configurations(scripts, kinds, true, client));
        all
    }

    /// A Service's name must start with a letter.
    fn service_name(&self) -> String {
        format!("rules-{:.57}", self.name).trim_end_matches('-').into()
    }

    fn registration(&self) -> Registration<'_> {
        let watched = self.scope.watch.iter().map(String::as_str).collect();
        Registration { name: &self.name, namespace: &self.namespace, watched }
    }

    fn labels(&self) -> Value {
        self.registration().labels()
    }

    fn object(&self, api_version: &str, kind: &str, namespace: Option<&str>, name: &str, mut rest: Map) -> Map {
        rest.set("apiVersion", api_version);
        rest.set("kind", kind);
        rest.set("metadata", map! { "name": name, "labels": self.labels() });
        rest.child("metadata").set_or_remove("namespace", namespace);
        rest
    }

    /// With its binding, and neither if there are no rules.
    fn role(&self, namespace: Option<&str>, name: &str, rules: Vec<Map>) -> Vec<Map> {
        if rules.is_empty() {
            return Vec::new();
        }
        let (version, kind) = (format!("{RBAC}/v1"), if namespace.is_some() { "Role" } else { "ClusterRole" });
        let binding = map! {
            "roleRef": { "apiGroup": RBAC, "kind": kind, "name": name },
            "subjects": [{ "kind": "ServiceAccount", "name": &self.name, "namespace": &self.namespace }],
        };
        vec![
            self.object(&version, kind, namespace, name, map! { "rules": rules }),
            self.object(&version, &format!("{kind}Binding"), namespace, name, binding),
        ]
    }

    fn deployment(&self, files: &Files, has_rules: bool) -> Map {
        let listen = format!("0.0.0.0:{PORT}");
        let mut arguments =
            Vec::from(["run", "--cluster", "--listen", &listen, "--lease", &self.name].map(String::from));
        for (flag, names) in
            [("--enable", &self.scope.enable), ("--disable", &self.disable), ("--watch", &self.scope.watch)]
        {
            arguments.extend([flag.into(), names.join(",")].into_iter().filter(|_| !names.is_empty()));
        }
        if has_rules {
            let listen = format!("0.0.0.0:{WEBHOOK_PORT}");
            arguments.extend(["--webhook-listen".into(), listen, "--webhook-service".into(), self.service_name()]);
        }
        let container = map! {
            "name": "setpoint",
            "image": &self.image,
            "args": arguments,
            "env": [{ "name": "SETPOINT_CONTROLLERS", "value": "/controllers" }, { "name": "SETPOINT_STATE", "value": "/state" }],
            "ports": [{ "name": "metrics", "containerPort": PORT }],
            "livenessProbe": { "httpGet": { "path": "/healthz", "port": "metrics" } },
            "readinessProbe": { "httpGet": { "path": "/readyz", "port": "metrics" } },
            "resources": { "requests": { "cpu": "10m", "memory": "32Mi" } },
            "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "readOnlyRootFilesystem": true },
            "volumeMounts": [{ "name": "scripts", "mountPath": "/controllers", "readOnly": true }, { "name": "state", "mountPath": "/state" }],
        };
        let items: Vec<Map> = files.keys().map(|path| map! { "key": key_for(path), "path": *path }).collect();
        let pod = map! {
            "serviceAccountName": &self.name,
            "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
            "containers": [container],
            "volumes": [
                { "name": "scripts", "configMap": { "name": format!("{}-scripts", self.name), "items": items } },
                { "name": "state", "emptyDir": {} },
            ],
        };
        map! {
            "replicas": self.replicas,
            "selector": { "matchLabels": self.labels() },
            "template": { "metadata": { "labels": self.labels() }, "spec": pod },
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_path_gets_a_valid_key_of_its_own() {
        let keys = ["a.rhai", "lib/a.rhai", "lib__a.rhai", "lib/é .rhai"].map(super::key_for);
        assert_eq!(keys, ["a.rhai", "lib__a.rhai", "lib_5f_5fa.rhai", "lib___c3_a9_20.rhai"]);
    }
}
