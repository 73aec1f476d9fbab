//! process-compose's file.

use std::collections::{HashMap, HashSet};

use regex::{Captures, Regex};

use super::document::{Document, Field};
use super::source::Source;
use super::stack::{App, Env, Stack, unread};
use super::variables::{Reader, for_pod};
use crate::cli::{Failure, Outcome};
use crate::object::Value;

/// What a host process has from the daemon.
const INHERITED: [&str; 5] = ["PATH", "HOME", "USER", "TZ", "TMPDIR"];
/// Its commands are for bash, and an App's are for `sh`. These are the commonest signs that it matters.
const OF_BASH: &str = r"\[\[|<<<|[<>]\(|&>|\|&|\$'|=\(|\{\w+\.\.\w+\}|\{[^\s{}$]*,[^\s{}]*\}|\$\{\w+(/|:\d|\[|\^|,)|\$\{?(RANDOM|SECONDS|BASH)|\s==\s|echo -e|(^|[\s;&|(])(source|pushd|declare|shopt|function|disown)\s|pipefail|\sSIG[A-Z]+\b|(^|[^$])\(\(";

pub fn convert(document: &Document<'_>) -> Result<Stack, Failure> {
    let (top, source) = (document.top(), document.source);
    let mut reader = reader_for(source, top)?;
    let mut stack = Stack::named(&reader.text(top.get("name"))?.unwrap_or_else(|| source.folder_name()));
    top.get("version");
    reader.settings(top.get("environment"), &mut stack.env)?;
    stack.notes.extend(reader.notes());

    let mut awaited = HashSet::new();
    let has_dotenv = source.dotenv.is_some() || reader.refers_to_dotenv();
    let mut without_dotenv = HashSet::new();
    for field in top.get("processes").entries()? {
        let mut process = Process::new(source, top, field, &stack.env)?;
        process.read(&mut awaited)?;
        let Process { mut app, mut reader, .. } = process;
        if reader.flag(field.get("is_dotenv_disabled"))? == Some(true) {
            without_dotenv.insert(app.name.clone());
        } else if !has_dotenv && reader.refers_to_dotenv() {
            app.env.files.insert(0, (source.path(".env"), false));
        }
        reader.leave_notes(&mut app);
        app.notes.extend(unread(field));
        stack.apps.push(app);
    }
    if has_dotenv && without_dotenv.is_empty() {
        stack.env.files.push((source.path(".env"), false));
    } else if has_dotenv {
        let readers = stack.apps.iter_mut().filter(|app| !without_dotenv.contains(&app.name));
        readers.for_each(|app| app.env.files.insert(0, (source.path(".env"), false)));
    }
    stack.run_once(&awaited);
    note_restarts(&mut stack, top.get("processes"))?;
    stack.notes.extend(unread(top));
    Ok(stack)
}

fn reader_for<'s>(source: &'s Source, top: Field<'_>) -> Result<Reader<'s>, Failure> {
    let mut reader = Reader::new(source);
    reader.expands = reader.flag(top.get("disable_env_expansion"))? != Some(true);
    reader.provided.extend(INHERITED.map(String::from));
    Ok(reader)
}

/// A process that ends stays so unless it asks otherwise. An App is started again unless it asks otherwise.
fn note_restarts(stack: &mut Stack, processes: Field<'_>) -> Outcome {
    let mut unsure = Vec::new();
    for app in stack.apps.iter().filter(|app| !app.is_task() && !app.has("health")) {
        if processes.get(&app.name).get("availability").get("restart").text()? != Some("always") {
            unsure.push(app.name.as_str());
        }
    }
    if !unsure.is_empty() {
        let names = unsure.join(", ");
        stack.notes.push(format!(
            "an App that ends is started again; if one of {names} is meant to end, give it `once: true`"
        ));
    }
    Ok(())
}

struct Process<'d> {
    top: Field<'d>,
    field: Field<'d>,
    reader: Reader<'d>,
    /// What `{{.NAME}}` stands for.
    vars: HashMap<&'d str, &'d str>,
    app: App,
    /// Whether the Stack's or the App's own variables have `PORT`.
    has_port_variable: bool,
}

impl<'d> Process<'d> {
    fn new(source: &'d Source, top: Field<'d>, field: Field<'d>, shared: &Env) -> Result<Self, Failure> {
        let (mut reader, mut app) = (reader_for(source, top)?, App::named(field.key));
        let mut vars = HashMap::from([("PC_REPLICA_NUM", "0")]);
        for var in [top.get("vars").entries()?, field.get("vars").entries()?].concat() {
            vars.extend(var.text().ok().flatten().map(|text| (var.key, text)));
        }
        reader.provided.extend(shared.values.iter().map(|(name, _)| name.clone()));
        reader.provided.extend(field.get("environment").settings()?.iter().map(|(_, name, _)| name.to_string()));
        reader.settings(field.get("environment"), &mut app.env)?;
        let has_port_variable = shared.has("PORT") || app.env.has("PORT");
        Ok(Self { top, field, reader, vars, app, has_port_variable })
    }

    fn read(&mut self, awaited: &mut HashSet<String>) -> Outcome {
        let field = self.field;
        self.command()?;
        let folder = self.text(field.get("working_dir"))?.unwrap_or_default();
        self.app.set_if_given("workingDir", Some(self.reader.source.path(&folder)).filter(|path| path != "."));
        for file in field.get("env_file").items() {
            self.app.env.files.extend(self.reader.text(file)?.map(|path| (self.reader.source.path(&path), true)));
        }
        self.order(awaited)?;
        self.probe()?;
        self.schedule()?;
        self.watch(&folder)?;
        self.app.set_if_given(
            "replicas",
            self.reader.number::<u16>(field.get("replicas"))?.filter(|it| *it > 1).map(i64::from),
        );
        for (key, ours) in
            [("disabled", "stopped"), ("is_foreground", "stopped"), ("is_tty", "tty"), ("is_interactive", "tty")]
        {
            self.app.set_if_given(ours, self.reader.flag(field.get(key))?.filter(|is_on| *is_on));
        }
        if self.reader.flag(field.get("is_daemon"))? == Some(true) {
            self.app
                .note("is_daemon is not carried over; change the command so that the program stays in the foreground");
        }
        let (signal, timeout) = (field.get("shutdown").get("signal"), field.get("shutdown").get("timeout_seconds"));
        if self.reader.text(signal)?.is_some_and(|number| !self.app.set_stop_signal(&number)) {
            signal.pass_over();
        }
        self.app.set_if_given("stopTimeout", self.reader.number::<u32>(timeout)?.filter(|it| *it > 0).map(i64::from));
        let restart = field.get("availability").get("restart");
        if !matches!(restart.text()?, Some("always" | "on_failure" | "no")) {
            restart.pass_over();
        }
        Ok(())
    }

    fn with_vars(&mut self, text: &str) -> String {
        let Ok(var) = Regex::new(r"\{\{-?\s*\.(\w+)\s*-?\}\}") else { return text.into() };
        let filled = var.replace_all(text, |found: &Captures| {
            self.vars.get(&found[1]).map_or(found[0].into(), |it| it.to_string())
        });
        if filled.contains("{{") {
            self.app.note("a `{{ template }}` is left as it is; write out what it stands for");
        }
        if text.contains("PC_REPLICA_NUM") || text.contains("PC_PROC_NAME") {
            self.app.note("there is no PC_REPLICA_NUM or PC_PROC_NAME; each replica has its own $HOST and $HOSTNAME");
        }
        filled.into()
    }

    fn text(&mut self, field: Field<'_>) -> Result<Option<String>, Failure> {
        Ok(self.reader.text(field)?.map(|text| self.with_vars(&text)))
    }

    /// Its variables are left for the shell to fill in. The result is a line if `sh` will do, and otherwise a list.
    fn shell_command(&mut self, field: Field<'_>, for_list: fn(&str) -> String) -> Result<Option<Value>, Failure> {
        let Some(line) = field.text()?.map(str::trim).filter(|line| !line.is_empty()) else { return Ok(None) };
        let line = self.with_vars(&if self.reader.expands { line.replace("$$", "$") } else { line.into() });
        let shell = self.top.get("shell");
        let (program, argument) =
            (self.reader.text(shell.get("shell_command"))?, self.reader.text(shell.get("shell_argument"))?);
        let (program, argument) = (program.as_deref().unwrap_or("bash"), argument.as_deref().unwrap_or("-c"));
        let suits_sh = program == "sh" || program == "bash" && !Regex::new(OF_BASH)?.is_match(&line);
        Ok(Some(if suits_sh && argument == "-c" { line.into() } else { value!([program, argument, for_list(&line)]) }))
    }

    fn command(&mut self) -> Outcome {
        if let Some(command) = self.shell_command(self.field.get("command"), for_pod)? {
            self.app.set("command", command);
            return Ok(());
        }
        let words = self.reader.templates(self.field.get("entrypoint"))?;
        if words.is_empty() {
            return Err(self.field.error("has no command; give it one, or remove it"));
        }
        let words: Vec<Value> = words.iter().map(|word| self.with_vars(&for_pod(word)).into()).collect();
        self.app.set("command", words);
        Ok(())
    }

    fn order(&mut self, awaited: &mut HashSet<String>) -> Outcome {
        for other in self.field.get("depends_on").entries()? {
            let (name, condition) = (other.key, other.get("condition"));
            self.app.after.push(name.into());
            match condition.text()?.unwrap_or("process_started") {
                "process_started" | "process_healthy" => {}
                "process_completed_successfully" => _ = awaited.insert(name.into()),
                "process_completed" => {
                    awaited.insert(name.into());
                    self.app.note(format!("it starts only if {name} succeeds, where process_completed took any end"));
                }
                "process_log_ready" => {
                    self.app.note(format!("process_log_ready is not carried over; give {name} a `port` or a `health`"));
                }
                _ => return Err(condition.error("is none that process-compose documents, such as process_healthy")),
            }
        }
        Ok(())
    }

    fn probe(&mut self) -> Outcome {
        let probe = self.field.get("readiness_probe");
        if let Some(command) = self.shell_command(probe.get("exec").get("command"), str::to_owned)? {
            self.app.set("health", value!({ "command": command }));
            return Ok(());
        }
        let get = probe.get("http_get");
        if !get.is_given() {
            return Ok(());
        }
        let is_local = self
            .text(get.get("host"))?
            .is_none_or(|host| ["localhost", "127.0.0.1", "0.0.0.0", "::1"].contains(&&*host));
        let port = self.text(get.get("port"))?.and_then(|port| port.parse::<u16>().ok()).filter(|port| *port > 0);
        let Some(port) = port.filter(|_| is_local) else {
            get.pass_over();
            return Ok(());
        };
        self.app.ports.push(port);
        // The others call it at this port on localhost, so it must not be assigned another.
        if !self.has_port_variable
            && !self.reader.source.dotenv.as_ref().is_some_and(|values| values.contains_key("PORT"))
        {
            self.app.env.set("PORT", port.to_string());
        }
        if self.text(get.get("scheme"))?.is_some_and(|scheme| !scheme.eq_ignore_ascii_case("http")) {
            get.get("scheme").pass_over();
        } else {
            let path = self.text(get.get("path"))?.unwrap_or_default();
            self.app.set("health", format!("/{}", path.trim_start_matches('/')));
        }
        Ok(())
    }

    fn schedule(&mut self) -> Outcome {
        let schedule = self.field.get("schedule");
        let every = self.reader.seconds(schedule.get("interval"))?;
        let Some(cron) = self.reader.text(schedule.get("cron"))?.or(every.map(cron_for)) else { return Ok(()) };
        if every.is_some_and(|seconds| ![60, 3600].iter().any(|unit| divides_evenly(seconds, *unit))) {
            self.app.note("schedule.interval is rounded up to one that crontab can say");
        }
        self.app.set("schedule", cron);
        self.app.set_if_given("timeZone", self.reader.text(schedule.get("timezone"))?);
        Ok(())
    }

    fn watch(&mut self, folder: &str) -> Outcome {
        let mut globs: Vec<Value> = Vec::new();
        for entry in self.field.get("watch").get("paths").items() {
            let path = std::path::Path::new(folder).join(self.text(entry.get("path"))?.unwrap_or_default());
            let root = self.reader.source.path(&path.to_string_lossy());
            let root = if root == "." { String::new() } else { root + "/" };
            if !entry.get("include").is_given() {
                globs.push(if root.is_empty() { "**" } else { root.trim_end_matches('/') }.into());
            }
            for (key, sign) in [("include", ""), ("exclude", "!")] {
                for pattern in entry.get(key).items() {
                    let pattern = self.text(pattern)?.unwrap_or_default();
                    globs.push(
                        format!("{sign}{root}{}{pattern}", if pattern.contains('/') { "" } else { "**/" }).into(),
                    );
                }
            }
        }
        self.app.set_if_given("watch", Some(globs).filter(|globs| !globs.is_empty()));
        Ok(())
    }
}

/// Whether it is a whole number of minutes that fills an hour, or of hours that fills a day.
fn divides_evenly(seconds: i64, unit: i64) -> bool {
    seconds > 0 && seconds % unit == 0 && (if unit == 60 { 3600 } else { 86400 }) % seconds == 0
}

/// The schedule with the shortest even gaps that are no shorter than this, or else a daily one.
fn cron_for(seconds: i64) -> String {
    let fitting =
        |unit: i64, below: i64| (1..below).find(|count| count * unit >= seconds && divides_evenly(count * unit, unit));
    match (fitting(60, 60), fitting(3600, 24)) {
        (Some(minutes), _) => format!("*/{minutes} * * * *"),
        (_, Some(hours)) => format!("0 */{hours} * * *"),
        _ => "0 0 * * *".into(),
    }
}
