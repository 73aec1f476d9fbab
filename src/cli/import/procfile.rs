//! A Procfile, as foreman and Heroku read it.

use super::source::Source;
use super::stack::{App, Stack};
use crate::cli::Failure;

/// foreman's: the first process has this port, and each later one a hundred more.
const FIRST_PORT: u16 = 5000;

pub fn convert(source: &Source) -> Result<Stack, Failure> {
    let mut stack = Stack::named(&source.folder_name());
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
    for (number, line) in (1..).zip(source.text.lines().map(str::trim)) {
        match line.split_once(':').map(|(name, command)| (name.trim_end(), command.trim_start())) {
            _ if line.is_empty() || line.starts_with('#') => {}
            Some((name, command)) if is_name(name) && !command.is_empty() && !command.contains('\0') => {
                let mut app = App::named(name);
                app.set("command", command);
                app.set_if_given("workingDir", Some(source.path(".")).filter(|path| path != "."));
                stack.apps.push(app);
            }
            _ => stack.notes.push(format!("not carried over: line {number}, which is not `name: command`")),
        }
    }
    give_ports(&mut stack, source.dotenv.as_ref().and_then(|values| values.get("PORT")).map(String::as_str));
    if stack.apps.iter().any(|app| app.name == "release") {
        stack.run_once(&["release".into()].into());
        stack.apps.iter_mut().filter(|app| !app.is_task()).for_each(|app| app.after.push("release".into()));
    }
    stack.env.files.extend(source.dotenv.is_some().then(|| (source.path(".env"), false)));
    stack
        .notes
        .extend(source.folder.join(".foreman").exists().then(|| "not carried over: the options in .foreman".into()));
    Ok(stack)
}

/// To `web`, and to whatever mentions `$PORT`.
fn give_ports(stack: &mut Stack, in_dotenv: Option<&str>) {
    let first = in_dotenv.and_then(|port| port.parse().ok()).filter(|port| *port > 0).unwrap_or(FIRST_PORT);
    for (app, port) in stack.apps.iter_mut().zip((first..=u16::MAX).step_by(100)) {
        let command = app.fields["command"].str();
        let mentions_port = command.contains("$PORT") || command.contains("${PORT");
        if app.name == "release" || !mentions_port && app.name != "web" {
            continue;
        }
        let own = port_in(command).filter(|_| !mentions_port);
        app.ports.push(own.unwrap_or(port));
        // Otherwise all would have the one in `.env`.
        if in_dotenv.is_some() && port != first {
            app.env.set("PORT", port.to_string());
        }
        if !mentions_port && own.is_none() {
            app.note("it is taken to listen on $PORT; if it has a port of its own, put that in `port`");
        }
    }
}

/// As in `-p 3000`, `--port=3000`, `PORT=3000` or `0.0.0.0:3000`.
fn port_in(command: &str) -> Option<u16> {
    let pattern = regex::Regex::new(
        r"(?:\s-p\s*|--port[\s=]|\bPORT=|(?:\.\d+|localhost):|http\.server\s|runserver\s)(\d{2,5})\b",
    );
    pattern.ok()?.captures(command)?[1].parse().ok().filter(|port| *port > 0)
}
