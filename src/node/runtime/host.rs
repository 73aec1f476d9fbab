//! Runs a container's command as a process of this machine.

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use futures_util::future::BoxFuture;
use rustix::process::{Pid, getegid, geteuid};
use tokio::sync::OnceCell;

use super::{
    ContainerConfig, Image, ImageRequest, Mount, PodConfig, Runtime, TERMINATION_LOG, Variables, Waiting, limits,
    podman,
};
use crate::handlers::ExecRequest;
use crate::linux::cgroup::{self, Delegation};
use crate::linux::procfs;
use crate::linux::system::account;
use crate::node::exec;
use crate::node::keeper::Keeper;
use crate::node::run::Run;
use crate::node::shim::record::Entry;
use crate::node::shim::{Launch, Mounts, User};
use crate::object::{Quantity, Value};

const DEFAULT_TERMINATION_LOG: &str = "/dev/termination-log";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub static HOST: Host = Host { private_mounts: OnceCell::const_new(), cgroups: OnceLock::new() };

/// Its fields say what this machine allows. Each is found out when it is first needed.
pub struct Host {
    /// Whether a process can have mounts of its own, or why not.
    private_mounts: OnceCell<Result<(), String>>,
    cgroups: OnceLock<Option<Delegation>>,
}

impl Runtime for Host {
    fn name(&self) -> &'static str {
        "host"
    }

    fn fetch<'a>(&'a self, request: ImageRequest<'a>) -> BoxFuture<'a, Result<Image, Waiting>> {
        Box::pin(ready(Ok(Image { id: request.spec["image"].text(), ..Image::default() })))
    }

    fn variables(&self, pod: &PodConfig, spec: &Value, run_folder: &Path, mounts: &[Mount]) -> Variables {
        variables(pod, spec, run_folder, mounts)
    }

    fn create<'a>(&'a self, config: ContainerConfig<'a>) -> BoxFuture<'a, Result<Launch, Waiting>> {
        Box::pin(create(self, config))
    }

    fn confirm_start<'a>(&'a self, _: &'a Run) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(ready(Ok(())))
    }

    fn exec_variables(&self, run: &Run, _: &Value) -> Variables {
        Variables(run.launch().unwrap_or_default().env.into_iter().collect())
    }

    fn exec_command(&self, _: &Run, request: ExecRequest) -> Vec<String> {
        request.command
    }

    fn processes(&self, run: &Run) -> Vec<Pid> {
        run.shim().map(procfs::descendants).unwrap_or_default()
    }

    fn terminate<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()> {
        Box::pin(async { run.terminate() })
    }

    fn kill<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()> {
        Box::pin(async { run.kill() })
    }

    fn collect<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()> {
        Box::pin(async { remove_cgroup(run) })
    }
}

/// The user that the container asks for, if that is not the daemon's.
fn other_user(pod: &PodConfig, spec: &Value) -> Option<u32> {
    pod.security(spec, "runAsUser").as_int().map(|uid| uid as u32).filter(|uid| *uid != geteuid().as_raw())
}

/// Where the process finds a file or folder. Another user can't enter the state folder, and gets a private mount.
fn seen_at(name: &str, source: &Path, is_other_user: bool) -> PathBuf {
    if is_other_user { Path::new(Mounts::VOLUMES).join(name) } else { source.to_owned() }
}

/// The volume's name, with a number from its second mount on.
fn mount_name(mounts: &[Mount], index: usize) -> String {
    match mounts[..index].iter().filter(|earlier| earlier.name == mounts[index].name).count() {
        0 => mounts[index].name.to_string(),
        earlier => format!("{}-{}", mounts[index].name, earlier + 1),
    }
}

fn variables(pod: &PodConfig, spec: &Value, run_folder: &Path, mounts: &[Mount]) -> Variables {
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
    // Its output is a pipe, for which Python would hold back all that it prints.
    variables.set("PYTHONUNBUFFERED", 1);
    variables.0.extend(spec["tty"].is_true().then(|| ("TERM".into(), "xterm".into())));
    variables.set("HOSTNAME", &pod.host_name);
    variables.set("POD_IP", pod.address);
    variables.set("HOST", pod.address);
    variables.0.extend(pod.port_for(spec).map(|port| ("PORT".into(), port.to_string())));
    for (index, mount) in mounts.iter().enumerate() {
        let name = mount_name(mounts, index);
        let path = seen_at(&name, &mount.source, user.is_some());
        if mount.holds_token {
            variables.set("KUBECONFIG", path.join("kubeconfig").display());
        }
        variables.set(volume_variable(&name), path.display());
    }
    let log = run_folder.join(TERMINATION_LOG);
    variables.set("TERMINATION_LOG", seen_at(".termination-log", &log, user.is_some()).display());
    variables
}

fn volume_variable(name: &str) -> String {
    format!("VOLUME_{}", Variables::spell(name))
}

async fn create(host: &Host, mut config: ContainerConfig<'_>) -> Result<Launch, Waiting> {
    let (pod, spec) = (config.pod, config.spec);
    let failed = |error: std::io::Error| Waiting::new("CreateContainerError", error);
    let user = user(&config).map_err(Waiting::config)?;
    let is_other_user = other_user(pod, spec).is_some();
    config.warn_of_ignored();

    let mut mounts = Mounts::default();
    let mut places = Vec::new();
    for (index, mount) in config.mounts.iter().enumerate() {
        let name = mount_name(&config.mounts, index);
        let path = seen_at(&name, &mount.source, is_other_user);
        if !mount.spec["subPathExpr"].is_null() {
            config.env.set(volume_variable(&name), path.display());
        }
        mounts.volumes.extend(is_other_user.then(|| (name, mount.source.clone())));
        places.push((Path::new(&mount.target), path, &mount.source));
    }
    // A path under a `mountPath` means that place in the volume: as the process sees it, and as the daemon does.
    let translate = |path: &str| {
        let within = places
            .iter()
            .filter_map(|(target, seen, real)| Some((Path::new(path).strip_prefix(target).ok()?, seen, real)));
        let nearest = within.min_by_key(|(rest, ..)| rest.as_os_str().len());
        nearest.map_or_else(
            || [pod.project.join(path), pod.project.join(path)],
            |(rest, seen, real)| [seen.join(rest), real.join(rest)],
        )
    };
    match spec["terminationMessagePath"].as_str().unwrap_or(DEFAULT_TERMINATION_LOG) {
        DEFAULT_TERMINATION_LOG if is_other_user => {
            mounts.volumes.push((".termination-log".into(), config.termination_log().map_err(failed)?))
        }
        DEFAULT_TERMINATION_LOG => {}
        path => {
            let [seen, real] = translate(path);
            std::os::unix::fs::symlink(real, config.folder.join(TERMINATION_LOG)).map_err(failed)?;
            config.env.set("TERMINATION_LOG", seen.display());
        }
    }
    let [folder, _] = translate(&config.env.substitute(spec["workingDir"].str()));

    let command = [config.env.expand_all(&spec["command"]), config.env.expand_all(&spec["args"])].concat();
    if command.is_empty() {
        return Err(Waiting::config("`image: host` runs the container's `command`, and it has none"));
    }
    mounts.hosts = hosts_file(host, pod).await;
    let network = if pod.has_own_network { Some(podman::sandbox(pod).await?.namespaces()) } else { None };
    Ok(Launch {
        command,
        folder,
        user,
        mounts,
        network,
        cgroup: make_cgroup(host, &config).map_err(failed)?,
        no_new_privileges: config.security("allowPrivilegeEscalation").as_bool() == Some(false),
        open_files: pod.keeper.open_files,
        terminal: spec["tty"].is_true(),
        input: spec["stdin"].is_true(),
        stop_signal: stop_signal(spec).map_err(Waiting::config)?,
        watches_binds: false,
        env: config.env.0.into_iter().collect(),
    })
}

fn stop_signal(spec: &Value) -> Result<u8, String> {
    use libc::{
        SIGABRT, SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGPWR, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH,
    };
    const SIGNALS: [(&str, i32); 13] = [
        ("SIGTERM", 0),
        ("SIGINT", SIGINT),
        ("SIGQUIT", SIGQUIT),
        ("SIGHUP", SIGHUP),
        ("SIGUSR1", SIGUSR1),
        ("SIGUSR2", SIGUSR2),
        ("SIGWINCH", SIGWINCH),
        ("SIGKILL", SIGKILL),
        ("SIGABRT", SIGABRT),
        ("SIGALRM", SIGALRM),
        ("SIGCONT", SIGCONT),
        ("SIGPIPE", SIGPIPE),
        ("SIGPWR", SIGPWR),
    ];
    let name = spec["lifecycle"]["stopSignal"].as_str().unwrap_or("SIGTERM");
    let found = SIGNALS.iter().find(|(known, _)| *known == name).map(|(_, number)| *number as u8);
    found.ok_or_else(|| {
        format!("lifecycle.stopSignal is {name:?}; a process takes {}", SIGNALS.map(|it| it.0).join(", "))
    })
}

fn user(config: &ContainerConfig) -> Result<Option<User>, String> {
    let (own_uid, own_gid) = (geteuid().as_raw(), getegid().as_raw());
    let uid = other_user(config.pod, config.spec).unwrap_or(own_uid);
    if uid == 0 && config.security("runAsNonRoot").is_true() {
        return Err("container has runAsNonRoot and would run as root; set runAsUser".to_owned());
    }
    let usual_gid = if uid == own_uid { own_gid } else { account(uid).map_or(uid, |(_, gid, _)| gid) };
    let gid = config.security("runAsGroup").as_int().map_or(usual_gid, |gid| gid as u32);
    let groups: Vec<_> = config.extra_groups().into_iter().map(|gid| gid as u32).collect();
    match (own_uid, (uid, gid) == (own_uid, own_gid)) {
        (0, is_same) => Ok((!is_same || !groups.is_empty()).then_some(User { uid, gid, groups })),
        (_, false) => {
            Err(format!("only root can run a process as user {uid} and group {gid}; remove runAsUser and runAsGroup"))
        }
        (_, true) => {
            if !groups.is_empty() {
                config.pod.warn_once(
                    "NotEnforced",
                    "fsGroup and supplementalGroups have no effect unless Setpoint runs as root",
                );
            }
            Ok(None)
        }
    }
}

fn make_cgroup(host: &Host, config: &ContainerConfig) -> std::io::Result<Option<PathBuf>> {
    let has_limits = ["cpu", "memory"].iter().any(|resource| limits::of(config.spec, resource).is_some());
    let delegation = has_limits.then(|| host.cgroups.get_or_init(Delegation::claim).as_ref()).flatten();
    limits::warn_of_unenforced(config.pod, config.spec, delegation.is_some());
    let Some(delegation) = delegation else { return Ok(None) };
    limits::leave_to_the_kernel(config.folder)?;
    let name = format!("{}-{}", config.pod.object.uid(), config.spec["name"].str());
    let (memory, cpu) = (limits::of(config.spec, "memory"), limits::of(config.spec, "cpu"));
    delegation.limit(&name, memory.map(Quantity::units), cpu.map(Quantity::millis)).map(Some)
}

fn remove_cgroup(run: &Run) {
    let Some(group) = limits::is_left_to_the_kernel(run).then(|| run.launch().ok()?.cgroup).flatten() else {
        return;
    };
    if cgroup::has_killed_for_memory(&group) {
        run.note(Entry::OutOfMemory);
    }
    let _ = std::fs::remove_dir(group);
}

/// The Pod's hosts file, if this machine lets a process have one of its own.
async fn hosts_file(host: &Host, pod: &PodConfig<'_>) -> Option<PathBuf> {
    let file = pod.hosts_file.clone()?;
    let ability = host.private_mounts.get_or_init(|| async {
        try_private_mounts(pod.keeper, &file).await.inspect_err(|why| {
            tracing::warn!("host Pods can't find Services by name here ({why}); they can use NAME_SERVICE_HOST and NAME_SERVICE_PORT");
        })
    });
    let is_able = ability.await.is_ok();
    if !is_able && !pod.object["spec"]["hostAliases"].is_empty() {
        pod.warn_once(
            "NotEnforced",
            "hostAliases have no effect, since this machine gives no process a hosts file of its own",
        );
    }
    is_able.then_some(file)
}

async fn try_private_mounts(keeper: &Keeper, hosts: &Path) -> Result<(), String> {
    let launch = Launch {
        folder: "/".into(),
        mounts: Mounts { hosts: Some(hosts.to_owned()), volumes: Vec::new() },
        ..Launch::default()
    };
    let daemon = rustix::process::pidfd_open(rustix::process::getpid(), rustix::process::PidfdFlags::empty());
    let session = exec::start(keeper, daemon.map_err(|error| error.to_string())?, &launch, false).await;
    session.map(drop).map_err(|error| error.to_string())
}
