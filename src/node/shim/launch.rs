//! How a command is to be run, and the steps between `fork` and `exec` that see to it.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::mount::{MountFlags, mount, mount_bind_recursive};
use rustix::process::{Gid, Pid, Resource, Rlimit, Signal, Uid};
use serde::{Deserialize, Serialize};

use super::keeper::Inherited;
use crate::linux::{namespaces, syscalls};

/// The exit code of a command that could not be started, as container runtimes give it.
pub const START_FAILED: i32 = 128;

/// It is kept as JSON in the run's folder, where a daemon of a later release reads it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    /// The working directory.
    pub folder: PathBuf,
    /// `None` for the daemon's own.
    pub user: Option<User>,
    pub no_new_privileges: bool,
    pub mounts: Mounts,
    /// The folder of a cgroup to join.
    pub cgroup: Option<PathBuf>,
    /// The folder in /proc that holds the namespaces of a network to join.
    pub network: Option<PathBuf>,
    /// The soft limit that the daemon had before it raised its own.
    pub open_files: Option<u64>,
    /// Standard input is a terminal, which becomes the controlling one.
    pub terminal: bool,
    /// Standard input stays open for whoever attaches. It has no effect on an `exec`, and nor has the next.
    pub input: bool,
    /// The number of the signal that asks it to stop. 0 for SIGTERM.
    pub stop_signal: u8,
    /// The shim is to note which ports the command binds on every address. It has no effect on an `exec`.
    pub watches_binds: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// What only this process and its descendants see.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mounts {
    /// Takes the place of /etc/hosts.
    pub hosts: Option<PathBuf>,
    /// Files and folders to show, by name, in [`Mounts::VOLUMES`].
    #[serde(rename = "shelved")]
    pub volumes: Vec<(String, PathBuf)>,
}

impl Mounts {
    /// Where a process that runs as another user, and so cannot enter the state folder, finds its volumes.
    pub const VOLUMES: &str = "/run/setpoint-volumes";

    fn enter(&self) -> io::Result<()> {
        if self.hosts.is_none() && self.volumes.is_empty() {
            return Ok(());
        }
        namespaces::make_mounts_private()?;
        if let Some(hosts) = &self.hosts {
            mount_bind_recursive(hosts, "/etc/hosts")?;
        }
        if !self.volumes.is_empty() {
            fs::create_dir_all(Self::VOLUMES)?;
            mount("tmpfs", Self::VOLUMES, "tmpfs", MountFlags::NOSUID, c"mode=755,size=64k")?;
        }
        for (name, source) in &self.volumes {
            let target = PathBuf::from(Self::VOLUMES).join(name);
            if source.is_dir() { fs::create_dir(&target) } else { fs::write(&target, "") }?;
            mount_bind_recursive(source, &target)?;
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot {0}: {1}")]
    Step(&'static str, io::Error),
    #[error("cannot enter the working directory {0:?}: {1}")]
    Folder(PathBuf, io::Error),
    #[error("exec: {0:?}: executable file not found in $PATH")]
    NotOnPath(String),
    #[error("exec: {0:?}: {1}")]
    Exec(String, io::Error),
}

fn step<T>(what: &'static str, result: Result<T, impl Into<io::Error>>) -> Result<T, Error> {
    result.map_err(|error| Error::Step(what, error.into()))
}

/// Forks the command. `errors` closes when it has started, and is first given the reason if it could not.
/// `binds` is the channel of the shim's `binds::Watcher`, if it has one.
pub fn spawn(
    inherited: &Inherited,
    launch: OwnedFd,
    errors: OwnedFd,
    stdio: [BorrowedFd; 3],
    binds: Option<OwnedFd>,
) -> io::Result<Pid> {
    if let Some(command) = inherited.thread.fork()? {
        return Ok(command);
    }
    let Err(error) = become_command(inherited, launch, stdio, binds);
    let _ = File::from(errors).write_all(error.to_string().as_bytes());
    syscalls::exit(START_FAILED)
}

fn become_command(
    inherited: &Inherited,
    launch: OwnedFd,
    [input, output, errors]: [BorrowedFd; 3],
    binds: Option<OwnedFd>,
) -> Result<std::convert::Infallible, Error> {
    step("start a session", rustix::process::setsid())?;
    let launch: Launch = step("read the request", serde_json::from_reader(BufReader::new(File::from(launch))))?;
    step("set up input", rustix::stdio::dup2_stdin(input))?;
    step("set up output", rustix::stdio::dup2_stdout(output).and(rustix::stdio::dup2_stderr(errors)))?;
    if launch.terminal {
        step("take the terminal", rustix::process::ioctl_tiocsctty(input))?;
    }
    if let Some(cgroup) = &launch.cgroup {
        step("join the cgroup", fs::write(cgroup.join("cgroup.procs"), "0"))?;
    }
    if launch.open_files.is_some() {
        let limit = Rlimit { current: launch.open_files, ..rustix::process::getrlimit(Resource::Nofile) };
        step("limit open files", rustix::process::setrlimit(Resource::Nofile, limit))?;
    }
    if let Some(folder) = &launch.network {
        let open = |name| step("find the Pod's network", File::open(folder.join(name)));
        step("join the Pod's network", namespaces::enter_network(open("user")?.into(), open("net")?.into()))?;
    }
    step("make private mounts", launch.mounts.enter())?;
    std::env::set_current_dir(&launch.folder).map_err(|error| Error::Folder(launch.folder.clone(), error))?;
    if let Some(channel) = binds.filter(|_| launch.watches_binds) {
        step("watch for a port conflict", super::binds::begin(&channel))?;
    }
    if let Some(user) = &launch.user {
        // So that the command can open /dev/stdout.
        let _ = rustix::fs::fchown(output, Some(Uid::from_raw(user.uid)), None);
        step("change user", user.assume())?;
    }
    if launch.no_new_privileges {
        step("forbid new privileges", rustix::thread::set_no_new_privs(true))?;
    }
    // A change of user clears this, so it comes last.
    step("follow the shim", rustix::process::set_parent_process_death_signal(Some(Signal::KILL)))?;
    inherited.signals.release();

    // An empty command only tries the steps above.
    let Some((program, arguments)) = launch.command.split_first() else { syscalls::exit(0) };
    let error = Command::new(program).args(arguments).env_clear().envs(launch.env).exec();
    Err(match error.kind() {
        io::ErrorKind::NotFound if !program.contains('/') => Error::NotOnPath(program.clone()),
        _ => Error::Exec(program.clone(), error),
    })
}

impl User {
    fn assume(&self) -> rustix::io::Result<()> {
        let groups: Vec<Gid> = self.groups.iter().copied().map(Gid::from_raw).collect();
        rustix::thread::set_thread_groups(&groups)?;
        rustix::thread::set_thread_gid(Gid::from_raw(self.gid))?;
        rustix::thread::set_thread_uid(Uid::from_raw(self.uid))
    }
}
