//! What the built-in kinds' fields mean, for `kubectl explain`. The texts are Kubernetes' own, from the `k8s-openapi`
//! crate. They stay on disk until somebody asks.

use k8s_openapi::Resource;
use k8s_openapi::api::{
    admissionregistration, apps, autoscaling, batch, coordination, core, discovery, networking, policy, rbac,
    scheduling, storage,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::schemars::generate::SchemaSettings;
use k8s_openapi::schemars::{JsonSchema, Schema};

use crate::kinds::Kind;
use crate::object::Value;

/// Adds descriptions to a kind's OpenAPI schema.
pub fn add(kind: &Kind, schema: &mut Value) {
    macro_rules! first_of {
        ($($group:ident::$version:ident: $($name:ident)*;)*) => {
            None$($(.or_else(|| documented::<$group::$version::$name>(kind)))*)*
        };
    }
    let source = first_of! {
        core::v1: ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate
            ReplicationController ResourceQuota Secret Service ServiceAccount;
        apps::v1: ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet;
        batch::v1: CronJob Job;
        autoscaling::v1: HorizontalPodAutoscaler;
        autoscaling::v2: HorizontalPodAutoscaler;
        networking::v1: Ingress IngressClass NetworkPolicy;
        rbac::v1: ClusterRole ClusterRoleBinding Role RoleBinding;
        admissionregistration::v1: ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding;
        apiextensions::v1: CustomResourceDefinition;
        coordination::v1: Lease;
        discovery::v1: EndpointSlice;
        policy::v1: PodDisruptionBudget;
        scheduling::v1: PriorityClass;
        storage::v1: StorageClass;
    };
    if let Some(source) = source {
        copy(source.as_value(), schema);
    }
}

fn documented<T: Resource + JsonSchema>(kind: &Kind) -> Option<Schema> {
    let settings = || SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    (kind.api_version == T::API_VERSION && kind.name == T::KIND)
        .then(|| T::json_schema(&mut settings().into_generator()))
}

fn copy(source: &serde_json::Value, schema: &mut Value) {
    if let Some(text) = source["description"].as_str() {
        schema.map_mut().set("description", crate::object::Str::unique(text));
    }
    for inner in ["items", "additionalProperties"] {
        if schema[inner].as_map().is_some() {
            copy(&source[inner], schema.map_mut().entry(inner));
        }
    }
    for (name, source) in source["properties"].as_object().into_iter().flatten() {
        if !schema["properties"][name.as_str()].is_null() {
            copy(source, schema.map_mut().child("properties").entry(name));
        }
    }
}
