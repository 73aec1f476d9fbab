//! Volumes: paths of the machine, and named ones, which become claims.

use super::Service;
use crate::cli::Outcome;
use crate::cli::import::document::Field;
use crate::cli::import::stack::{Stack, label};
use crate::object::Value;

/// Options that ask for what happens anyway.
const USUAL_OPTIONS: [&str; 6] = ["ro", "rw", "cached", "delegated", "consistent", "nocopy"];

pub fn read(service: &mut Service<'_>) -> Outcome {
    // Each with its target.
    let mut volumes: Vec<(String, Value)> = Vec::new();
    for item in service.field.get("volumes").items() {
        let reader = &mut service.reader;
        let (mut source, target, options);
        if item.is_map() {
            let kind = reader.text(item.get("type"))?.unwrap_or_else(|| "volume".into());
            source = reader.text(item.get("source"))?.filter(|_| kind == "bind" || kind == "volume");
            source =
                source.map(|it| if kind == "bind" && !it.starts_with(['/', '~']) { format!("./{it}") } else { it });
            target = reader.text(item.get("target"))?;
            options = (reader.flag(item.get("read_only"))? == Some(true)).then(|| "ro".into());
        } else {
            let text = reader.text(item)?.unwrap_or_default();
            let mut parts = text.splitn(3, ':').map(String::from);
            source = if text.contains(':') { parts.next().filter(|it| !it.is_empty()) } else { None };
            (target, options) = (parts.next(), parts.next());
        }
        let target = target.filter(|it| !it.is_empty()).ok_or_else(|| item.error("has an entry without a target"))?;
        let source = source
            .map(|it| if it.starts_with(['.', '/', '~']) { as_path(reader.source.path(&it)) } else { label(&it) });
        let Some(source) =
            source.filter(|source| target.starts_with('/') && !source.contains(':') && !target.contains(':'))
        else {
            service
                .app
                .note(format!("not carried over: the volume at {target}, which has no name or path that an App takes"));
            continue;
        };
        let options: Vec<&str> = options.iter().flat_map(|all| all.split(',')).collect();
        for option in options.iter().filter(|option| !USUAL_OPTIONS.contains(option)) {
            service.app.note(format!("not carried over: the option {option} of the volume at {target}"));
        }
        let text = format!("{source}:{target}{}", if options.contains(&"ro") { ":ro" } else { "" });
        volumes.retain(|(held, _)| *held != target);
        volumes.push((target, text.into()));
    }
    let volumes: Vec<Value> = volumes.into_iter().map(|(_, text)| text).collect();
    service.app.set_if_given("volumes", Some(volumes).filter(|all| !all.is_empty()));
    Ok(())
}

/// Without its `./`, a path would be a name.
fn as_path(path: String) -> String {
    if path.starts_with(['.', '/']) { path } else { format!("./{path}") }
}

pub fn note_named(stack: &mut Stack, declared: Field<'_>) -> Outcome {
    let names: Vec<&str> = declared.entries()?.iter().map(|volume| volume.key).collect();
    if let Some((first, second)) = names.iter().enumerate().find_map(|(at, name)| {
        names[..at].iter().find(|earlier| label(earlier) == label(name)).map(|earlier| (earlier, name))
    }) {
        return Err(declared.error(format_args!("has {first} and {second}, which would be one claim; rename one")));
    }
    if !names.is_empty() {
        stack.notes.push(format!(
            "these volumes start empty, and `setpoint volumes` shows where they are: {}",
            names.join(", ")
        ));
    }
    Ok(())
}
