//! What a Pod gets from its surroundings: its account, its priority and patience with a failing Node.

use std::sync::LazyLock;

use super::{Request, priority};
use crate::object::{KindId, Map, Object, Value};
use crate::store::refusal::Refusal;

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// One list, which most Pods share.
static DEFAULT_TOLERATIONS: LazyLock<Value> = LazyLock::new(|| {
    let toleration =
        |key| value!({ "key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300 });
    [NOT_READY, UNREACHABLE].into_iter().map(toleration).collect()
});

pub fn complete(request: &Request, pod: &mut Object) -> Result<(), Refusal> {
    match request.old {
        Some(old) if old["spec"].ptr_eq(&pod["spec"]) => return Ok(()),
        // A writer that sends the whole Pod again need not know what was filled in the first time.
        Some(old) => {
            for field in ["priority", "priorityClassName", "preemptionPolicy", "serviceAccount", "serviceAccountName"] {
                if pod["spec"][field].is_null() {
                    pod.child("spec").set_or_remove(field, &old["spec"][field]);
                }
            }
        }
        None => {
            assign_account(request, pod.child("spec"))?;
            priority::resolve(request, pod.child("spec"))?;
        }
    }
    tolerate_brief_outages(pod.child("spec"));
    // What looked like a change may have been only the lack of all this.
    if let Some(old) = request.old.filter(|old| old["spec"] == pod["spec"]) {
        pod.metadata_mut().set("generation", old.generation());
    }
    Ok(())
}

fn assign_account(request: &Request, spec: &mut Map) -> Result<(), Refusal> {
    spec.set_default("serviceAccountName", "default");
    let (name, namespace) = (spec["serviceAccountName"].text(), &request.write.key.namespace);
    spec.set("serviceAccount", &name);
    match request.store.find(KindId::SERVICE_ACCOUNT, namespace, &name) {
        Some(account) if spec["imagePullSecrets"].is_empty() => {
            spec.set_or_remove("imagePullSecrets", &account["imagePullSecrets"]);
        }
        // The default account is made just after its Namespace, and a Pod need not wait for that.
        None if name != "default" => {
            return Err(request.forbid(format_args!("serviceaccount {name:?} not found in namespace {namespace}")));
        }
        _ => {}
    }
    Ok(())
}

fn tolerate_brief_outages(spec: &mut Map) {
    if spec["tolerations"].is_empty() {
        return spec.set("tolerations", &*DEFAULT_TOLERATIONS);
    }
    for default in DEFAULT_TOLERATIONS.items() {
        let covers =
            |own: &Value| ["key", "effect"].iter().all(|&field| own[field].is_empty() || own[field] == default[field]);
        if !spec["tolerations"].items().iter().any(covers) {
            spec.entry("tolerations").list_mut().push(default.clone());
        }
    }
}

/// A new Node takes no Pods until the node controller has seen that it is Ready.
pub fn keep_off_until_ready(node: &mut Object) {
    let is_the_taint = |taint: &Value| taint["key"] == NOT_READY && taint["effect"] == "NoSchedule";
    if !node["spec"]["taints"].items().iter().any(is_the_taint) {
        node.child("spec").entry("taints").list_mut().push(value!({ "key": NOT_READY, "effect": "NoSchedule" }));
    }
}
