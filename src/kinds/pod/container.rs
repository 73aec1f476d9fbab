//! Rules for one container.

use super::{resources, spec};
use crate::kinds::check::Cursor;
use crate::kinds::names;
use crate::object::{Problem, Value};

pub const PROTOCOLS: &[&str] = &["TCP", "UDP", "SCTP"];
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];

/// `list` is the field of the Pod's `spec` that holds it.
pub fn validate(container: &Cursor, list: &str, pod: &Value, claims: &[Value]) {
    container.field("name").needs(names::dns_label);
    container.field("image").required_if(true, "give an image, or a command to run on this machine");
    container.field("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]);
    container.field("terminationMessagePolicy").one_of(&["File", "FallbackToLogsOnError"]);
    for port in container.field("ports").unique(&["name"]).each() {
        port.field("name").syntax(names::port_name);
        port.field("containerPort").within(1..=65535);
        port.field("hostPort").within(1..=65535);
        port.field("protocol").one_of(PROTOCOLS);
    }
    environment(container);
    resources::validate(&container.field("resources"));
    for policy in container.field("resizePolicy").unique(&["resourceName"]).each() {
        policy.field("resourceName").one_of(&["cpu", "memory"]);
        let restart = policy.field("restartPolicy");
        restart.one_of(&["NotRequired", "RestartContainer"]);
        restart.ensure(
            pod["restartPolicy"] != "Never" || restart.str() == "NotRequired",
            "must be NotRequired in a Pod that never restarts",
        );
    }
    mounts(container, pod, claims);
    spec::security(&container.field("securityContext"));
    let restart = container.field("restartPolicy");
    restart.forbidden_if(list != "initContainers", "only an init container can have its own").one_of(&["Always"]);
    let lasts = list == "containers" || restart.is_set();
    for name in PROBES {
        if let Some(one) = container.given(name) {
            one.forbidden_if(!lasts, "only for containers, and init containers with restartPolicy Always");
            probe(&one, name == "readinessProbe");
        }
    }
    if let Some(lifecycle) = container.given("lifecycle") {
        lifecycle.forbidden_if(!lasts, "only for containers, and init containers with restartPolicy Always");
        for hook in ["postStart", "preStop"].into_iter().filter_map(|name| lifecycle.given(name)) {
            handler(hook.one_field_of(&["exec", "httpGet", "tcpSocket", "sleep"]));
            hook.at("sleep.seconds").within(0..=pod["terminationGracePeriodSeconds"].int());
        }
    }
    if list == "ephemeralContainers" {
        container.field("ports").forbidden_if(true, "an ephemeral container can't have ports");
        let resources = container.field("resources");
        resources.forbidden_if(!resources.is_empty(), "an ephemeral container can't have resources");
    }
}

/// A port by number or by name.
pub fn port(port: &Cursor) {
    port.within(1..=65535).syntax(names::port_name);
}

fn probe(probe: &Cursor, is_readiness: bool) {
    handler(probe.one_field_of(&["exec", "httpGet", "tcpSocket", "grpc"]));
    for field in ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"] {
        probe.field(field).at_least(0);
    }
    probe
        .field("terminationGracePeriodSeconds")
        .at_least(1)
        .forbidden_if(is_readiness, "a readiness probe stops nothing");
    let successes = probe.field("successThreshold");
    successes.ensure(is_readiness || successes.int() == 1, "must be 1");
}

fn handler(handler: &Cursor) {
    if let Some(exec) = handler.given("exec") {
        exec.field("command").required();
    }
    for path in ["httpGet.port", "tcpSocket.port", "grpc.port"] {
        port(&handler.at(path));
    }
    handler.at("httpGet.scheme").one_of(&["HTTP", "HTTPS"]);
    for header in handler.at("httpGet.httpHeaders").each() {
        header.field("name").syntax(names::header);
    }
}

fn environment(container: &Cursor) {
    for variable in container.field("env").each() {
        variable.field("name").needs(names::variable);
        let Some(source) = variable.given("valueFrom") else { continue };
        source.forbidden_if(!variable["value"].is_null(), "can't be combined with `value`");
        source.one_field_of(&["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef"]);
        let single = [
            "spec.nodeName",
            "spec.serviceAccountName",
            "status.hostIP",
            "status.hostIPs",
            "status.podIP",
            "status.podIPs",
        ];
        downward(&source, &single);
        for reference in ["configMapKeyRef", "secretKeyRef"].into_iter().filter_map(|name| source.given(name)) {
            reference.field("name").needs(names::dns_subdomain);
            reference.field("key").needs(names::data_key);
        }
    }
    for source in container.field("envFrom").each() {
        source.one_field_of(&["configMapRef", "secretRef"]).field("prefix").syntax(names::variable);
        for reference in ["configMapRef", "secretRef"].into_iter().filter_map(|name| source.given(name)) {
            reference.field("name").needs(names::dns_subdomain);
        }
    }
}

/// A reference to one of the Pod's own fields or resources. `also` are the fields allowed here besides the usual.
pub fn downward(source: &Cursor, also: &[&str]) {
    if let Some(reference) = source.given("fieldRef") {
        reference.field("apiVersion").one_of(&["v1"]);
        let path = reference.field("fieldPath");
        match path.str().strip_suffix("']").and_then(|rest| rest.split_once("['")) {
            Some(("metadata.labels", key)) => _ = path.with(&key.into(), path.old).syntax(names::qualified),
            Some(("metadata.annotations", key)) => _ = path.with(&key.into(), path.old).syntax(names::annotation_key),
            _ => _ = path.one_of(&[&["metadata.name", "metadata.namespace", "metadata.uid"], also].concat()),
        }
    }
    if let Some(reference) = source.given("resourceFieldRef") {
        let resource = reference.field("resource");
        let name = resource.str().strip_prefix("limits.").or(resource.str().strip_prefix("requests.")).unwrap_or("");
        let known = matches!(name, "cpu" | "memory" | "ephemeral-storage") || name.starts_with("hugepages-");
        resource.ensure(known, "must be limits.NAME or requests.NAME, for cpu, memory, ephemeral-storage or hugepages");
        let bytes = ["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];
        if reference["divisor"] != "0" {
            reference.field("divisor").one_of(if name == "cpu" { &["1m", "1"] } else { &bytes });
        }
    }
}

fn mounts(container: &Cursor, pod: &Value, claims: &[Value]) {
    let volume = |name: &Cursor| {
        let volume = pod["volumes"].item_with("name", name.str());
        if volume.is_null() && !claims.iter().any(|claim| claim["metadata"]["name"] == name.str()) {
            name.report(Problem::NotFound, format_args!("the Pod has no volume {}", name.value));
        }
        volume
    };
    for mount in container.field("volumeMounts").unique(&["mountPath"]).each() {
        volume(&mount.field("name"));
        mount.field("mountPath").required();
        mount.field("subPath").syntax(names::inner_path);
        mount
            .field("subPathExpr")
            .syntax(names::inner_path)
            .forbidden_if(!mount["subPath"].is_null(), "can't be combined with subPath");
        let propagation = mount.field("mountPropagation");
        propagation.one_of(&["None", "HostToContainer", "Bidirectional"]);
        let privileged = container["securityContext"]["privileged"].is_true();
        propagation.forbidden_if(
            propagation.str() == "Bidirectional" && !privileged,
            "Bidirectional is for privileged containers",
        );
        let recursive = mount.field("recursiveReadOnly");
        let possible = mount["readOnly"].is_true() && matches!(propagation.str(), "" | "None");
        recursive.one_of(&["Disabled", "IfPossible", "Enabled"]);
        recursive.forbidden_if(recursive.str() != "Disabled" && !possible, "needs readOnly, and no mountPropagation");
    }
    for device in container.field("volumeDevices").unique(&["name"]).unique(&["devicePath"]).each() {
        let name = device.field("name");
        let source = volume(&name);
        let is_claim = source.is_null() || !source["persistentVolumeClaim"].is_null() || !source["ephemeral"].is_null();
        name.ensure(is_claim, "only a claim can be used as a block device");
        name.ensure(container["volumeMounts"].item_with("name", name.str()).is_null(), "is in volumeMounts too");
        device.field("devicePath").needs(names::no_backsteps);
    }
}
