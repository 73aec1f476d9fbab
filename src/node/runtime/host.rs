//! Runs a container's command as a process of this machine.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use super::cgroup::Delegation;
use super::{Plan, Runtime, limits, podman};
use crate::node::pod::{Mount, Pod, Variables, Waiting};
use crate::node::shim::{Launch, Mounts, User};
use crate::node::{Node, exec};
use crate::object::Value;

const DEFAULT_TERMINATION_LOG: &str = "/dev/termination-log";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The fields of `securityContext` that mean something to a host process.
const HONOURED: [&str; 6] =
    ["runAsUser", "runAsGroup", "runAsNonRoot", "supplementalGroups", "fsGroup", "allowPrivilegeEscalation"];

/// The user that the container asks for, if that is not the daemon's.
fn other_user(pod: &Pod, spec: &Value) -> Option<u32> {
    super::security(pod, spec, "runAsUser").as_int().map(|uid| uid as u32).filter(|uid| *uid != geteuid().as_raw())
}

/// The name, group and home of a user.
fn account(uid: u32) -> Option<(String, u32, String)> {
    fs::read_to_string("/etc/passwd").ok()?.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, id, group, _, home, ..] if id.parse() == Ok(uid) => {
            Some((name.into(), group.parse().ok()?, home.into()))
        }
        _ => None,
    })
}

/// Where the process finds a file or folder. Another user can't enter the state folder, and gets it on a shelf.
fn seen_at(name: &str, source: &Path, is_other_user: bool) -> PathBuf {
    if is_other_user { Path::new(Mounts::SHELF).join(name) } else { source.to_owned() }
}

/// What a mount is called on the shelf. A volume can be mounted more than once.
fn shelf_name(mounts: &[Mount], index: usize) -> String {
    match mounts[..index].iter().filter(|earlier| earlier.name == mounts[index].name).count() {
        0 => mounts[index].name.to_string(),
        earlier => format!("{}-{}", mounts[index].name, earlier + 1),
    }
}

pub fn variables(pod: &Pod, spec: &Value, attempt: u32, mounts: &[Mount]) -> Variables {
    let mut variables = Variables::default();
    variables.set("PATH", DEFAULT_PATH);
    let is_inherited = |name: &str| {
        matches!(name, "PATH" | "HOME" | "USER" | "TZ" | "TMPDIR" | "LANG" | "LANGUAGE") || name.starts_with("LC_")
    };
    variables.0.extend(Variables::of_the_daemon(is_inherited).0);
    let user = other_user(pod, spec);
    if let Some(uid) = user {
        let (name, _, home) = account(uid).unwrap_or_else(|| (uid.to_string(), 0, "/".into()));
        variables.0.extend([("USER".into(), name), ("HOME".into(), home)]);
    }
    variables.set("HOSTNAME", pod.host_name());
    variables.set("POD_IP", pod.network.address());
    variables.set("HOST", pod.network.address());
    variables.0.extend(pod.port_for(spec).map(|port| ("PORT".into(), port.to_string())));
    for (index, mount) in mounts.iter().enumerate() {
        let name = shelf_name(mounts, index);
        let path = seen_at(&name, &mount.source, user.is_some());
        if mount.holds_token() {
            variables.set("KUBECONFIG", path.join("kubeconfig").display());
        }
        variables.set(volume_variable(&name), path.display());
    }
    let log = pod.run_folder(spec["name"].str(), attempt).join(Runtime::TERMINATION_LOG);
    variables.set("TERMINATION_LOG", seen_at(".termination-log", &log, user.is_some()).display());
    variables
}

fn volume_variable(name: &str) -> String {
    format!("VOLUME_{}", Variables::spell(name))
}

pub async fn create(mut plan: Plan<'_>) -> Result<Launch, Waiting> {
    let (pod, spec) = (plan.pod, plan.spec);
    let failed = |error: std::io::Error| Waiting::new("CreateContainerError", error);
    let user = user(&plan).map_err(Waiting::config)?;
    let is_other_user = other_user(pod, spec).is_some();
    warn_of_unhonoured_fields(&plan);

    let mut mounts = Mounts::default();
    let mut places = Vec::new();
    for (index, mount) in plan.mounts.iter().enumerate() {
        let name = shelf_name(&plan.mounts, index);
        let path = seen_at(&name, &mount.source, is_other_user);
        if !mount.spec["subPathExpr"].is_null() {
            plan.env.set(volume_variable(&name), path.display());
        }
        mounts.shelved.extend(is_other_user.then(|| (name, mount.source.clone())));
        places.push((Path::new(&mount.target), path, &mount.source));
    }
    // A path under a `mountPath` means that place in the volume: as the process sees it, and as the daemon does.
    let translate = |path: &str| {
        let within = places
            .iter()
            .filter_map(|(target, seen, real)| Some((Path::new(path).strip_prefix(target).ok()?, seen, real)));
        let nearest = within.min_by_key(|(rest, ..)| rest.as_os_str().len());
        nearest.map_or_else(
            || [pod.node.home.join(path), pod.node.home.join(path)],
            |(rest, seen, real)| [seen.join(rest), real.join(rest)],
        )
    };
    match spec["terminationMessagePath"].as_str().unwrap_or(DEFAULT_TERMINATION_LOG) {
        DEFAULT_TERMINATION_LOG if is_other_user => {
            mounts.shelved.push((".termination-log".into(), plan.termination_log().map_err(failed)?))
        }
        DEFAULT_TERMINATION_LOG => {}
        path => {
            let [seen, real] = translate(path);
            std::os::unix::fs::symlink(real, plan.folder.join(Runtime::TERMINATION_LOG)).map_err(failed)?;
            plan.env.set("TERMINATION_LOG", seen.display());
        }
    }
    let [folder, _] = translate(&plan.env.substitute(spec["workingDir"].str()));

    let command = [plan.env.expand_all(&spec["command"]), plan.env.expand_all(&spec["args"])].concat();
    if command.is_empty() {
        return Err(Waiting::config("`image: host` runs the container's `command`, and it has none"));
    }
    mounts.hosts = hosts_file(pod).await;
    let network = if pod.network.is_apart { Some(podman::sandbox(pod).await?.namespaces()) } else { None };
    Ok(Launch {
        command,
        folder,
        user,
        mounts,
        network,
        cgroup: cgroup(&plan).map_err(failed)?,
        no_new_privileges: plan.security("allowPrivilegeEscalation").as_bool() == Some(false),
        open_files: pod.node.keeper.open_files,
        terminal: false,
        env: plan.env.0.into_iter().collect(),
    })
}

fn user(plan: &Plan) -> Result<Option<User>, String> {
    let (own_uid, own_gid) = (geteuid().as_raw(), getegid().as_raw());
    let uid = other_user(plan.pod, plan.spec).unwrap_or(own_uid);
    if uid == 0 && plan.security("runAsNonRoot").is_true() {
        return Err("container has runAsNonRoot and would run as root; set runAsUser".to_owned());
    }
    let usual_gid = if uid == own_uid { own_gid } else { account(uid).map_or(uid, |(_, gid, _)| gid) };
    let gid = plan.security("runAsGroup").as_int().map_or(usual_gid, |gid| gid as u32);
    let groups: Vec<_> = plan.extra_groups().into_iter().map(|gid| gid as u32).collect();
    match (own_uid, (uid, gid) == (own_uid, own_gid)) {
        (0, is_same) => Ok((!is_same || !groups.is_empty()).then_some(User { uid, gid, groups })),
        (_, false) => {
            Err(format!("only root can run a process as user {uid} and group {gid}; remove runAsUser and runAsGroup"))
        }
        (_, true) => {
            if !groups.is_empty() {
                plan.pod.warn_once(
                    "NotEnforced",
                    "fsGroup and supplementalGroups have no effect unless Setpoint runs as root",
                );
            }
            Ok(None)
        }
    }
}

fn warn_of_unhonoured_fields(plan: &Plan) {
    let (spec, object) = (plan.spec, plan.pod.object());
    let contexts = [&spec["securityContext"], &object["spec"]["securityContext"]].into_iter().flat_map(Value::entries);
    let is_set = |value: &Value| !value.is_empty() && value.as_bool() != Some(false);
    let ignored = contexts.filter(|(field, value)| !HONOURED.contains(&field.as_str()) && is_set(value));
    let fields: Vec<_> = ignored.map(|(field, _)| format!("securityContext.{field}")).collect();
    let moves_port = spec["ports"]
        .items()
        .iter()
        .any(|port| !port["hostPort"].is_null() && port["hostPort"] != port["containerPort"]);
    let guards_volume = spec["volumeMounts"].items().iter().any(|mount| {
        let volume = object["spec"]["volumes"].item_with("name", mount["name"].str());
        mount["readOnly"].is_true()
            && ["emptyDir", "hostPath", "persistentVolumeClaim"].iter().any(|kind| !volume[*kind].is_null())
    });
    let others = [
        ("hostPort", moves_port),
        ("readOnly", guards_volume),
        ("lifecycle.stopSignal", is_set(&spec["lifecycle"]["stopSignal"])),
        ("dnsConfig", is_set(&object["spec"]["dnsConfig"])),
    ];
    plan.warn_of_ignored(fields.iter().map(|field| (field.as_str(), true)).chain(others));
}

fn cgroup(plan: &Plan) -> std::io::Result<Option<PathBuf>> {
    let has_limits = ["cpu", "memory"].iter().any(|resource| limits::of(plan.spec, resource).is_some());
    let delegation =
        has_limits.then(|| plan.pod.node.abilities.cgroups.get_or_init(Delegation::claim).as_ref()).flatten();
    limits::warn_of_the_rest(plan.pod, plan.spec, delegation.is_some());
    let Some(delegation) = delegation else { return Ok(None) };
    limits::leave_to_the_kernel(plan.folder)?;
    delegation.limit(&format!("{}-{}", plan.pod.uid, plan.spec["name"].str()), plan.spec).map(Some)
}

/// The Pod's hosts file, if this machine lets a process have one of its own.
async fn hosts_file(pod: &Pod) -> Option<PathBuf> {
    let file = pod.network.hosts_file()?;
    let ability = pod.node.abilities.private_mounts.get_or_init(|| async {
        try_private_mounts(&pod.node, &file).await.inspect_err(|why| {
            tracing::warn!("host Pods can't find Services by name here ({why}); they can use NAME_SERVICE_HOST and NAME_SERVICE_PORT");
        })
    });
    let is_able = ability.await.is_ok();
    if !is_able && !pod.object()["spec"]["hostAliases"].is_empty() {
        pod.warn_once(
            "NotEnforced",
            "hostAliases have no effect, since this machine gives no process a hosts file of its own",
        );
    }
    is_able.then_some(file)
}

async fn try_private_mounts(node: &Node, hosts: &Path) -> Result<(), String> {
    let launch = Launch {
        folder: "/".into(),
        mounts: Mounts { hosts: Some(hosts.to_owned()), shelved: Vec::new() },
        ..Launch::default()
    };
    let daemon = rustix::process::pidfd_open(rustix::process::getpid(), rustix::process::PidfdFlags::empty());
    let session = exec::start(&node.keeper, daemon.map_err(|error| error.to_string())?, &launch, false).await;
    session.map(drop).map_err(|error| error.to_string())
}
