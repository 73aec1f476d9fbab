//! A temporary project folder and the daemon that runs in it. Dropping it ends every process that it led to.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;

/// Generous, for a machine that is busy with other tests.
const PATIENCE: Duration = Duration::from_secs(90);

/// Waits for `check` to give something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

pub fn signal(pid: u32, signal: Signal) {
    // It may have ended by itself.
    _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

pub struct Project {
    folder: tempfile::TempDir,
    daemon: Option<Child>,
}

impl Project {
    pub fn new() -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap(), daemon: None };
        for folder in ["manifests", "controllers", "tmp"] {
            fs::create_dir(project.path(folder)).unwrap();
        }
        project
    }

    /// An empty project whose daemon serves, on `local`, `simulated` or `none`.
    pub fn running(runtime: &str) -> Self {
        let mut project = Self::new();
        project.start(&["--runtime", runtime]);
        project
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Saves a file in one step.
    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        let (draft, target) = (self.path(".draft"), self.path(relative));
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(&draft, contents).unwrap();
        fs::rename(draft, target).unwrap();
    }

    /// A project with a copy of one of `examples/`.
    pub fn from_example(name: &str) -> Self {
        let (project, example) = (Self::new(), format!("{}/examples/{name}/.", env!("CARGO_MANIFEST_DIR")));
        assert!(Command::new("cp").args(["-r", &example]).arg(project.path("")).status().unwrap().success());
        project
    }

    /// Empty if there is no such file.
    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into_owned()
    }

    pub fn remove(&self, relative: &str) {
        fs::remove_file(self.path(relative)).unwrap();
    }

    /// `setpoint ARGUMENTS`, to be run in the project's folder.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command =
            Command::new(std::env::var_os("SETPOINT_BIN").unwrap_or(env!("CARGO_BIN_EXE_setpoint").into()));
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SETPOINT_")) {
            command.env_remove(name);
        }
        // Host Pods inherit TMPDIR, which is how `processes` knows them.
        command.args(arguments).current_dir(self.folder.path()).env("TMPDIR", self.path("tmp")).stdin(Stdio::null());
        command
    }

    pub fn try_run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        let (code, text) = self.outcome(arguments);
        assert_eq!(code, 0, "setpoint {arguments:?} failed:\n{text}");
        text
    }

    /// A command's exit code, and its stdout followed by its stderr.
    pub fn outcome(&self, arguments: &[&str]) -> (i32, String) {
        let output = self.try_run(arguments);
        (output.status.code().unwrap_or(-1), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
    }

    /// Null if there is no such object.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        serde_json::from_slice(&self.try_run(&["get", kind, name, "-o", "json"]).stdout).unwrap_or_default()
    }

    /// The objects of a kind in the default namespace.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        let output = self.try_run(&["get", kind, "-o", "json"]);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["items"].as_array().unwrap().clone()
    }

    /// Starts `setpoint run FLAGS` and returns once it serves.
    #[track_caller]
    pub fn start(&mut self, flags: &[&str]) {
        let command = self.command(&[&["run"], flags].concat());
        self.start_with(command);
    }

    #[track_caller]
    pub fn start_with(&mut self, mut command: Command) {
        assert!(self.daemon.is_none(), "the daemon is running already");
        let kubeconfig = self.path(".setpoint/kubeconfig");
        _ = fs::remove_file(&kubeconfig);
        let log = File::options().create(true).append(true).open(self.path("daemon.log")).unwrap();
        let daemon = self.daemon.insert(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        wait_until("the daemon to serve", || {
            assert_eq!(daemon.try_wait().unwrap(), None, "the daemon ended");
            kubeconfig.exists()
        });
    }

    pub fn pid(&self) -> u32 {
        self.daemon.as_ref().expect("the daemon is running").id()
    }

    /// Signals the daemon and waits for it to end.
    #[track_caller]
    pub fn stop(&mut self, with: Signal) -> ExitStatus {
        signal(self.pid(), with);
        let status = wait_for("the daemon to end", || self.daemon.as_mut()?.try_wait().unwrap());
        self.daemon = None;
        status
    }

    /// What every daemon of this project has logged so far.
    pub fn log(&self) -> String {
        self.read("daemon.log")
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    /// The live processes that this project led to, with their command lines: daemon, keeper and Pods.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let mark = format!("TMPDIR={}", self.path("tmp").display());
        let ours = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let environment = fs::read(entry.path().join("environ")).ok()?;
            environment.split(|byte| *byte == 0).find(|variable| *variable == mark.as_bytes())?;
            Some((pid, String::from_utf8_lossy(&fs::read(entry.path().join("cmdline")).ok()?).replace('\0', " ")))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(ours).collect()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the end of the daemon's log:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(6000))..]
            );
        }
        if let Some(mut daemon) = self.daemon.take() {
            _ = daemon.kill();
            _ = daemon.wait();
        }
        for _ in 0..100 {
            let left = self.processes();
            if left.is_empty() {
                break;
            }
            left.iter().for_each(|(pid, _)| signal(*pid, Signal::KILL));
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
