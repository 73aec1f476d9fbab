//! The list of built-in kinds.

use super::rules::{DEFAULT_RULES, Rules, WITH_GENERATION};
use super::scale::Scaling;
use super::schema::{Defaulter, Schema};
use super::{
    Kind, admission_policy, autoscaler, batch, config, custom, event, ingress, namespace, node, pod, policy, rbac,
    service, storage, webhook, workload,
};
use crate::object::{KindId, Object, Str};

/// How a version that is not the stored one relates to it.
pub struct Conversion {
    pub stored_as: &'static str,
    pub stored_type: &'static str,
    pub to_stored: fn(&mut Object),
    pub present: fn(&mut Object),
}

/// Not in a namespace.
const GLOBAL: u8 = 1;
/// Shown by `get all`.
const ALL: u8 = 2;
const SCALE: u8 = 4;
const INERT: u8 = 8;
const COMPUTED: u8 = 16;

/// The kind's name, then its plural and short names.
type Row = (&'static str, u8, &'static Rules);

#[rustfmt::skip]
static GROUPS: &[(&str, &[Row])] = &[
    ("v1", &[
        ("ConfigMap configmaps cm", 0, &config::CONFIG_MAP),
        ("Endpoints endpoints ep", 0, &service::ENDPOINTS),
        ("Event events ev", 0, &event::CORE),
        ("LimitRange limitranges limits", 0, &policy::LIMIT_RANGE),
        ("Namespace namespaces ns", GLOBAL, &namespace::RULES),
        ("Node nodes no", GLOBAL, &node::NODE),
        ("PersistentVolumeClaim persistentvolumeclaims pvc", 0, &storage::CLAIM),
        ("PersistentVolume persistentvolumes pv", GLOBAL, &storage::VOLUME),
        ("Pod pods po", ALL, &pod::POD),
        ("PodTemplate podtemplates", 0, &pod::TEMPLATE),
        ("ReplicationController replicationcontrollers rc", ALL | SCALE, &workload::REPLICATION_CONTROLLER),
        ("ResourceQuota resourcequotas quota", 0, &policy::QUOTA),
        ("Secret secrets", 0, &config::SECRET),
        ("ServiceAccount serviceaccounts sa", 0, &config::SERVICE_ACCOUNT),
        ("Service services svc", ALL, &service::SERVICE),
    ]),
    ("apps/v1", &[
        ("ControllerRevision controllerrevisions", 0, &workload::REVISION),
        ("DaemonSet daemonsets ds", ALL, &workload::DAEMON_SET),
        ("Deployment deployments deploy", ALL | SCALE, &workload::DEPLOYMENT),
        ("ReplicaSet replicasets rs", ALL | SCALE, &workload::REPLICA_SET),
        ("StatefulSet statefulsets sts", ALL | SCALE, &workload::STATEFUL_SET),
    ]),
    ("events.k8s.io/v1", &[("Event events ev", 0, &event::STRUCTURED)]),
    ("autoscaling/v2", &[("HorizontalPodAutoscaler horizontalpodautoscalers hpa", ALL, &autoscaler::RULES)]),
    ("autoscaling/v1", &[("HorizontalPodAutoscaler horizontalpodautoscalers hpa", ALL, &autoscaler::RULES)]),
    ("batch/v1", &[("CronJob cronjobs cj", ALL, &batch::CRON_JOB), ("Job jobs", ALL, &batch::JOB)]),
    ("policy/v1", &[("PodDisruptionBudget poddisruptionbudgets pdb", 0, &policy::BUDGET)]),
    ("discovery.k8s.io/v1", &[("EndpointSlice endpointslices", 0, &service::SLICE)]),
    ("coordination.k8s.io/v1", &[("Lease leases", 0, &node::LEASE)]),
    ("scheduling.k8s.io/v1", &[("PriorityClass priorityclasses pc", GLOBAL, &policy::PRIORITY_CLASS)]),
    ("apiextensions.k8s.io/v1", &[
        ("CustomResourceDefinition customresourcedefinitions crd crds", GLOBAL, &custom::DEFINITION),
    ]),
    ("storage.k8s.io/v1", &[
        ("StorageClass storageclasses sc", GLOBAL, &storage::CLASS),
        ("CSIDriver csidrivers", GLOBAL | INERT, &DEFAULT_RULES),
        ("CSINode csinodes", GLOBAL | INERT, &DEFAULT_RULES),
        ("CSIStorageCapacity csistoragecapacities", INERT, &DEFAULT_RULES),
        ("VolumeAttachment volumeattachments", GLOBAL | INERT, &DEFAULT_RULES),
        ("VolumeAttributesClass volumeattributesclasses vac", GLOBAL | INERT, &DEFAULT_RULES),
    ]),
    ("networking.k8s.io/v1", &[
        ("IngressClass ingressclasses", GLOBAL, &ingress::CLASS),
        ("Ingress ingresses ing", 0, &ingress::INGRESS),
        ("NetworkPolicy networkpolicies netpol", INERT, &ingress::NETWORK_POLICY),
    ]),
    ("rbac.authorization.k8s.io/v1", &[
        ("ClusterRoleBinding clusterrolebindings", GLOBAL | INERT, &rbac::BINDING),
        ("ClusterRole clusterroles", GLOBAL | INERT, &rbac::ROLE),
        ("RoleBinding rolebindings", INERT, &rbac::BINDING),
        ("Role roles", INERT, &rbac::ROLE),
    ]),
    ("admissionregistration.k8s.io/v1", &[
        ("MutatingWebhookConfiguration mutatingwebhookconfigurations", GLOBAL | INERT, &webhook::CONFIGURATION),
        ("ValidatingAdmissionPolicy validatingadmissionpolicies", GLOBAL, &admission_policy::POLICY),
        ("ValidatingAdmissionPolicyBinding validatingadmissionpolicybindings", GLOBAL, &admission_policy::BINDING),
        ("ValidatingWebhookConfiguration validatingwebhookconfigurations", GLOBAL | INERT, &webhook::CONFIGURATION),
    ]),
    ("apiregistration.k8s.io/v1", &[("APIService apiservices", GLOBAL | INERT, &webhook::API_SERVICE)]),
    ("certificates.k8s.io/v1", &[
        ("CertificateSigningRequest certificatesigningrequests csr", GLOBAL | INERT, &rbac::SIGNING_REQUEST),
    ]),
    ("flowcontrol.apiserver.k8s.io/v1", &[
        ("FlowSchema flowschemas", GLOBAL | INERT, &WITH_GENERATION),
        ("PriorityLevelConfiguration prioritylevelconfigurations", GLOBAL | INERT, &WITH_GENERATION),
    ]),
    ("node.k8s.io/v1", &[("RuntimeClass runtimeclasses", GLOBAL | INERT, &node::RUNTIME_CLASS)]),
    ("metrics.k8s.io/v1beta1", &[
        ("NodeMetrics nodes", GLOBAL | COMPUTED, &node::METRICS),
        ("PodMetrics pods", COMPUTED, &node::METRICS),
    ]),
];

pub fn kinds() -> impl Iterator<Item = Kind> {
    GROUPS.iter().flat_map(|(api_version, rows)| rows.iter().map(|row| kind(api_version, row)))
}

/// `apps.v1.Deployment`: the schema table knows a group by its first word.
fn type_name(api_version: &str, kind: &str) -> String {
    let (group, version) = api_version.split_once('/').unwrap_or(("core", api_version));
    format!("{}.{version}.{kind}", group.split('.').next().unwrap_or(group))
}

fn kind(api_version: &str, &(names, traits, rules): &Row) -> Kind {
    let names: Vec<&str> = names.split(' ').collect();
    let conversion = match api_version {
        "autoscaling/v1" => Some(&autoscaler::FROM_V1),
        "events.k8s.io/v1" => Some(&event::FROM_STRUCTURED),
        _ => None,
    };
    let stored_as = conversion.map_or(api_version, |conversion| conversion.stored_as);
    let schema = Schema::builtin(&type_name(api_version, names[0])).expect("the table holds every built-in kind");
    Kind {
        id: KindId::new(stored_as.split_once('/').map_or("", |(group, _)| group), names[0]),
        api_version: api_version.into(),
        name: names[0].into(),
        plural: names[1].into(),
        singular: if traits & COMPUTED == 0 { names[0].to_lowercase().into() } else { Str::default() },
        list_name: format!("{}List", names[0]).into(),
        short_names: names[2..].iter().map(|name| Str::from(*name)).collect(),
        categories: (traits & ALL != 0).then(|| "all".into()).into_iter().collect(),
        namespaced: traits & GLOBAL == 0,
        has_status: schema.field("status").is_some(),
        is_custom: false,
        is_inert: traits & INERT != 0,
        is_computed: traits & COMPUTED != 0,
        deprecation: None,
        revision: 0,
        schema,
        stored_as: stored_as.into(),
        rules,
        conversion,
        scaling: (traits & SCALE != 0).then(Scaling::of_workloads),
        custom: None,
    }
}

/// What fills in the defaults of a built-in type, wherever in an object it occurs.
pub fn defaulter(type_name: &str) -> Option<Defaulter> {
    let families = [
        admission_policy::DEFAULTS,
        rbac::DEFAULTS,
        autoscaler::DEFAULTS,
        batch::DEFAULTS,
        config::DEFAULTS,
        custom::DEFAULTS,
        ingress::DEFAULTS,
        node::DEFAULTS,
        pod::DEFAULTS,
        policy::DEFAULTS,
        service::DEFAULTS,
        storage::DEFAULTS,
        webhook::DEFAULTS,
        workload::DEFAULTS,
    ];
    families.into_iter().flatten().find(|(name, _)| *name == type_name).map(|(_, defaulter)| *defaulter)
}
