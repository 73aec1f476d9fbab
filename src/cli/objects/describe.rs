//! `setpoint describe`.

use clap::Args;

use super::description::{Description, last_seen};
use super::selection::Scope;
use crate::cli::Outcome;
use crate::cli::client::Client;
use crate::cli::output::{Output, Painter, Style, Table, age, clean, plain, print_bytes, print_json};
use crate::folder::FILE_ANNOTATION as FILE;
use crate::object::{Map, time, yaml};

const EXAMPLES: &str = "\
Examples:
  setpoint describe deployment/web
  setpoint describe pods -l app=web";

/// Show objects with their conditions, Events, and drift from their files
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Describe {
    /// `KIND [NAME…]` or `KIND/NAME…`
    #[arg(required = true, value_name = "WHAT")]
    words: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    output: Output,
}

impl Describe {
    pub fn run(self, client: &Client) -> Outcome {
        let mut described = Vec::new();
        for (resource, object) in self.scope.resolve(client, &self.words)? {
            described.push(Description::gather(client, &resource, object)?);
        }
        if self.output.is_json() {
            print_json(&described);
        } else if described.is_empty() {
            eprintln!("{}", clean(&self.scope.nothing_found("such objects", true)));
        } else {
            print_bytes(described.iter().map(Description::render).collect::<Vec<_>>().join("\n\n").as_bytes());
        }
        Ok(())
    }
}

impl Description {
    fn render(&self) -> String {
        let painter = Painter::stdout();
        let mut text = self.summary().render(painter);
        let mut section = |title: &str, body: String| {
            text.push_str(&format!("\n{}\n", painter.paint(Style::Bold, clean(title))));
            text.extend(body.lines().map(|line| format!("{}\n", format!("  {line}").trim_end())));
        };
        let mut body: Map = self.object.0.clone();
        body.update("status", |status| drop(status.remove("conditions")));
        body.retain(|field, value| {
            !matches!(field, "apiVersion" | "kind" | "metadata") && value.as_str().is_none() && !value.is_empty()
        });
        for (field, value) in &body {
            let (initial, rest) = field.split_at(field.ceil_char_boundary(1));
            section(&format!("{}{rest}:", initial.to_uppercase()), yaml::render(value));
        }
        if !self.object["status"]["conditions"].is_empty() {
            section("Conditions:", self.conditions().render(painter));
        }
        if !self.drift.is_empty() {
            section(
                "Drift from its file:",
                self.drift.iter().map(|drift| format!("{}\n", clean(drift.str()))).collect(),
            );
        }
        section("Events:", if self.events.is_empty() { "none".into() } else { self.event_table().render(painter) });
        text
    }

    fn summary(&self) -> Table {
        let (object, mut table) = (&self.object, Table::default());
        let mut shown = Vec::new();
        let mut fact = |name: &str, lines: Vec<String>| {
            for (place, line) in lines.into_iter().filter(|line| !line.is_empty()).enumerate() {
                table.styled_row([
                    (if place == 0 { format!("{name}:") } else { String::new() }, Some(Style::Bold)),
                    (line, None),
                ]);
            }
        };
        fact("Name", vec![object.name().into()]);
        fact("Namespace", vec![object.namespace().into()]);
        fact("Kind", vec![format!("{} ({})", object["kind"].str(), object["apiVersion"].str())]);
        if !self.has_effect {
            fact("Note", vec!["this kind is validated and stored, but has no effect in Setpoint".into()]);
        }
        fact("File", Vec::from_iter(object.annotation(FILE).map(String::from)));
        fact(
            "Owned by",
            object.owners().iter().map(|it| format!("{}/{}", it["kind"].str(), it["name"].str())).collect(),
        );
        for (name, field) in [("Labels", "labels"), ("Annotations", "annotations")] {
            let pairs = object.metadata()[field].entries().iter().filter(|(key, _)| key != FILE);
            fact(name, pairs.map(|(key, value)| format!("{key}={}", value.str())).collect());
        }
        fact("Finalizers", object.finalizers().iter().map(plain).collect());
        fact("Deletion due", vec![plain(&object.metadata()["deletionTimestamp"])]);
        for (column, cell) in self.table["columnDefinitions"].items().iter().zip(self.table["rows"][0]["cells"].items())
        {
            shown.push(column["name"].str().to_lowercase());
            if column["name"] != "Name" && cell != "<none>" {
                fact(column["name"].str(), vec![plain(cell)]);
            }
        }
        for (field, value) in object.iter().filter(|(field, _)| !matches!(field.as_str(), "apiVersion" | "kind")) {
            if !shown.contains(&field.to_lowercase()) {
                fact(field, vec![value.str().into()]);
            }
        }
        table
    }

    fn conditions(&self) -> Table {
        let mut table = Table::new(["Type", "Status", "Since", "Reason", "Message"]);
        for condition in self.object["status"]["conditions"].items() {
            let [name, status, reason, message] = ["type", "status", "reason", "message"].map(|it| condition[it].str());
            table.row([name, status, &age(time::parse(&condition["lastTransitionTime"])), reason, message]);
        }
        table
    }

    fn event_table(&self) -> Table {
        let mut table = Table::new(["Type", "Reason", "Age", "From", "Message"]);
        for event in &self.events {
            let when = match event["count"].int() {
                ..=1 => age(last_seen(event)),
                count => format!("{} (x{count})", age(last_seen(event))),
            };
            let source = event["source"]["component"].as_str().unwrap_or(event["reportingComponent"].str());
            let style = (event["type"] == "Warning").then_some(Style::Yellow);
            let cells = [event["type"].str(), event["reason"].str(), &when, source, event["message"].str()];
            table.styled_row(cells.map(|cell| (cell, style)));
        }
        table
    }
}
