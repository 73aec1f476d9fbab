//! Rules for a Pod's spec as a whole, in a Pod or in a template.

use super::{container, placement, resources, volumes};
use crate::kinds::check::Cursor;
use crate::kinds::rules::warn_no_effect;
use crate::kinds::{metadata, names};
use crate::object::{Problem, Value};

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

pub fn validate_template(template: &Cursor) {
    validate_template_with(template, &[]);
}

/// `claims` are a StatefulSet's claim templates, which its containers may mount like volumes.
pub fn validate_template_with(template: &Cursor, claims: &[Value]) {
    if template.changed() {
        metadata::labels_and_annotations(&template.field("metadata"));
        validate(&template.field("spec"), claims);
        template.at("spec.ephemeralContainers").forbidden_if(true, "a template can't have ephemeral containers");
    }
}

pub fn validate(spec: &Cursor, claims: &[Value]) {
    spec.field("containers").required();
    volumes::validate(&spec.field("volumes"));
    containers(spec, claims);
    spec.field("restartPolicy").one_of(&["Always", "OnFailure", "Never"]);
    spec.field("activeDeadlineSeconds").within(1..=i32::MAX.into());
    for field in ["nodeName", "serviceAccountName", "priorityClassName", "runtimeClassName"] {
        spec.field(field).syntax(names::dns_subdomain);
    }
    for field in ["hostname", "subdomain"] {
        spec.field(field).syntax(names::dns_label);
    }
    spec.field("preemptionPolicy").one_of(&["PreemptLowerPriority", "Never"]);
    if let Some(os) = spec.given("os") {
        os.field("name").one_of(&["linux", "windows"]);
    }
    for gate in spec.field("readinessGates").each() {
        gate.field("conditionType").syntax(names::qualified);
    }
    for claim in spec.field("resourceClaims").unique(&["name"]).each() {
        claim.field("name").needs(names::dns_label);
        claim.one_field_of(&["resourceClaimName", "resourceClaimTemplateName"]);
    }
    resources::validate(&spec.field("resources"));
    resources::validate_amounts(&spec.field("overhead"));
    if spec["hostPID"].is_true() && spec["shareProcessNamespace"].is_true() {
        spec.field("shareProcessNamespace").invalid("can't be combined with hostPID");
    }
    name_resolution(spec);
    security(&spec.field("securityContext"));
    placement::validate(spec);
}

fn containers(spec: &Cursor, claims: &[Value]) {
    let mut names = foldhash::HashSet::default();
    let several = CONTAINER_LISTS.iter().map(|list| spec[*list].items().len()).sum::<usize>() > 1;
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        for one in spec.field(list).each() {
            container::validate(&one, list, spec, claims);
            let name = one.field("name");
            if several && !names.insert(name.str()) {
                name.report(Problem::Duplicate, name.value);
            }
        }
    }
    let mut taken = Vec::new();
    for one in spec.field("containers").each() {
        for port in one.field("ports").each().filter(|port| !port["hostPort"].is_null()) {
            let value = port.value;
            let address = (&value["hostIP"], &value["hostPort"], &value["protocol"]);
            if taken.contains(&address) {
                port.field("hostPort").report(Problem::Duplicate, address.1);
            }
            taken.push(address);
            let same = !spec["hostNetwork"].is_true() || port["hostPort"] == port["containerPort"];
            port.field("hostPort").ensure(same, "must equal containerPort when hostNetwork is true");
        }
    }
}

fn name_resolution(spec: &Cursor) {
    let policy = spec.field("dnsPolicy");
    policy.one_of(&["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"]);
    let config = spec.field("dnsConfig");
    config
        .field("nameservers")
        .required_if(policy.str() == "None", "needed when dnsPolicy is None")
        .at_most(3)
        .all(names::ip);
    config.field("searches").at_most(32).all(|domain| match domain {
        "." => Ok(()),
        _ => names::dns_subdomain(&domain.strip_suffix('.').unwrap_or(domain).replace('_', "a")),
    });
    for option in config.field("options").each() {
        option.field("name").required();
    }
    for alias in spec.field("hostAliases").each() {
        alias.field("ip").needs(names::ip);
        alias.field("hostnames").all(names::dns_subdomain);
    }
}

/// For a Pod's security context and a container's, which share most fields.
pub fn security(context: &Cursor) {
    if context.is_empty() {
        return;
    }
    let id = 0..=i64::from(i32::MAX);
    for field in ["runAsUser", "runAsGroup", "fsGroup"] {
        context.field(field).within(id.clone());
    }
    for group in context.field("supplementalGroups").each() {
        group.within(id.clone());
    }
    context.field("fsGroupChangePolicy").one_of(&["OnRootMismatch", "Always"]);
    context.field("supplementalGroupsPolicy").one_of(&["Merge", "Strict"]);
    context.field("procMount").one_of(&["Default", "Unmasked"]);
    for sysctl in context.field("sysctls").unique(&["name"]).each() {
        sysctl.field("name").needs(|name| names::dns_subdomain(&name.replace('/', ".").replace('_', "-")));
    }
    for profile in ["seccompProfile", "appArmorProfile"].into_iter().filter_map(|name| context.given(name)) {
        profile.field("type").one_of(&["Localhost", "RuntimeDefault", "Unconfined"]);
        let local = profile["type"] == "Localhost";
        let name = profile.field("localhostProfile");
        name.forbidden_if(!local, "allowed only when type is Localhost");
        name.required_if(local && !name.is_set(), "needed when type is Localhost");
    }
    context.at("seccompProfile.localhostProfile").syntax(names::inner_path);
    let escalation = context.field("allowPrivilegeEscalation");
    let is_admin = context["capabilities"]["add"].items().iter().any(|name| name == "CAP_SYS_ADMIN");
    if escalation.as_bool() == Some(false) && (context["privileged"].is_true() || is_admin) {
        escalation.invalid("can't be false for a container that is privileged or has CAP_SYS_ADMIN");
    }
}

pub fn warn_template(workload: &Cursor) {
    warn(&workload.at("spec.template.spec"));
}

/// Only what no runtime honours: a Node says itself, in an Event, what its own runtime can't do.
pub fn warn(spec: &Cursor) {
    if !spec.value.ptr_eq(spec.old) {
        warn_no_effect(&spec.field("resourceClaims"), "which allocates no devices");
        warn_no_effect(&spec.field("runtimeClassName"), "where the image decides how a container runs");
    }
}
