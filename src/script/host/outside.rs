//! Carries out an effect that has been allowed, within limits of time and size.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::leftovers;
use crate::object::{Map, Str, Value};
use crate::script::effect::{Effect, Effects};
use crate::store::disk::drafts;

const LARGEST_REPLY: u64 = 8 << 20;
const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "TZ", "TMPDIR", "LANG", "LC_ALL"];

pub fn perform(effect: &Effect, project: &Path, declared: &Effects) -> Result<Value, String> {
    let on_file = |path: &Path, work: &dyn Fn(PathBuf) -> io::Result<Value>| {
        let result = confined(path, project, declared).and_then(work);
        result.map_err(|error| format!("{}: {error}", path.display()))
    };
    let or_missing = |result: io::Result<Value>, missing: Value| match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(missing),
        other => other,
    };
    match effect {
        Effect::Http { method, url, headers, body, timeout } => {
            // A query may hold a key.
            let shown = url.split('?').next().unwrap_or_default();
            request(method, url, headers, body, *timeout).map_err(|error| format!("{method} {shown} failed: {error}"))
        }
        Effect::Run { program, args, stdin, env, timeout } => {
            let mut command = tokio::process::Command::new(if program.contains('/') {
                project.join(&**program)
            } else {
                (&**program).into()
            });
            command.args(args.iter().map(Str::as_str)).current_dir(project).env_clear();
            command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
            command.envs(env.iter().map(|(name, value)| (name.as_str(), text_of(value))));
            command.envs([leftovers::mark(project)]);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let outcome = runtime.and_then(|runtime| runtime.block_on(run(command, stdin, *timeout)));
            outcome.map_err(|error| format!("can't run {program}: {error}"))
        }
        Effect::ReadFile(path) => on_file(path, &|path| or_missing(read(&path), Value::Null)),
        Effect::WriteFile(path, text) => on_file(path, &|path| write(&path, text).map(|()| Value::Null)),
        Effect::RemoveFile(path) => {
            on_file(path, &|path| or_missing(fs::remove_file(path).map(|()| Value::Null), Value::Null))
        }
        Effect::ListFiles(path) => on_file(path, &|path| or_missing(names_in(&path), value!([]))),
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn stopping() -> io::Error {
    io::Error::other("the daemon is stopping")
}

fn too_large() -> io::Error {
    io::Error::other(format!("it gave more than the limit of {} MiB", LARGEST_REPLY >> 20))
}

fn bounded_text(bytes: Vec<u8>) -> io::Result<Value> {
    if bytes.len() as u64 > LARGEST_REPLY {
        Err(too_large())
    } else {
        Ok(Str::unique(&String::from_utf8_lossy(&bytes)).into())
    }
}

fn read_bounded(source: impl Read) -> io::Result<Value> {
    let mut bytes = Vec::new();
    source.take(LARGEST_REPLY + 1).read_to_end(&mut bytes)?;
    bounded_text(bytes)
}

fn request(method: &str, url: &str, headers: &Map, body: &str, timeout: Duration) -> Result<Value, ureq::Error> {
    let crypto = crate::tls::provider();
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build();
    let config = ureq::Agent::config_builder().tls_config(tls).timeout_global(Some(timeout)).proxy(None);
    let agent = config.max_redirects(0).http_status_as_error(false).build().new_agent();
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(name.as_str(), text_of(value)));
    let has_no_body = body.is_empty() && !matches!(method, "POST" | "PUT" | "PATCH");
    let (head, body) =
        if has_no_body { agent.run(request.body(())?) } else { agent.run(request.body(body)?) }?.into_parts();
    let headers: Map =
        head.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))).collect();
    Ok(value!({ "body": read_bounded(body.into_reader())?, "headers": headers, "status": head.status.as_u16() }))
}

async fn run(mut command: tokio::process::Command, stdin: &str, timeout: Duration) -> io::Result<Value> {
    async fn collect(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Value> {
        let mut bytes = Vec::new();
        if let Some(pipe) = pipe {
            pipe.take(LARGEST_REPLY + 1).read_to_end(&mut bytes).await?;
        }
        bounded_text(bytes)
    }

    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = leftovers::admit().ok_or_else(stopping).and_then(|_admitted| command.spawn())?;
    let (input, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let group = child.id().and_then(|id| Pid::from_raw(id as i32));
    let feed = async move {
        // A program need not read its input.
        if let Some(mut input) = input {
            drop(input.write_all(stdin.as_bytes()).await);
        }
        Ok(())
    };
    let all = async { tokio::try_join!(feed, collect(stdout), collect(stderr), child.wait()) };
    let late = || io::Error::new(io::ErrorKind::TimedOut, format!("it took longer than its timeout of {timeout:?}"));
    match tokio::time::timeout(timeout, all).await.unwrap_or_else(|_| Err(late())) {
        Ok(((), stdout, stderr, status)) => {
            Ok(value!({ "code": status.code().unwrap_or(-1), "stderr": stderr, "stdout": stdout }))
        }
        Err(error) => {
            _ = group.map(|group| kill_process_group(group, Signal::KILL));
            child.wait().await.and(Err(error))
        }
    }
}

/// The real path, unless a link leads it out of its declared folder.
fn confined(path: &Path, project: &Path, declared: &Effects) -> io::Result<PathBuf> {
    let folder = project.join(declared.folder_of(path).ok_or(io::ErrorKind::PermissionDenied)?);
    let path = project.join(path);
    let existing =
        path.ancestors().take_while(|above| above.starts_with(&folder)).find(|above| above.symlink_metadata().is_ok());
    match existing {
        Some(existing) if !existing.canonicalize()?.starts_with(folder.canonicalize()?) => {
            Err(io::Error::other("a link leads out of the declared folder"))
        }
        _ => Ok(path),
    }
}

fn read(path: &Path) -> io::Result<Value> {
    // Opening a pipe would wait for ever.
    if path.metadata()?.is_file() {
        read_bounded(fs::File::open(path)?)
    } else {
        Err(io::Error::other("it is not a plain file"))
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    if read(path).is_ok_and(|held| held == text) {
        return Ok(());
    }
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    let (_admitted, draft) = (leftovers::admit().ok_or_else(stopping)?, drafts::beside(path));
    fs::write(&draft, text).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn names_in(folder: &Path) -> io::Result<Value> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    let mut names = fs::read_dir(folder)?.map(name).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names.into())
}
