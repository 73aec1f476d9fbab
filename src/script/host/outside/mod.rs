//! Carries out an effect that has been allowed, within limits of time and size.

mod acme;
mod files;
mod http;
mod programs;

use std::ffi::OsString;
use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine as _};

use self::files::Files;
pub use self::files::as_read;
use crate::object::{Map, Str, Value};
use crate::script::effect::{Effect, Permit};
use crate::sensors::{self, Sensors};

pub const LARGEST_REPLY: u64 = 8 << 20;

/// `sensors` are there only in a daemon.
pub fn perform(effect: &Effect, permit: &Permit, sensors: Option<&Sensors>) -> Result<Value, String> {
    let files = Files { permit, watched: sensors.map(|sensors| &sensors.files) };
    let (path, outcome) = match effect {
        Effect::Acme(step, options) => return acme::perform(*step, options),
        Effect::Http(request) => return http::send(request),
        Effect::Run { command, stdin, timeout } => {
            let outcome = programs::run(command, &permit.project, stdin, *timeout);
            // What it has changed is told while its pass still runs, so that a loop through it is seen as one.
            files.watched.iter().for_each(|watched| watched.catch_up());
            return outcome.map_err(|error| format!("can't run {}: {error}", command.program));
        }
        Effect::Follow { command, from } => {
            let launch = programs::launcher(command.clone(), permit.project.clone());
            let followed = &sensors.ok_or("only a daemon can follow a program")?.programs;
            let lines = followed.lines(&command.topic(&permit.reader), *from, launch);
            return lines.map_err(|error| format!("can't run {}: {error}", command.program));
        }
        Effect::FindFiles { glob, .. } => {
            return check(effect, permit).and_then(|()| sensors::scan(&permit.project, glob));
        }
        Effect::ReadEnvironment => {
            let as_text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
            return Ok(std::env::vars_os().filter_map(as_text).collect::<Map>().into());
        }
        Effect::ReadFile { path, as_bytes } => (path, files.read(path, *as_bytes)),
        Effect::FileInfo(path) => (path, files.info(path)),
        Effect::ListFiles(path) => (path, files.names_in(path)),
        Effect::WriteFile { path, content, mode } => (path, files.write(path, content, *mode).map(|()| Value::Null)),
        Effect::RemoveFile(path) => (path, files.remove(path).map(|()| Value::Null)),
    };
    outcome.map_err(|error| format!("{}: {error}", path.display()))
}

/// Fails if a link leads a search out of its declared folder.
pub fn check(effect: &Effect, permit: &Permit) -> Result<(), String> {
    let Effect::FindFiles { glob, .. } = effect else { return Ok(()) };
    files::confined(&glob.pattern, permit).map(drop).map_err(|error| format!("{}: {error}", glob.pattern.display()))
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn stopping() -> io::Error {
    io::Error::other("the daemon is stopping")
}

fn bounded(bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it gave more than the limit of {} MiB", LARGEST_REPLY >> 20));
    if bytes.len() as u64 > LARGEST_REPLY { Err(too_large()) } else { Ok(bytes) }
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(LARGEST_REPLY + 1).read_to_end(&mut bytes)?;
    bounded(bytes)
}

/// Sets `field` to the bytes as text. If that alters them, `exact` gets them as base64.
fn set_output(reply: &mut Map, field: &str, exact: &str, bytes: &[u8]) {
    reply.set(field, Str::unique(&String::from_utf8_lossy(bytes)));
    reply.set_or_remove(exact, str::from_utf8(bytes).is_err().then(|| Str::unique(&BASE64_STANDARD.encode(bytes))));
}
