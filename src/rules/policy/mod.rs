//! ValidatingAdmissionPolicies and their bindings, in force as on Kubernetes.

mod evaluation;
mod matching;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;

use self::evaluation::Policy;
use self::matching::Request;
use crate::kinds::Kind;
use crate::object::{FieldError, KindId, Object, Problem, Value};
use crate::store::{AdmissionRequest, Fault, Feed, Op, Query, Refusal, Ruling, Store, Subresource, Write};

/// A policy, and one binding of it.
type Bound = (Arc<Policy>, Object);

pub struct Policies {
    bound: RwLock<Arc<[Bound]>>,
    /// Set as soon as a policy or a binding changes, so that the very next write meets the change.
    is_stale: Arc<AtomicBool>,
    /// It stays empty: its filter is what sets `is_stale`.
    _feed: Feed,
}

fn is_policy(kind: KindId) -> bool {
    kind == KindId::POLICY || kind == KindId::POLICY_BINDING
}

/// A script stands for the ServiceAccount that Kubernetes gives a controller of that name.
fn user_of(write: &Write) -> Value {
    match &write.user {
        Value::Null if write.depth > 0 => value!({
            "username": format!("system:serviceaccount:kube-system:{}-controller", write.writer),
            "groups": ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"],
        }),
        Value::Null => value!({ "username": "setpoint", "groups": ["system:masters", "system:authenticated"] }),
        client => client.clone(),
    }
}

impl Policies {
    pub fn follow(store: &Store) -> Self {
        let is_stale = Arc::new(AtomicBool::new(true));
        let mark = is_stale.clone();
        let _feed = store.future_changes(move |change| {
            if is_policy(change.key.kind) {
                mark.store(true, Ordering::SeqCst);
            }
            false
        });
        Self { bound: RwLock::default(), is_stale, _feed }
    }

    fn bound(&self, store: &Store) -> Arc<[Bound]> {
        if self.is_stale.load(Ordering::SeqCst) {
            let mut bound = self.bound.write();
            if self.is_stale.swap(false, Ordering::SeqCst) {
                let with_policy = |binding: Object| {
                    let stored = store.find(KindId::POLICY, "", binding["spec"]["policyName"].str())?;
                    let compiled = bound.iter().map(|(policy, _)| policy).find(|policy| policy.object == stored);
                    Some((compiled.cloned().unwrap_or_else(|| Arc::new(Policy::compile(stored))), binding))
                };
                *bound = store.list(&Query::all(KindId::POLICY_BINDING)).into_iter().filter_map(with_policy).collect();
            }
        }
        self.bound.read().clone()
    }

    pub fn are_bound(&self, store: &Store) -> bool {
        !self.bound(store).is_empty()
    }

    /// Adds the policies' faults to `ruling`. If one denies, returns the refusal that Kubernetes would give.
    pub fn judge(&self, request: AdmissionRequest, new: Option<&Object>, ruling: &mut Ruling) -> Option<Refusal> {
        let AdmissionRequest { store, write, old } = request;
        let bound = self.bound(store);
        if bound.is_empty() {
            return None;
        }
        let eviction = || {
            Object(
                map! { "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": &write.key.name, "namespace": &write.key.namespace } },
            )
        };
        let shown = |it: &Object| match write.subresource {
            Subresource::Scale => write.kind.scale_of(it),
            _ => Some(it.clone()),
        };
        let (operation, subresource, object, old) = match (&write.op, old, new) {
            (Op::Evict(_), ..) => ("CREATE", "eviction", Some(eviction()), None),
            (_, _, None) => ("DELETE", "", None, old.cloned()),
            (_, None, _) => ("CREATE", "", new.cloned(), None),
            _ => ("UPDATE", write.subresource.name(), new.and_then(shown), old.and_then(shown)),
        };
        let (kind, user, dry_run) = (&write.kind, user_of(write), write.dry_run);
        let request = Request { store, kind, key: &write.key, operation, subresource, object, old, user, dry_run };
        let (fault, reason) = decide(&bound, &request, false, ruling)?;
        let why = format!("{} denied request: {}", fault.author(), fault.message);
        let causes = vec![FieldError::new("", Problem::Invalid, &why)];
        Some(Refusal { reason, causes, ..Refusal::forbidden(&write.resource(), &write.key, why) })
    }

    /// As for a create by the folder. The action `Audit` counts as a warning here, and nowhere else.
    pub fn audit(&self, store: &Store, kind: &Arc<Kind>, object: &Object, ruling: &mut Ruling) {
        let key = object.key(kind.id);
        let user = user_of(&Write::new(kind.clone(), "", "", Op::Create(Default::default()), ""));
        let (operation, object) = ("CREATE", Some(object.clone()));
        let request =
            Request { store, kind, key: &key, operation, subresource: "", object, old: None, user, dry_run: true };
        decide(&self.bound(store), &request, true, ruling);
    }
}

/// Returns the first denial.
fn decide(
    bound: &[Bound],
    request: &Request,
    is_audit: bool,
    ruling: &mut Ruling,
) -> Option<(Fault, crate::store::Reason)> {
    // No policy can keep itself from being changed or removed.
    if is_policy(request.key.kind) {
        return None;
    }
    let mut first = None;
    for (policy, binding) in bound {
        let has = |action: &str| binding["spec"]["validationActions"].items().iter().any(|it| it == action);
        for failure in policy.evaluate(binding, request, &mut ruling.reads) {
            let fault = Fault {
                binding: Some(binding.name().into()),
                ..Fault::new(&policy.object.name().into(), "", failure.message)
            };
            if has("Deny") || failure.is_misconfigured {
                first.get_or_insert_with(|| (fault.clone(), failure.reason));
                ruling.denials.push(fault);
            } else if has("Warn") || is_audit {
                ruling.warnings.push(fault);
            }
        }
    }
    if first.is_some() {
        ruling.reads.extend([KindId::POLICY, KindId::POLICY_BINDING, KindId::NAMESPACE].map(Query::all));
    }
    first
}
