//! How commands name objects: `NAME…`, `KIND`, `KIND NAME…` or `KIND/NAME…`, within a namespace and a label selector.

use clap::Args;

use crate::cli::Failure;
use crate::cli::client::{Client, Resource};
use crate::cli::output::warn;
use crate::object::{Object, nearest};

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

    fn by_name(&self, client: &Client, name: &str) -> Result<Option<Subject>, Failure> {
        Ok(client
            .resource_by_name(&self.namespace, name)?
            .map(|resource| Subject { resource, name: Some(name.into()) }))
    }

    /// `NAME` or `KIND/NAME`.
    pub fn one(&self, client: &Client, word: &str) -> Result<Subject, Failure> {
        if let Some((kind, name)) = word.split_once('/') {
            return Ok(Subject { resource: client.resource(kind)?, name: Some(name.into()) });
        }
        self.by_name(client, word)?.ok_or_else(|| {
            let known = client.get("/setpoint/v1/names", &[("namespace", &self.namespace)]).unwrap_or_default();
            let meant = nearest(word, known.items().iter().map(|it| it["name"].str()))
                .map(|it| format!("; did you mean {it}?"));
            let message =
                format!("nothing in namespace {} is named {word:?}{}", self.namespace, meant.unwrap_or_default());
            if client.resource(word).is_ok() {
                Failure::Usage(format!("{word:?} is a kind; name each object as NAME or KIND/NAME"))
            } else {
                Failure::new(message)
            }
        })
    }

    pub fn subjects(&self, client: &Client, words: &[String]) -> Result<Vec<Subject>, Failure> {
        let (mut subjects, is_kind) =
            (Vec::new(), |word: &str| word.contains(',') || client.resources_named(word).is_ok());
        let is_name = |word: &str| !word.is_empty() && !word.contains('/');
        match words {
            [first, ..] if is_name(first) && !is_kind(first) && self.by_name(client, first)?.is_some() => {
                subjects = words.iter().map(|word| self.one(client, word)).collect::<Result<_, _>>()?;
            }
            [kinds, names @ ..] if !words.iter().any(|word| word.contains('/')) => {
                for kind in kinds.split(',') {
                    for resource in client.resources_named(kind)? {
                        let names = names.iter().cloned().map(Some).chain(names.is_empty().then_some(None));
                        subjects.extend(names.map(|name| Subject { resource: resource.clone(), name }));
                    }
                }
            }
            _ => subjects = words.iter().map(|word| self.one(client, word)).collect::<Result<_, _>>()?,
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
        if let [word] = words
            && !word.contains('/')
            && self.selector.trim().is_empty()
        {
            let is_kind = word.is_empty() || word.contains(',') || client.resources_named(word).is_ok();
            if is_kind || self.all_namespaces {
                return Err(Failure::Usage(
                    "name an object, as in deployment/web, or give a kind and --selector".into(),
                ));
            }
            let subject = self.one(client, word)?;
            return Ok(vec![(subject.resource.clone(), client.fetch(&subject.resource, &self.namespace, word)?)]);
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
