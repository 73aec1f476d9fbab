//! `extends`, where it names a service of the same file.

use crate::cli::Outcome;
use crate::cli::import::document::Document;
use crate::object::yaml::{Content, Node};

const LONGEST_CHAIN: usize = 20;
/// The lists that replace the base's. Others are added to it.
const REPLACED: [&str; 3] = ["command", "entrypoint", "test"];

/// Merges each such service's base into it, and removes the key.
pub fn resolve(document: &mut Document<'_>) -> Outcome {
    let Content::Map(top) = &mut document.root.content else { return Ok(()) };
    let Some(services) = top.iter_mut().find(|entry| entry.key == "services") else { return Ok(()) };
    let originals = services.value.clone();
    let Content::Map(services) = &mut services.value.content else { return Ok(()) };
    for service in services {
        let mut steps = 0..LONGEST_CHAIN;
        while let Some(name) = take_base(&mut service.value) {
            let fault = |why: String| document.source.error_at(service.at, format!("`{}` extends {why}", service.key));
            let base =
                originals.get(&name).ok_or_else(|| fault(format!("{name}, which is no service of this file")))?;
            steps.next().ok_or_else(|| fault(format!("itself, or a chain of more than {LONGEST_CHAIN} others")))?;
            inherit(&mut service.value, base);
        }
    }
    Ok(())
}

fn take_base(service: &mut Node) -> Option<String> {
    let extends = service.get("extends").filter(|extends| extends.get("file").is_none())?;
    let name = extends.text().or_else(|| extends.get("service")?.text())?.to_owned();
    if let Content::Map(entries) = &mut service.content {
        entries.retain(|entry| entry.key != "extends");
    }
    Some(name)
}

fn inherit(own: &mut Node, base: &Node) {
    match (&mut own.content, &base.content) {
        (Content::Map(own), Content::Map(base)) => {
            for entry in base {
                match own.iter_mut().find(|it| it.key == entry.key) {
                    Some(it) if it.key == "environment" => it.value = joined(&entry.value, &it.value),
                    Some(it) if !REPLACED.contains(&it.key.as_str()) => inherit(&mut it.value, &entry.value),
                    Some(_) => {}
                    None => own.push(entry.clone()),
                }
            }
        }
        (Content::List(own), Content::List(base)) => _ = own.splice(..0, base.iter().cloned()),
        _ => {}
    }
}

/// Two `environment`s as one list of `NAME=value`, for either may be a map.
fn joined(first: &Node, second: &Node) -> Node {
    let lines = |node: &Node| match &node.content {
        Content::List(items) => items.clone(),
        Content::Map(entries) => {
            let line = |name: &str, value: Option<&str>| value.map_or(name.into(), |value| format!("{name}={value}"));
            let scalar = |text| Content::Scalar { text, meaning: crate::object::yaml::Meaning::Text };
            entries.iter().map(|it| Node { at: it.at, content: scalar(line(&it.key, it.value.text())) }).collect()
        }
        _ => Vec::new(),
    };
    Node { at: second.at, content: Content::List([lines(first), lines(second)].concat()) }
}
