//! Holds calls that reach outside the store against what `CONTROLS` declares.

use std::path::Path;

use super::calls::Call;
use super::flow::Flow;
use super::shape::{HOLE, Shape, Sort};
use super::sites::{Evidence, Slip};
use crate::script::effect::{Effects, origin_of, plain};

impl Flow<'_> {
    /// The call's result, if it is an effect or makes a certificate.
    pub fn effect(&mut self, call: &Call) -> Option<Shape> {
        let [text, number] = [Sort::Text, Sort::Number].map(Shape::of);
        let texts = |names: &[&str]| names.iter().map(|name| Shape::entry(name, None, text.clone())).collect::<Shape>();
        let file = texts(&["path", "name", "type", "mode"])
            .with(&Shape::record([("size", number.clone()), ("modified", number.clone())]));
        match (call.name, call.arguments.len()) {
            ("make_certificate" | "acme_finish", 1) => return Some(texts(&["certificate", "key"])),
            ("acme_account", 1) => return Some(texts(&["account"])),
            _ => {}
        }
        let (key, target, result) = match (call.name, call.arguments.len()) {
            ("http", 2 | 3) => {
                let headers = [("headers", &text), ("all_headers", &Shape::list(text.clone()))]
                    .map(|(name, it)| (name, Shape::keyed(&text, it)));
                let rest = Shape::record([("status", number), ("json", Shape::unknown())]);
                ("http", 1, texts(&["body", "base64"]).with(&Shape::record(headers)).with(&rest))
            }
            ("run", 2 | 3) => (
                "programs",
                0,
                texts(&["stdout", "stderr", "stdout_base64", "stderr_base64"]).with(&Shape::record([("code", number)])),
            ),
            ("follow", 2 | 3) => {
                let (lines, running) = (Shape::list(text), Shape::of(Sort::Flag));
                (
                    "programs",
                    0,
                    Shape::record([
                        ("lines", lines),
                        ("dropped", number.clone()),
                        ("running", running),
                        ("code", number),
                    ]),
                )
            }
            ("read_file", 1 | 2) => ("folders", 0, text),
            ("read_bytes", 1 | 2) | ("read_env", 2) => ("folders", 0, Shape::unknown()),
            ("file_info", 1 | 2) => ("folders", 0, file),
            ("list_files", 1 | 2) => ("folders", 0, Shape::list(text)),
            ("find_files", 1 | 2) => ("folders", 0, Shape::list(file)),
            ("write_file", 2 | 3) | ("remove_file", 1) => ("folders", 0, Shape::of(Sort::Unit)),
            _ => return None,
        };
        if self.is_in_rule {
            self.refuse_in_rule(call);
        } else if let Some((controls, main)) = self.script
            && let Some((what, is_certain)) = undeclared(&controls.effects, key, &call.argument(target))
        {
            // A module may have a branch that this script never takes.
            let evidence = if is_certain && call.spot.file == main { Evidence::Certain } else { Evidence::Likely };
            let (message, script) =
                (format!("this effect is not declared: `{}`", call.name), self.program.files[main].unit);
            let remedy = format!("add {what} to `effects.{key}` in the CONTROLS of {}", script.path);
            self.sites.slip(call.spot, &script.path, Slip::new(evidence, message).remedy(remedy));
        }
        Some(result)
    }
}

/// What has to be declared under `key`, and whether that holds for all that `target` may be.
fn undeclared(effects: &Effects, key: &str, target: &Shape) -> Option<(String, bool)> {
    if key == "http" && !effects.origin_fields.is_empty() || key == "folders" && !effects.folder_fields.is_empty() {
        return None;
    }
    let missing = |text: &str| {
        let (start, is_whole) = text.split_once(HOLE).map_or((text, true), |(start, _)| (start, false));
        // Of a text that is only partly known, what comes before its last slash counts.
        let known = if is_whole { start } else { &start[..start.rfind('/')?] };
        match key {
            "http" => origin_of(known).filter(|origin| !effects.origins.contains(origin)),
            "programs" => (is_whole && effects.programs.iter().all(|it| it != known)).then(|| known.into()),
            _ => {
                let path = plain(known).filter(|_| !known.is_empty())?;
                let leads_in = !is_whole && effects.folders.iter().any(|folder| folder.starts_with(&path));
                let folder = path.parent().filter(|it| is_whole && *it != Path::new("")).unwrap_or(&path);
                (effects.folder_of(&path).is_none() && !leads_in).then(|| folder.display().to_string())
            }
        }
    };
    let all: Vec<Option<String>> = target.texts.keys().map(|text| missing(text)).collect();
    let (has_none, thing) = match key {
        "http" => (effects.origins.is_empty(), "its origin"),
        "programs" => (effects.programs.is_empty(), "the program"),
        _ => (effects.folders.is_empty(), "the folder"),
    };
    match all.iter().flatten().next() {
        Some(what) => Some((format!("{what:?}"), has_none || all.iter().all(Option::is_some))),
        None => has_none.then(|| (thing.into(), true)),
    }
}
