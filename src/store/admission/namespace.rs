//! New objects go only into a Namespace that exists and is not being deleted.

use super::Request;
use crate::object::{FieldError, KindId, Map, ObjectKey, Problem};
use crate::store::refusal::{Reason, Refusal};

const PERMANENT: [&str; 3] = ["default", "kube-public", "kube-system"];

pub fn built_in() -> impl Iterator<Item = Map> {
    PERMANENT.into_iter().chain(["kube-node-lease"]).map(|name| map! { "metadata": { "name": name } })
}

pub fn is_permanent(name: &str) -> bool {
    PERMANENT.contains(&name)
}

pub fn check_open(request: &Request) -> Result<(), Refusal> {
    let name = &request.write.key.namespace;
    if !request.write.kind.namespaced || is_permanent(name) {
        return Ok(());
    }
    match request.store.find(KindId::NAMESPACE, "", name) {
        None if name.is_empty() => {
            Err(Refusal::new(Reason::BadRequest, format!("a {} needs a namespace", request.write.kind.name)))
        }
        None => Err(Refusal::not_found("namespaces", &ObjectKey::global(KindId::NAMESPACE, name))),
        Some(namespace) if namespace.is_terminating() => {
            let why = format!("namespace {name} is being terminated");
            let cause = FieldError::new("metadata.namespace", Problem::NamespaceTerminating, &why);
            Err(request.forbid(format_args!("{why}, so nothing new can go in it")).because(vec![cause]))
        }
        Some(_) => Ok(()),
    }
}
