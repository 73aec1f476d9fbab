// The Pod Security levels. `minor` is the version of Kubernetes whose levels are meant, such as 34.

const USUAL_CAPABILITIES = [
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP", "SETGID",
    "SETPCAP", "SETUID", "SYS_CHROOT",
];
// Each with the version that first allowed it.
const SYSCTLS = #{
    "kernel.shm_rmid_forced": 0, "net.ipv4.ip_local_port_range": 0, "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0, "net.ipv4.tcp_syncookies": 0, "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29, "net.ipv4.tcp_keepalive_intvl": 29, "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29, "net.ipv4.tcp_rmem": 32, "net.ipv4.tcp_wmem": 32,
};
const SELINUX_TYPES = #{ "": 0, container_t: 0, container_init_t: 0, container_kvm_t: 0, container_engine_t: 31 };
const VOLUMES = [
    "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "persistentVolumeClaim", "projected", "secret",
];
const ACTIONS = ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"];
const PROFILES = ["RuntimeDefault", "Localhost"];

// Each fault is `#{ path, message }`. A level that is misspelt counts as the strictest.
fn faults(pod, level, minor) {
    let found = if level != "privileged" { baseline(pod, minor) } else { [] };
    if level !in ["privileged", "baseline"] {
        found += restricted(pod, minor);
    }
    found.map(|pair| #{ path: pair[0], message: pair[1] })
}

// Each container with its place and its `securityContext`.
fn containers(pod) {
    let all = [];
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        for (container, index) in pod.spec[list] ?? [] {
            all.push(#{ at: `spec.${list}[${index}]`, container: container, context: container.securityContext ?? #{} });
        }
    }
    all
}

// Keeps a Pod from reaching the machine.
fn baseline(pod, minor) {
    let found = [];
    for field in ["hostNetwork", "hostPID", "hostIPC"].filter(|field| pod.spec[field] == true) {
        found.push([`spec.${field}`, "must not be true"]);
    }
    for (volume, index) in pod.spec.volumes ?? [] {
        if volume.hostPath != () { found.push([`spec.volumes[${index}].hostPath`, "use another sort of volume"]); }
    }
    for (sysctl, index) in pod.spec.securityContext?.sysctls ?? [] {
        if !is_known(SYSCTLS, sysctl.name, minor) {
            found.push([`spec.securityContext.sysctls[${index}]`, `${sysctl.name} is not safe`]);
        }
    }
    for key in pod.metadata.annotations?.keys() ?? [] {
        if is_unconfined(key, pod.metadata.annotations[key], minor) {
            found.push([`metadata.annotations[${key}]`, "must name a profile"]);
        }
    }
    found += of_context(pod.spec.securityContext ?? #{}, "spec.securityContext", minor);
    for it in containers(pod) {
        let at = `${it.at}.securityContext`;
        found += of_context(it.context, at, minor);
        if it.context.privileged == true { found.push([`${at}.privileged`, "must not be true"]); }
        if (it.context.procMount ?? "Default") != "Default" { found.push([`${at}.procMount`, "must be Default"]); }
        for name in (it.context.capabilities?.add ?? []).except(USUAL_CAPABILITIES) {
            found.push([`${at}.capabilities.add`, `must not have ${name}`]);
        }
        for (port, index) in it.container.ports ?? [] {
            if (port.hostPort ?? 0) != 0 { found.push([`${it.at}.ports[${index}].hostPort`, "must not be set"]); }
        }
        for action in if minor >= 34 { ACTIONS } else { [] } {
            for path in [`${action}.httpGet.host`, `${action}.tcpSocket.host`] {
                if it.container.get_path(path).or_unset() != () { found.push([`${it.at}.${path}`, "must not be set"]); }
            }
        }
    }
    found
}

fn is_known(table, name, minor) { name in table && table[name] <= minor }

// Whether an annotation, the older way to name a profile, turns AppArmor or seccomp off.
fn is_unconfined(key, profile, minor) {
    let is_apparmor = key.starts_with("container.apparmor.security.beta.kubernetes.io/");
    let is_seccomp = minor < 19 && "seccomp.security.alpha.kubernetes.io/" in key;
    (is_apparmor || is_seccomp) && profile !in ["", "runtime/default", "docker/default"] && !profile.starts_with("localhost/")
}

// The fields that a Pod's `securityContext` and a container's have in common.
fn of_context(context, at, minor) {
    let found = [];
    if context.windowsOptions?.hostProcess == true {
        found.push([`${at}.windowsOptions.hostProcess`, "must not be true"]);
    }
    for field in if minor >= 19 { ["appArmorProfile", "seccompProfile"] } else { ["appArmorProfile"] } {
        if context[field] != () && context[field].type !in PROFILES {
            found.push([`${at}.${field}.type`, "must be RuntimeDefault or Localhost"]);
        }
    }
    if !is_known(SELINUX_TYPES, context.seLinuxOptions?.type ?? "", minor) {
        found.push([`${at}.seLinuxOptions.type`, "must be a container's type, such as container_t"]);
    }
    for field in ["user", "role"].filter(|field| context.seLinuxOptions?.get(field) != ()) {
        found.push([`${at}.seLinuxOptions.${field}`, "must not be set"]);
    }
    found
}

// Also has it give up all that it can do without.
fn restricted(pod, minor) {
    let found = [];
    let own = pod.spec.securityContext ?? #{};
    let is_linux = pod.spec.os?.name != "windows" || minor < 25;
    for (volume, index) in pod.spec.volumes ?? [] {
        for sort in volume.keys().except(VOLUMES + ["name", "hostPath"]) {
            found.push([`spec.volumes[${index}].${sort}`, "use a claim instead"]);
        }
    }
    if own.runAsNonRoot == false { found.push(["spec.securityContext.runAsNonRoot", "must be true"]); }
    if minor >= 23 && own.runAsUser == 0 { found.push(["spec.securityContext.runAsUser", "must not be 0"]); }
    for it in containers(pod) {
        let at = `${it.at}.securityContext`;
        let context = it.context;
        if (context.runAsNonRoot ?? own.runAsNonRoot) != true {
            found.push([`${at}.runAsNonRoot`, "must be true, here or for the Pod"]);
        }
        if minor >= 23 && context.runAsUser == 0 { found.push([`${at}.runAsUser`, "must not be 0"]); }
        if is_linux && minor >= 8 && context.allowPrivilegeEscalation != false {
            found.push([`${at}.allowPrivilegeEscalation`, "must be false"]);
        }
        if is_linux && minor >= 19 && (context.seccompProfile ?? own.seccompProfile) == () {
            found.push([`${at}.seccompProfile.type`, "must be RuntimeDefault or Localhost, here or for the Pod"]);
        }
        if is_linux && minor >= 22 {
            if "ALL" !in (context.capabilities?.drop ?? []) {
                found.push([`${at}.capabilities.drop`, "must have ALL"]);
            }
            for name in (context.capabilities?.add ?? []).shared_with(USUAL_CAPABILITIES).except(["NET_BIND_SERVICE"]) {
                found.push([`${at}.capabilities.add`, `must not have ${name}`]);
            }
        }
    }
    found
}
