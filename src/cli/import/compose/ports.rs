//! Ports. Compose's services reach each other on any port, and an App is reached on those that it declares.

use std::ops::RangeInclusive;

use regex::Regex;

use super::Service;
use crate::cli::Outcome;
use crate::cli::import::stack::{App, MOST_PORTS, Stack};

/// What well-known images listen on, by the last part of their names.
const USUAL_PORTS: [(&str, u16); 16] = [
    ("postgres", 5432),
    ("postgis", 5432),
    ("pgvector", 5432),
    ("timescaledb", 5432),
    ("mysql", 3306),
    ("mariadb", 3306),
    ("redis", 6379),
    ("valkey", 6379),
    ("mongo", 27017),
    ("memcached", 11211),
    ("rabbitmq", 5672),
    ("nats", 4222),
    ("elasticsearch", 9200),
    ("opensearch", 9200),
    ("minio", 9000),
    ("nginx", 80),
];

pub fn read(service: &mut Service<'_>) -> Outcome {
    let mut published = Vec::new();
    for item in [service.field.get("ports").items(), service.field.get("expose").items()].concat() {
        let reader = &mut service.reader;
        let (outside, inside, protocol) = if item.is_map() {
            (reader.text(item.get("published"))?, reader.text(item.get("target"))?, reader.text(item.get("protocol"))?)
        } else {
            let text = reader.text(item)?.unwrap_or_default();
            let (numbers, protocol) =
                text.split_once('/').map_or((&*text, None), |(numbers, it)| (numbers, Some(it.into())));
            let mut parts = numbers.rsplit(':').map(String::from);
            let inside = parts.next();
            (parts.next(), inside, protocol)
        };
        let inside = inside.unwrap_or_default();
        let ports =
            range(&inside).ok_or_else(|| item.error("has an entry that is not like 80, 8080:80 or 9000-9010"))?;
        if protocol.is_some_and(|protocol| !protocol.eq_ignore_ascii_case("tcp")) {
            service.app.note(format!("not carried over: port {inside}, which is not TCP"));
        } else if service.app.ports.len() + ports.len() > MOST_PORTS {
            service.app.note(format!("not carried over: ports {inside}, for an App has at most {MOST_PORTS}"));
        } else {
            let new: Vec<u16> = ports.filter(|port| !service.app.ports.contains(port)).collect();
            service.app.ports.extend(new);
            published.extend(outside.filter(|port| !port.is_empty()));
        }
    }
    if !published.is_empty() {
        service.app.note(format!(
            "it is at the address that `setpoint get apps` shows, and not at localhost:{}",
            published.join(", ")
        ));
    }
    Ok(())
}

fn range(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|ports| !ports.is_empty() && *ports.start() > 0)
}

/// Adds the ports at which others call an App, or else the one that its image is known for.
pub fn guess_missing(stack: &mut Stack) {
    let texts: Vec<String> = stack.apps.iter().map(settings_of).collect();
    let needed: Vec<String> = stack.apps.iter().flat_map(|app| app.after.clone()).collect();
    for app in stack.apps.iter_mut().filter(|app| !app.is_task()) {
        let Ok(address) =
            Regex::new(&format!(r#"(?m)(?:^|//|[@=,\s"]){}:(\d+)(?:$|[/?,;\s"])"#, regex::escape(&app.name)))
        else {
            continue;
        };
        let called =
            texts.iter().flat_map(|text| address.captures_iter(text)).filter_map(|found| found[1].parse().ok());
        for port in called.filter(|port| *port > 0).take(MOST_PORTS) {
            if !app.ports.contains(&port) && app.ports.len() < MOST_PORTS {
                app.ports.push(port);
            }
        }
        let image = app.fields["image"].str().rsplit('/').next().and_then(|name| name.split([':', '@']).next());
        let usual = USUAL_PORTS.iter().find(|(name, _)| Some(*name) == image).map(|(_, port)| *port);
        // With a command of its own, such an image may be a client.
        let is_server = needed.contains(&app.name) || !app.has("command") && !app.has("args");
        app.ports.extend(usual.filter(|_| app.ports.is_empty() && is_server));
        if app.ports.is_empty() && needed.contains(&app.name) {
            app.note("if others call it by its name, give it a `port`");
        }
    }
}

fn settings_of(app: &App) -> String {
    let words = ["command", "args"].into_iter().filter_map(|field| app.fields.get(field)).map(ToString::to_string);
    app.env.values.iter().map(|(_, value)| value.clone()).chain(words).collect::<Vec<_>>().join("\n")
}
