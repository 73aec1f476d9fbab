//! `setpoint get`.

use std::io::IsTerminal;

use clap::Args;

use super::json_template::Template;
use super::selection::{Scope, Subject};
use crate::cli::client::{Client, JSON, TABLE};
use crate::cli::output::{Style, Table, clean, clean_lines, plain, print_bytes, print_json, print_line, print_yaml};
use crate::cli::{Failure, Outcome};
use crate::object::{Object, Value};

const EXAMPLES: &str = "\
Examples:
  setpoint get pods                      The Pods of the default namespace
  setpoint get apps                      Each App, with the URL to open
  setpoint get deploy,svc -A             Two kinds, in every namespace
  setpoint get deployment web -o yaml    One object in full
  setpoint get web -o jsonpath='{.status.url}'
  setpoint get pods -l app=web -w        Follow changes";

/// List objects, or show them in full
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Get {
    /// `NAME…`, `KIND [NAME…]` or `KIND/NAME…`; `all` stands for the workloads and Services
    #[arg(required = true, value_name = "WHAT")]
    words: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Only objects with these fields, such as `status.phase=Running`
    #[arg(long, value_name = "FIELDS")]
    field_selector: Option<String>,
    /// How to show them: wide, json, yaml, name or jsonpath=TEMPLATE [default: a table]
    #[arg(short, long, value_name = "FORMAT", value_parser = Format::parse)]
    output: Option<Format>,
    /// Go on to print each change
    #[arg(short, long)]
    watch: bool,
}

#[derive(Clone)]
enum Format {
    Json,
    Yaml,
    Wide,
    Name,
    JsonPath(Template),
}

impl Format {
    fn parse(text: &str) -> Result<Self, String> {
        match text {
            "json" => Ok(Self::Json),
            "yaml" => Ok(Self::Yaml),
            "wide" => Ok(Self::Wide),
            "name" => Ok(Self::Name),
            _ => Template::parse(
                text.strip_prefix("jsonpath=").ok_or("give wide, json, yaml, name or jsonpath=TEMPLATE")?,
            )
            .map(Self::JsonPath),
        }
    }
}

impl Get {
    pub fn run(self, client: &Client) -> Outcome {
        let subjects = self.scope.subjects(client, &self.words)?;
        match &subjects[..] {
            [subject] if self.watch => self.follow(client, subject),
            _ if self.watch => Err(Failure::Usage("--watch follows one kind, or one object".into())),
            _ if self.is_tabular() => self.print_tables(client, &subjects),
            _ => self.print_objects(client, &subjects),
        }
    }

    fn is_tabular(&self) -> bool {
        matches!(self.output, None | Some(Format::Wide))
    }

    fn accept(&self) -> &'static str {
        if self.is_tabular() { TABLE } else { JSON }
    }

    fn read(&self, client: &Client, subject: &Subject) -> Result<Value, Failure> {
        let fields = self.field_selector.as_deref().unwrap_or("");
        let selectors = [("labelSelector", self.scope.selector.as_str()), ("fieldSelector", fields)];
        Ok(client.get_as(self.accept(), &self.scope.path(subject), &selectors)?)
    }

    fn print_objects(&self, client: &Client, subjects: &[Subject]) -> Outcome {
        let mut items = Vec::new();
        for subject in subjects {
            let read = self.read(client, subject)?;
            let found = if subject.name.is_some() { std::slice::from_ref(&read) } else { read["items"].items() };
            match self.output {
                Some(Format::Name) => found.iter().for_each(|object| self.print_object(subject, object)),
                _ => items.extend(found.iter().map(without_bookkeeping)),
            }
        }
        match (subjects, &items[..]) {
            _ if matches!(self.output, Some(Format::Name)) => {}
            ([subject], [object]) if subject.name.is_some() => self.print_object(subject, object),
            _ => self.print_object(&subjects[0], &value!({ "apiVersion": "v1", "kind": "List", "items": items })),
        }
        Ok(())
    }

    fn print_object(&self, subject: &Subject, object: &Value) {
        match &self.output {
            Some(Format::JsonPath(template)) => {
                let text = template.render(object);
                // What a program reads is exact. A prompt starts a line of its own.
                match std::io::stdout().is_terminal() {
                    true => print_line(clean_lines(text.strip_suffix('\n').unwrap_or(&text))),
                    false => print_bytes(text.as_bytes()),
                }
            }
            Some(Format::Json) => print_json(object),
            Some(Format::Yaml) => print_yaml(object),
            _ => print_line(clean(&subject.resource.label(object["metadata"]["name"].str()))),
        }
    }

    fn print_tables(&self, client: &Client, subjects: &[Subject]) -> Outcome {
        let kinds: Vec<&[Subject]> = subjects.chunk_by(|a, b| a.resource == b.resource).collect();
        let mut printed = false;
        for same_kind in &kinds {
            let mut listing = None;
            for subject in *same_kind {
                let read = self.read(client, subject)?;
                if !read["rows"].is_empty() {
                    listing.get_or_insert_with(|| self.listing(subject, &read, kinds.len() > 1)).add(&read);
                }
            }
            if let Some(mut listing) = listing {
                if std::mem::replace(&mut printed, true) {
                    print_line("");
                }
                listing.table.print();
            }
        }
        if !printed {
            let what = if let [subject] = subjects { &subject.resource.plural } else { "objects" };
            eprintln!("{}", clean(&self.scope.nothing_found(what, subjects[0].resource.namespaced)));
        }
        Ok(())
    }

    fn follow(&self, client: &Client, subject: &Subject) -> Outcome {
        let path = subject.resource.path(self.scope.namespace(), None);
        let fields = self.field_selector.clone().filter(|_| subject.name.is_none()).unwrap_or(subject.field_selector());
        let selectors = [("labelSelector", self.scope.selector.as_str()), ("fieldSelector", &fields)];
        let present = client.get_as(self.accept(), &path, &selectors)?;
        let mut listing = self.is_tabular().then(|| self.listing(subject, &present, false));
        let mut show = |read: &Value| match &mut listing {
            Some(_) if read["rows"].is_empty() => {}
            Some(listing) => {
                listing.add(read);
                listing.table.print();
            }
            None => {
                if matches!(self.output, Some(Format::Yaml)) {
                    print_line("---");
                }
                self.print_object(subject, &without_bookkeeping(read));
            }
        };
        if self.is_tabular() {
            show(&present)
        } else {
            present["items"].items().iter().for_each(&mut show)
        }
        let from = [("resourceVersion", present["metadata"]["resourceVersion"].str())];
        for event in client.watch(self.accept(), &path, &[&selectors[..], &from].concat())? {
            let (_, object): (_, Object) = event?;
            show(&object.into());
        }
        Err(Failure::new("the daemon ended the watch"))
    }

    fn listing(&self, subject: &Subject, read: &Value, names_kind: bool) -> Listing {
        let definitions = read["columnDefinitions"].items().iter().enumerate();
        let shown = definitions
            .filter(|(_, column)| column["priority"].int() == 0 || matches!(self.output, Some(Format::Wide)));
        let columns: Vec<(usize, String)> = shown.map(|(place, column)| (place, column["name"].str().into())).collect();
        let names_namespace = self.scope.all_namespaces && subject.resource.namespaced;
        let headings = columns.iter().map(|(_, name)| name.as_str());
        Listing {
            table: Table::new(names_namespace.then_some("Namespace").into_iter().chain(headings)),
            prefix: if names_kind { subject.resource.label("") } else { String::new() },
            columns,
            names_namespace,
        }
    }
}

/// One kind's table.
struct Listing {
    table: Table,
    /// Each shown column's place among the server's, and its name.
    columns: Vec<(usize, String)>,
    prefix: String,
    names_namespace: bool,
}

impl Listing {
    fn add(&mut self, read: &Value) {
        for row in read["rows"].items() {
            let namespace =
                self.names_namespace.then(|| (row["object"]["metadata"]["namespace"].str().to_owned(), None));
            let cells = self.columns.iter().map(|(place, column)| match (column.as_str(), &row["cells"][*place]) {
                ("Name", name) => (format!("{}{}", self.prefix, name.str()), None),
                ("Status" | "Type", Value::Str(text)) => (text.to_string(), colour_of(text)),
                (_, other) => (plain(other), None),
            });
            self.table.styled_row(namespace.into_iter().chain(cells));
        }
    }
}

fn colour_of(status: &str) -> Option<Style> {
    match status {
        "Running" | "Ready" | "Active" | "Bound" | "Complete" | "Completed" => Some(Style::Green),
        "Pending" | "Terminating" | "ContainerCreating" | "Warning" => Some(Style::Yellow),
        _ if ["Err", "BackOff", "Failed", "OOM", "NotReady"].iter().any(|sign| status.contains(sign)) => {
            Some(Style::Red)
        }
        _ => None,
    }
}

/// Drops `managedFields`, which is longer than the object and rarely what a reader wants.
fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    object.map_mut().child("metadata").remove("managedFields");
    object
}
