//! What names a kind and an object.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{BuildHasher, Hash};

use parking_lot::RwLock;

use super::Str;

/// A kind without its version: `Pod`, `Deployment.apps`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct KindId(&'static str);

macro_rules! known_kinds {
    ($($constant:ident = $name:literal,)*) => {
        impl KindId {
            $(pub const $constant: Self = Self($name);)*
        }
    };
}

known_kinds! {
    CONFIG_MAP = "ConfigMap",
    CRON_JOB = "CronJob.batch",
    CUSTOM_RESOURCE_DEFINITION = "CustomResourceDefinition.apiextensions.k8s.io",
    DAEMON_SET = "DaemonSet.apps",
    DEPLOYMENT = "Deployment.apps",
    ENDPOINTS = "Endpoints",
    ENDPOINT_SLICE = "EndpointSlice.discovery.k8s.io",
    EVENT = "Event",
    HORIZONTAL_POD_AUTOSCALER = "HorizontalPodAutoscaler.autoscaling",
    JOB = "Job.batch",
    LEASE = "Lease.coordination.k8s.io",
    LIMIT_RANGE = "LimitRange",
    NAMESPACE = "Namespace",
    NODE = "Node",
    NODE_METRICS = "NodeMetrics.metrics.k8s.io",
    PERSISTENT_VOLUME = "PersistentVolume",
    PERSISTENT_VOLUME_CLAIM = "PersistentVolumeClaim",
    POD = "Pod",
    POD_DISRUPTION_BUDGET = "PodDisruptionBudget.policy",
    POD_METRICS = "PodMetrics.metrics.k8s.io",
    PRIORITY_CLASS = "PriorityClass.scheduling.k8s.io",
    REPLICA_SET = "ReplicaSet.apps",
    RESOURCE_QUOTA = "ResourceQuota",
    INGRESS = "Ingress.networking.k8s.io",
    INGRESS_CLASS = "IngressClass.networking.k8s.io",
    SECRET = "Secret",
    SERVICE = "Service",
    SERVICE_ACCOUNT = "ServiceAccount",
    STATEFUL_SET = "StatefulSet.apps",
    POLICY = "ValidatingAdmissionPolicy.admissionregistration.k8s.io",
    POLICY_BINDING = "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io",
    STORAGE_CLASS = "StorageClass.storage.k8s.io",
}

impl KindId {
    /// Each distinct name is kept for the life of the process. For a name that a user typed, ask the registry instead.
    pub fn new(group: &str, kind: &str) -> Self {
        static NAMES: RwLock<BTreeSet<&'static str>> = RwLock::new(BTreeSet::new());
        let name = if group.is_empty() { kind.to_owned() } else { format!("{kind}.{group}") };
        if let Some(known) = NAMES.read().get(name.as_str()) {
            return Self(known);
        }
        let name: &'static str = name.leak();
        NAMES.write().insert(name);
        Self(name)
    }

    /// The inverse of `as_str`.
    pub fn parse(name: &str) -> Self {
        let (kind, group) = name.split_once('.').unwrap_or((name, ""));
        Self::new(group, kind)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }

    pub fn name(self) -> &'static str {
        self.0.split_once('.').map_or(self.0, |(kind, _)| kind)
    }

    pub fn group(self) -> &'static str {
        self.0.split_once('.').map_or("", |(_, group)| group)
    }
}

impl fmt::Display for KindId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Tells an object from an earlier or later one of the same name.
pub type Uid = Str;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct ObjectKey {
    pub kind: KindId,
    /// Empty for a kind that has no namespaces.
    pub namespace: Str,
    pub name: Str,
}

impl ObjectKey {
    pub fn new(kind: KindId, namespace: impl Into<Str>, name: impl Into<Str>) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    pub fn global(kind: KindId, name: impl Into<Str>) -> Self {
        Self::new(kind, "", name)
    }
}

/// `Deployment/web`, with ` in NAMESPACE` unless that is the default.
impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)?;
        match self.namespace.as_str() {
            "" | "default" => Ok(()),
            namespace => write!(f, " in {namespace}"),
        }
    }
}

/// The same in every run, so that a seeded test repeats.
pub fn hash_of(parts: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(parts)
}
