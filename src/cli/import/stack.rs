//! The Stack that an import makes, and the last changes that make it a valid one.

use std::collections::{HashMap, HashSet};

use super::document::Field;
use crate::object::Value;

/// The limits of `stack.rhai` and `app-spec.rhai`.
const MOST_APPS: usize = 200;
pub const MOST_PORTS: usize = 100;
const LONGEST_NAME: usize = 52;

#[derive(Default)]
pub struct Stack {
    pub name: String,
    pub env: Env,
    pub apps: Vec<App>,
    /// What is different from the original, or missing.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Env {
    /// Each a path, and whether the file must exist.
    pub files: Vec<(String, bool)>,
    pub values: Vec<(String, String)>,
}

impl Env {
    pub fn set(&mut self, name: &str, value: String) {
        self.values.retain(|(held, _)| held != name);
        self.values.push((name.into(), value));
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.iter().any(|(held, _)| held == name)
    }
}

#[derive(Default)]
pub struct App {
    /// As the original has it, until the Stack is settled. So are the names in `after`.
    pub name: String,
    pub after: Vec<String>,
    pub ports: Vec<u16>,
    pub env: Env,
    /// All its other fields.
    pub fields: HashMap<&'static str, Value>,
    pub notes: Vec<String>,
}

impl App {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn set(&mut self, field: &'static str, value: impl Into<Value>) {
        self.fields.insert(field, value.into());
    }

    pub fn set_if_given(&mut self, field: &'static str, value: Option<impl Into<Value>>) {
        self.fields.extend(value.map(|value| (field, value.into())));
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields.contains_key(field)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn is_task(&self) -> bool {
        self.has("once") || self.has("schedule")
    }

    /// By its name or its number on Linux. Returns whether an App can be stopped with it.
    pub fn set_stop_signal(&mut self, given: &str) -> bool {
        const SIGNALS: [(&str, &str); 10] = [
            ("HUP", "1"),
            ("INT", "2"),
            ("QUIT", "3"),
            ("ABRT", "6"),
            ("KILL", "9"),
            ("USR1", "10"),
            ("USR2", "12"),
            ("ALRM", "14"),
            ("TERM", "15"),
            ("WINCH", "28"),
        ];
        let given = given.to_uppercase();
        let found = SIGNALS.iter().find(|(name, number)| *number == given || *name == given.trim_start_matches("SIG"));
        self.set_if_given("stopSignal", found.map(|(name, _)| format!("SIG{name}")));
        found.is_some()
    }

    /// A task has none of the fields of a program that keeps running.
    fn trim_task(&mut self) {
        let mut dropped: Vec<&str> =
            ["replicas", "health"].into_iter().filter(|it| self.fields.remove(it).is_some()).collect();
        dropped.extend((!std::mem::take(&mut self.ports).is_empty()).then_some("port"));
        if !dropped.is_empty() {
            self.note(format!("it runs to its end, so it has no {}", dropped.join(" or ")));
        }
    }
}

/// The note for all the keys below `field` that nothing has read.
pub fn unread(field: Field<'_>) -> Option<String> {
    let keys = field.take_unread();
    (!keys.is_empty()).then(|| format!("not carried over: {}", keys.join(", ")))
}

/// A name that suits a Service, a CronJob and a claim.
pub fn label(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let words: Vec<&str> =
        lower.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let prefix = if words.first().is_some_and(|word| word.starts_with(char::is_alphabetic)) { "" } else { "app-" };
    let whole = format!("{prefix}{}", words.join("-"));
    whole[..whole.len().min(LONGEST_NAME)].trim_end_matches('-').into()
}

impl Stack {
    pub fn named(name: &str) -> Self {
        Self { name: label(name), ..Self::default() }
    }

    /// `awaited` are those whose end some other waits for.
    pub fn run_once(&mut self, awaited: &HashSet<String>) {
        let tasks = self.apps.iter_mut().filter(|app| awaited.contains(&app.name) && !app.has("schedule"));
        tasks.for_each(|app| app.set("once", true));
    }

    pub fn settle(&mut self) -> Result<(), String> {
        if !(1..=MOST_APPS).contains(&self.apps.len()) {
            let why = self.notes.iter().map(|note| format!("; {note}")).collect::<String>();
            return Err(format!(
                "it has {} programs to import, and a Stack takes 1 to {MOST_APPS}{why}",
                self.apps.len()
            ));
        }
        let mut originals = HashMap::new();
        for app in &self.apps {
            if let Some(other) = originals.insert(label(&app.name), app.name.clone()) {
                return Err(format!(
                    "`{other}` and `{}` would both be the App {}; rename one",
                    app.name,
                    label(&other)
                ));
            }
        }
        let is_stopped: HashMap<_, _> = self.apps.iter().map(|app| (app.name.clone(), app.has("stopped"))).collect();
        for app in &mut self.apps {
            for other in std::mem::take(&mut app.after) {
                match is_stopped.get(&other) {
                    None => app.note(format!("it does not wait for {other}, which is not in this Stack")),
                    Some(true) if !app.has("stopped") => {
                        app.note(format!("it does not wait for {other}, which is stopped"))
                    }
                    Some(_) if app.after.contains(&label(&other)) => {}
                    Some(_) => app.after.push(label(&other)),
                }
            }
            if label(&app.name) != app.name {
                app.note(format!("it was {}; a program that calls it by that name needs the new one", app.name));
                app.name = label(&app.name);
            }
            if app.is_task() {
                app.trim_task();
            }
        }
        Ok(())
    }
}
