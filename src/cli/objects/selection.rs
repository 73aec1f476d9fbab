//! How commands name objects: `KIND`, `KIND NAME…` or `KIND/NAME…`, within a namespace and a label selector.

use clap::Args;

use crate::cli::Failure;
use crate::cli::client::{Client, Resource};
use crate::cli::output::warn;
use crate::object::Object;

#[derive(Args, Clone)]
pub struct Scope {
    /// The namespace to look in
    #[arg(short, long, default_value = "default", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: String,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only objects with these labels, such as `app=web,tier!=db`
    #[arg(short = 'l', long, value_name = "LABELS", default_value = "", hide_default_value = true)]
    pub selector: String,
}

/// One object, or all of a kind within the scope.
#[derive(Clone)]
pub struct Subject {
    pub resource: Resource,
    pub name: Option<String>,
}

impl Scope {
    pub fn namespace(&self) -> Option<&str> {
        (!self.all_namespaces).then_some(&self.namespace)
    }

    pub fn subjects(&self, client: &Client, words: &[String]) -> Result<Vec<Subject>, Failure> {
        let mut subjects = Vec::new();
        match words {
            [kinds, names @ ..] if !words.iter().any(|word| word.contains('/')) => {
                for kind in kinds.split(',') {
                    for resource in client.resources_named(kind)? {
                        let names = names.iter().cloned().map(Some).chain(names.is_empty().then_some(None));
                        subjects.extend(names.map(|name| Subject { resource: resource.clone(), name }));
                    }
                }
            }
            _ => {
                for word in words {
                    let misfit =
                        || Failure::Usage(format!("{word:?} is not KIND/NAME; name all objects in the same way"));
                    let (kind, name) = word.split_once('/').ok_or_else(misfit)?;
                    subjects.push(Subject { resource: client.resource(kind)?, name: Some(name.into()) });
                }
            }
        }
        // An unset shell variable must not turn one object into all of them.
        if subjects.iter().any(|subject| subject.name.as_deref() == Some("")) {
            return Err(Failure::Usage("a name can't be empty".into()));
        }
        if subjects.iter().any(|subject| subject.name.is_some()) && (self.all_namespaces || !self.selector.is_empty()) {
            return Err(Failure::Usage("an object that is named takes neither --all-namespaces nor --selector".into()));
        }
        Ok(subjects)
    }

    pub fn path(&self, subject: &Subject) -> String {
        subject.resource.path(self.namespace(), subject.name.as_deref())
    }

    /// A named object must exist.
    pub fn objects(&self, client: &Client, subject: &Subject) -> Result<Vec<Object>, Failure> {
        Ok(match &subject.name {
            Some(name) => vec![client.fetch(&subject.resource, &self.namespace, name)?],
            None => client.list(&subject.resource, self.namespace(), &[("labelSelector", &self.selector)])?,
        })
    }

    /// Every object that the words name, with its kind.
    pub fn resolve(&self, client: &Client, words: &[String]) -> Result<Vec<(Resource, Object)>, Failure> {
        let mut found = Vec::new();
        for subject in self.subjects(client, words)? {
            found.extend(self.objects(client, &subject)?.into_iter().map(|object| (subject.resource.clone(), object)));
        }
        Ok(found)
    }

    /// As `resolve`, for a command that needs something to act on and must not take a bare kind for all of it.
    pub fn chosen(&self, client: &Client, words: &[String]) -> Result<Vec<(Resource, Object)>, Failure> {
        if matches!(words, [kind] if !kind.contains('/')) && self.selector.trim().is_empty() {
            return Err(Failure::Usage("name an object, as in deployment/web, or give a kind and --selector".into()));
        }
        let found = self.resolve(client, words)?;
        if found.is_empty() { Err(Failure::new(self.nothing_found("such objects", true))) } else { Ok(found) }
    }

    pub fn nothing_found(&self, what: &str, namespaced: bool) -> String {
        match self.namespace().filter(|_| namespaced) {
            Some(namespace) => format!("no {what} in namespace {namespace}"),
            None => format!("no {what}"),
        }
    }
}

pub fn warn_if_controlled(changed: &Object) {
    if let Some(owner) = changed.controller() {
        let owner = format!("{}/{}", owner["kind"].str().to_lowercase(), owner["name"].str());
        warn(format_args!("{owner} controls this object and may undo the change; change that instead"));
    }
}

impl Subject {
    /// For a watch of the collection.
    pub fn field_selector(&self) -> String {
        self.name.as_ref().map_or(String::new(), |name| format!("metadata.name={name}"))
    }
}
