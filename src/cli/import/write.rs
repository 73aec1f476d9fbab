//! A Stack as YAML that a person might have written: fields in the manual's order, short lists on one line, and comments.

use super::stack::{App, Env, Stack};
use crate::cli::output::clean;
use crate::folder::import_heading;
use crate::object::{Value, json, yaml};

const WIDTH: usize = 110;
const FIELD_ORDER: [&str; 22] = [
    "image",
    "command",
    "args",
    "workingDir",
    "once",
    "schedule",
    "timeZone",
    "stopped",
    "replicas",
    "port",
    "ports",
    "health",
    "after",
    "watch",
    "envFile",
    "env",
    "volumes",
    "resources",
    "stopSignal",
    "stopTimeout",
    "tty",
    "stdin",
];

pub fn manifest(stack: &Stack, from: &str) -> String {
    let mut out = String::new();
    comment(&mut out, 0, &import_heading(from));
    stack.notes.iter().for_each(|note| comment(&mut out, 0, note));
    out += "apiVersion: setpoint.local/v1\nkind: Stack\n";
    field(&mut out, 0, "metadata", &value!({ "name": stack.name.as_str() }));
    out += "spec:\n";
    if stack.apps.iter().any(|app| !app.is_task()) {
        // None of the three tools runs a program's new version beside its old one.
        out += "  strategy: Recreate\n";
    }
    env_files(&mut out, 2, &stack.env);
    env_values(&mut out, 2, &stack.env);
    out += "  apps:\n";
    stack.apps.iter().for_each(|each| app(&mut out, each));
    out
}

fn app(out: &mut String, app: &App) {
    app.notes.iter().for_each(|note| comment(out, 4, note));
    *out += &format!("    {}:\n", scalar(&app.name, true));
    for name in FIELD_ORDER {
        match name {
            "envFile" => env_files(out, 6, &app.env),
            "env" => env_values(out, 6, &app.env),
            "after" => list(out, 6, name, app.after.iter().map(|name| name.as_str().into())),
            "port" => app.ports.iter().take(1).for_each(|port| field(out, 6, name, &i64::from(*port).into())),
            "ports" => list(out, 6, name, app.ports.iter().skip(1).map(|port| i64::from(*port).into())),
            _ => app.fields.get(name).into_iter().for_each(|value| field(out, 6, name, value)),
        }
    }
}

fn env_files(out: &mut String, indent: usize, env: &Env) {
    let entry = |(path, is_required): &(String, bool)| match is_required {
        true => path.as_str().into(),
        false => value!({ "path": path.as_str(), "required": false }),
    };
    list(out, indent, "envFile", env.files.iter().map(entry));
}

fn env_values(out: &mut String, indent: usize, env: &Env) {
    if !env.values.is_empty() {
        *out += &format!("{:indent$}env:\n", "");
        env.values.iter().for_each(|(name, value)| field(out, indent + 2, name, &value.as_str().into()));
    }
}

fn list(out: &mut String, indent: usize, key: &str, items: impl Iterator<Item = Value>) {
    let items: Vec<Value> = items.collect();
    if !items.is_empty() {
        field(out, indent, key, &items.into());
    }
}

fn comment(out: &mut String, indent: usize, text: &str) {
    // `clean` leaves these, which YAML refuses or takes for the end of a line.
    let text = clean(text).replace(['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'], " ");
    let mut lines = vec![String::new()];
    for item in text.split_inclusive(", ") {
        // A command stays on one line, to be copied.
        let is_full = |line: &String| {
            !line.is_empty() && indent + line.len() + item.len() > WIDTH && !text.contains("podman build")
        };
        if lines.last().is_some_and(is_full) {
            lines.push(String::new());
        }
        lines.last_mut().into_iter().for_each(|line| *line += item);
    }
    lines.iter().for_each(|line| *out += &format!("{:indent$}# {}\n", "", line.trim_end()));
}

fn field(out: &mut String, indent: usize, key: &str, value: &Value) {
    let line = format!("{:indent$}{}: {}\n", "", scalar(key, true), inline(value, false));
    let is_short = line.len() <= WIDTH || value.as_str().is_some();
    let long_form = Value::Map([(key, value.clone())].into_iter().collect());
    if is_short
        && clean(line.trim_end()) == line.trim_end()
        && yaml::read_one(&line).is_ok_and(|read| read == long_form)
    {
        return *out += &line;
    }
    let margin = |line: &str| if line.is_empty() { 0 } else { indent };
    yaml::render(&long_form).lines().for_each(|line| *out += &format!("{:1$}{line}\n", "", margin(line)));
}

fn inline(value: &Value, in_brackets: bool) -> String {
    match value {
        Value::Str(text) => scalar(text, in_brackets),
        Value::List(items) => format!("[{}]", items.iter().map(|it| inline(it, true)).collect::<Vec<_>>().join(", ")),
        Value::Map(map) => {
            let entries = map.iter().map(|(key, it)| format!("{}: {}", scalar(key, true), inline(it, true)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => json::to_string(other),
    }
}

fn scalar(text: &str, in_brackets: bool) -> String {
    let line = if in_brackets { format!("[{text}]") } else { format!("- {text}") };
    // Other readers take more for a number or a date than this one does.
    let is_numeric = text.chars().all(|it| "0123456789-+:._TZ ".contains(it));
    let is_plain = !is_numeric && yaml::read_one(&line).is_ok_and(|read| read[0] == text);
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', "''")) }
}
