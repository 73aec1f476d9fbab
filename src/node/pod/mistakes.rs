//! Recognises the usual mistakes behind a host process that fails, from its spec, its files and its sockets.

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use super::container::Termination;
use super::supervisor::Supervisor;
use crate::kinds::pod::{is_host_image, shell_habits};
use crate::linux::sockets;
use crate::node::run::Run;
use crate::node::shim::{Launch, START_FAILED};
use crate::object::Value;

/// What a shell exits with for bad syntax, a file that it may not run, and one that it can't find.
const OF_A_SHELL: [i32; 3] = [2, 126, 127];
/// How many words of a command are looked at for a script.
const MOST_WORDS: usize = 16;
/// A program may open a port for metrics or a debugger some time before its main one.
const TIME_FOR_MAIN_PORT: Duration = Duration::from_secs(5);

/// Why a command could not be started.
pub fn behind_start(spec: &Value, launch: &Launch) -> Option<String> {
    let is_a_line = || spec["command"][0].str().contains(' ') && !launch.folder.join(&launch.command[0]).exists();
    let line = || "a command is a list of the program and each argument; for a line, write [sh, -c, LINE]".to_owned();
    habit(spec).or_else(|| in_a_script(spec, launch)).or_else(|| is_a_line().then(line))
}

/// Why a run ended by itself.
pub fn behind_exit(of: Supervisor<'_>, end: &Termination) -> Option<String> {
    let spec = of.spec();
    if !is_host_image(spec["image"].str()) || end.code == START_FAILED {
        return None;
    }
    if end.code == 0 {
        let remedy = "run it in the foreground, with no `&` and no option to detach";
        return end.left_processes.then(|| format!("it left a process in the background, which was ended; {remedy}"));
    }
    let attempt = of.container.state.lock().attempts.checked_sub(1)?;
    let launch = || Run::find(&of.pod.run_folder(&of.container.name, attempt))?.launch().ok();
    OF_A_SHELL.contains(&end.code).then(|| in_a_script(&spec, &launch()?)).flatten().or_else(|| habit(&spec))
}

fn habit(spec: &Value) -> Option<String> {
    shell_habits(spec).into_iter().next().map(|(_, message)| message)
}

/// Looks at the first line of each file that the command names. It goes by the words as they are written, since a variable
/// may hold a Secret.
fn in_a_script(spec: &Value, launch: &Launch) -> Option<String> {
    let written = ["command", "args"].into_iter().flat_map(|list| spec[list].items());
    let words = written.flat_map(|word| word.str().split([' ', ';', '\n'])).filter(|word| !word.is_empty());
    words.take(MOST_WORDS).find_map(|word| {
        let (path, mut start) = (launch.folder.join(word), Vec::new());
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(&path).ok()?;
        file.metadata()
            .ok()
            .filter(|about| about.is_file())
            .and_then(|_| file.take(256).read_to_end(&mut start).ok())?;
        let line = String::from_utf8_lossy(start.split(|byte| *byte == b'\n').next()?).into_owned();
        let interpreter = line.strip_prefix("#!").and_then(|rest| rest.split_whitespace().next());
        let is_run = word.starts_with("./");
        if line.ends_with('\r') && (word.ends_with(".sh") || is_run && interpreter.is_some()) {
            Some(format!("{word} has Windows line ends (CRLF); save it with LF"))
        } else if is_run && rustix::fs::access(&path, rustix::fs::Access::EXEC_OK).is_err() && interpreter.is_some() {
            Some(format!("{word} is not executable; run `chmod +x {word}`"))
        } else {
            let missing = interpreter.filter(|program| is_run && !Path::new(program).exists())?;
            Some(format!("the first line of {word} names {missing}, which does not exist"))
        }
    })
}

/// For a probe that finds the declared `port` closed: says where the program listens instead, if it does.
pub fn behind_closed_port(of: Supervisor<'_>, run: &Run, port: u16) -> Option<String> {
    if of.pod.network.has_own_network {
        return None;
    }
    let (name, wanted) = (&of.container.name, of.pod.network.ports().real(port));
    let open = sockets::tcp_ports_of(&sockets::inodes(of.container.runtime().processes(run))?);
    if open.is_empty() || open.contains(&wanted) || open.contains(&port) {
        return None;
    }
    let told = run.launch().ok()?.env.into_iter().find(|(name, _)| name == "PORT").and_then(|(_, it)| it.parse().ok());
    let is_assigned = wanted != port;
    let remedy = match told {
        Some(told) if is_assigned && open.contains(&told) => {
            "a PORT in its `env` or `envFrom` has replaced the one that it was assigned; remove it there"
        }
        _ if run.age() < TIME_FOR_MAIN_PORT => return None,
        _ if is_assigned => "have it listen on $PORT, which is a free port for each Pod",
        _ => "have it listen on $PORT, or declare and probe the port that it uses",
    };
    let open = open.iter().map(u16::to_string).collect::<Vec<_>>().join(" and ");
    Some(format!("{name} listens on port {open}, and not on {wanted}; {remedy}"))
}
