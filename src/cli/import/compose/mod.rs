//! A file of the Compose Specification.

mod extends;
mod image;
mod ports;
mod volumes;

use std::collections::HashSet;

use super::document::{Document, Field};
use super::stack::{App, Stack, unread};
use super::variables::{Reader, for_pod, for_shell, has_variables, shell_word};
use crate::cli::{Failure, Outcome};
use crate::object::Value;

pub fn convert(mut document: Document<'_>) -> Result<Stack, Failure> {
    extends::resolve(&mut document)?;
    let (top, source) = (document.top(), document.source);
    let mut stack = Stack::named(&Reader::new(source).text(top.get("name"))?.unwrap_or_else(|| source.folder_name()));
    top.get("version");
    let mut awaited = HashSet::new();
    for field in top.get("services").entries()? {
        let mut service = Service { field, reader: Reader::new(source), app: App::named(field.key) };
        if !image::read(&mut service, &stack.name)? {
            field.pass_over();
            continue;
        }
        service.read(&mut awaited)?;
        stack.apps.push(service.finish());
    }
    stack.run_once(&awaited);
    stack.apps.iter_mut().filter(|app| app.is_task()).for_each(|app| app.notes.retain(|note| note != NO_RESTART));
    ports::guess_missing(&mut stack);
    volumes::note_named(&mut stack, top.get("volumes"))?;
    stack.notes.extend(unread(top));
    let overrides = [".yaml", ".yml"]
        .into_iter()
        .flat_map(|end| ["", "docker-"].map(|start| format!("{start}compose.override{end}")));
    let overrides = overrides.filter(|name| source.folder.join(name).exists() && !source.name.ends_with(name));
    stack.notes.extend(
        overrides.map(|name| format!("not carried over: {name}; `docker compose config` prints the two merged")),
    );
    Ok(stack)
}

struct Service<'d> {
    field: Field<'d>,
    reader: Reader<'d>,
    app: App,
}

impl Service<'_> {
    fn read(&mut self, awaited: &mut HashSet<String>) -> Outcome {
        let field = self.field;
        self.words("entrypoint", "command")?;
        self.words("command", "args")?;
        self.app.set_if_given("workingDir", self.reader.text(field.get("working_dir"))?);
        self.variables()?;
        ports::read(self)?;
        volumes::read(self)?;
        self.health()?;
        self.order(awaited)?;
        self.size()?;
        let signal = field.get("stop_signal");
        if self.reader.text(signal)?.is_some_and(|name| !self.app.set_stop_signal(&name)) {
            signal.pass_over();
        }
        self.app.set_if_given("stopTimeout", self.reader.seconds(field.get("stop_grace_period"))?);
        for (key, ours) in [("tty", "tty"), ("stdin_open", "stdin")] {
            self.app.set_if_given(ours, self.reader.flag(field.get(key))?.filter(|is_on| *is_on));
        }
        if !field.get("profiles").items().is_empty() {
            self.app.set("stopped", true);
            self.app.note("it has profiles, so it waits for `setpoint start`");
        }
        if self.reader.text(field.get("restart"))?.is_some_and(|policy| policy == "no" || policy == "false") {
            self.app.note(NO_RESTART);
        }
        Ok(())
    }

    fn finish(mut self) -> App {
        if self.reader.refers_to_dotenv() {
            let path = self.reader.source.path(".env");
            if self.app.env.files.iter().all(|(held, _)| *held != path) {
                self.app.env.files.insert(0, (path, false));
                self.app.note("it gets all the variables in .env, and not only those that it uses");
            }
        }
        for (name, _) in self.app.env.values.clone() {
            let uses_it = |(other, value): &(String, String)| *other != name && value.contains(&format!("$({name})"));
            if self.app.env.values.iter().any(uses_it) {
                self.app.note(format!("$({name}) now means its own {name}, and not the one in .env"));
            }
        }
        self.reader.leave_notes(&mut self.app);
        self.app.notes.extend(unread(self.field));
        self.app
    }

    /// Compose splits a line into words as a shell would, and runs no shell.
    fn words(&mut self, key: &'static str, ours: &'static str) -> Outcome {
        let field = self.field.get(key);
        let words = match field.is_list() {
            true => self.reader.templates(field)?,
            false => {
                let line = self.reader.template(field, field.text()?.unwrap_or_default())?;
                shlex::split(&line).ok_or_else(|| field.error("has a quote that is never closed"))?
            }
        };
        if words.is_empty() {
            field.pass_over();
        } else {
            self.app.set(ours, words.iter().map(|word| for_pod(word).into()).collect::<Vec<Value>>());
        }
        Ok(())
    }

    fn variables(&mut self) -> Outcome {
        for file in self.field.get("env_file").items() {
            let path = self.reader.text(if file.is_map() { file.get("path") } else { file })?;
            let path = path.ok_or_else(|| file.error("has an entry without a path"))?;
            let mut is_required = self.reader.flag(file.get("required"))? != Some(false);
            if is_required && !self.reader.source.folder.join(&path).exists() {
                self.app.note(format!("there is no {path}, so it runs without"));
                is_required = false;
            }
            self.app.env.files.push((self.reader.source.path(&path), is_required));
        }
        self.reader.settings(self.field.get("environment"), &mut self.app.env)
    }

    fn health(&mut self) -> Outcome {
        let check = self.field.get("healthcheck");
        let test = check.get("test");
        let mut words = self.reader.templates(test)?;
        if self.reader.flag(check.get("disable"))? == Some(true) || words.is_empty() {
            return Ok(());
        }
        let form = if test.is_list() { words.remove(0) } else { "CMD-SHELL".into() };
        let command: Value = match form.as_str() {
            "NONE" => return Ok(()),
            _ if words.is_empty() => return Err(test.error("has no command")),
            "CMD-SHELL" => for_shell(&words.join(" ")).into(),
            "CMD" if words.iter().any(|word| has_variables(word)) => {
                words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ").into()
            }
            "CMD" => words.into_iter().map(Value::from).collect::<Vec<_>>().into(),
            _ => return Err(test.error("must start with CMD, CMD-SHELL or NONE")),
        };
        self.app.set("health", value!({ "command": command }));
        Ok(())
    }

    fn order(&mut self, awaited: &mut HashSet<String>) -> Outcome {
        let others = self.field.get("depends_on");
        if !others.is_map() {
            for other in others.items() {
                self.app.after.extend(self.reader.text(other)?);
            }
        }
        for other in if others.is_map() { others.entries()? } else { Vec::new() } {
            self.app.after.push(other.key.into());
            match other.get("condition").text()? {
                None | Some("service_started" | "service_healthy") => {}
                Some("service_completed_successfully") => _ = awaited.insert(other.key.into()),
                Some(_) => {
                    return Err(other
                        .get("condition")
                        .error("is none that Compose documents, such as service_healthy"));
                }
            }
            if self.reader.flag(other.get("required"))? == Some(false) {
                other.get("required").pass_over();
            }
        }
        for link in self.field.get("links").items() {
            let link = self.reader.text(link)?.unwrap_or_default();
            let (name, alias) = link.split_once(':').unwrap_or((&link, &link));
            self.app.after.push(name.into());
            if alias != name {
                self.app.note(format!("it finds {name} by that name only, and not as {alias}"));
            }
        }
        Ok(())
    }

    fn size(&mut self) -> Outcome {
        let (field, deploy) = (self.field, self.field.get("deploy"));
        let replicas = self.reader.number::<u16>(deploy.get("replicas"))?.or(self.reader.number(field.get("scale"))?);
        self.app.set_if_given("replicas", replicas.filter(|count| *count != 1).map(i64::from));
        let limits = deploy.get("resources").get("limits");
        let cpus = self.reader.text(limits.get("cpus"))?.or(self.reader.text(field.get("cpus"))?);
        let cpus =
            cpus.map(|it| it.parse::<f64>().map_err(|_| field.error("has `cpus` that are no number"))).transpose()?;
        let memory = self.reader.text(limits.get("memory"))?.or(self.reader.text(field.get("mem_limit"))?);
        let memory = memory
            .map(|it| quantity(&it).ok_or_else(|| field.error("has a memory limit that is not like 512m")))
            .transpose()?;
        let given = [("cpu", cpus.filter(|it| *it > 0.0).map(|it| it.to_string())), ("memory", memory)];
        let limits: crate::object::Map =
            given.into_iter().filter_map(|(key, it)| Some((key, Value::from(it?)))).collect();
        self.app.set_if_given("resources", (!limits.is_empty()).then(|| value!({ "limits": Value::Map(limits) })));
        Ok(())
    }
}

const NO_RESTART: &str = "unless it has `once: true`, it is started again when it ends";

/// Compose's `512m` and `1gb` are powers of two.
fn quantity(bytes: &str) -> Option<String> {
    let lower = bytes.to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let unit = match unit.trim_end_matches('b').trim_end_matches('i') {
        "" => "",
        "k" => "Ki",
        "m" => "Mi",
        "g" => "Gi",
        _ => return None,
    };
    number.trim().parse::<f64>().ok().filter(|it| *it >= 0.0).map(|number| format!("{number}{unit}"))
}
