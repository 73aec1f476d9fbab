//! Kinds as a client knows them: from discovery, by any of the names that people type.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Client, ClientError};
use crate::api::root;
use crate::object::{Object, Str, Value, nearest};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

#[derive(Clone, PartialEq, Debug)]
pub struct Resource {
    pub api_version: Str,
    pub kind: Str,
    pub plural: Str,
    pub namespaced: bool,
    short_names: Vec<Str>,
    categories: Vec<Str>,
}

impl Resource {
    /// A namespaced kind that every daemon has, which needs no discovery.
    pub fn known(api_version: &str, kind: &str) -> Self {
        let plural = format!("{}s", kind.to_lowercase()).into();
        let (short_names, categories) = Default::default();
        Self { api_version: api_version.into(), kind: kind.into(), plural, namespaced: true, short_names, categories }
    }

    pub fn pods() -> Self {
        Self::known("v1", "Pod")
    }

    fn discovered(api_version: &str, entry: &Value) -> Self {
        let names = |field: &str| entry[field].items().iter().map(Value::text).collect();
        Self {
            api_version: api_version.into(),
            kind: entry["kind"].text(),
            plural: entry["name"].text(),
            namespaced: entry["namespaced"].is_true(),
            short_names: names("shortNames"),
            categories: names("categories"),
        }
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// With no namespace, the collection spans all of them.
    pub fn path(&self, namespace: Option<&str>, name: Option<&str>) -> String {
        let escape = |segment| utf8_percent_encode(segment, ESCAPED);
        let scope = namespace.filter(|_| self.namespaced).map(|namespace| format!("/namespaces/{}", escape(namespace)));
        let name = name.map(|name| format!("/{}", escape(name)));
        format!("/{}{}/{}{}", root(&self.api_version), scope.unwrap_or_default(), self.plural, name.unwrap_or_default())
    }

    pub fn path_of(&self, object: &Object) -> String {
        self.path(Some(object.namespace()), Some(object.name()))
    }

    /// `deployment/web`, which any command takes back.
    pub fn label(&self, name: &str) -> String {
        format!("{}/{name}", self.kind.to_lowercase())
    }

    /// `deploy`, `Deployment`, `deployments.apps` and so on.
    fn answers_to(&self, typed: &str) -> bool {
        let (name, group) = typed.split_once('.').map_or((typed, None), |(name, group)| (name, Some(group)));
        let mut names = [&self.kind, &self.plural].into_iter().chain(&self.short_names);
        names.any(|known| known.eq_ignore_ascii_case(name)) && group.is_none_or(|group| group == self.group())
    }
}

impl Client {
    /// Every kind that can be listed, in its preferred version.
    pub fn resources(&self) -> Result<Vec<Resource>, ClientError> {
        self.discover(|_| false)
    }

    /// The kind of an entry in `ownerReferences`.
    pub fn resource_of(&self, reference: &Value) -> Result<Resource, ClientError> {
        let group = reference["apiVersion"].str().split_once('/').map_or("", |(group, _)| group);
        self.resource(&format!("{}.{group}", reference["kind"].str()))
    }

    pub fn resource(&self, typed: &str) -> Result<Resource, ClientError> {
        let seen = self.discover(|resource| resource.answers_to(typed))?;
        seen.last().filter(|last| last.answers_to(typed)).cloned().ok_or_else(|| {
            let plurals = seen.iter().map(|resource| resource.plural.as_str());
            ClientError::UnknownKind {
                name: typed.into(),
                meant: nearest(&typed.to_lowercase(), plurals).map(String::from),
            }
        })
    }

    /// The kind of the likeliest object with this name.
    pub fn resource_by_name(&self, namespace: &str, name: &str) -> Result<Option<Resource>, ClientError> {
        let found = match self.get("/setpoint/v1/names", &[("namespace", namespace), ("name", name)]) {
            // A daemon of the first release has no such route.
            Err(error) if error.is_not_found() => return Ok(None),
            found => found?,
        };
        found
            .items()
            .first()
            .map(|it| self.resource(&format!("{}.{}", it["kind"].str(), it["group"].str())))
            .transpose()
    }

    /// The one kind of this name, or else the kinds in a category such as `all`.
    pub fn resources_named(&self, typed: &str) -> Result<Vec<Resource>, ClientError> {
        self.resource(typed).map(|resource| vec![resource]).or_else(|error| {
            let mut members = self.resources()?;
            members.retain(|resource| resource.categories.iter().any(|category| category == typed));
            if members.is_empty() { Err(error) } else { Ok(members) }
        })
    }

    /// The kinds up to and including the first that `is_last` accepts.
    fn discover(&self, is_last: impl Fn(&Resource) -> bool) -> Result<Vec<Resource>, ClientError> {
        let groups = self.get("/apis", &[])?;
        let versions = groups["groups"].items().iter().flat_map(|group| group["versions"].items());
        let mut seen: Vec<Resource> = Vec::new();
        for api_version in std::iter::once("v1").chain(versions.map(|version| version["groupVersion"].str())) {
            for entry in self.get(&format!("/{}", root(api_version)), &[])?["resources"].items() {
                let resource = Resource::discovered(api_version, entry);
                let is_known =
                    seen.iter().any(|known| known.plural == resource.plural && known.group() == resource.group());
                if is_known || !entry["verbs"].items().iter().any(|verb| verb == "list") {
                    continue;
                }
                let ends = is_last(&resource);
                seen.push(resource);
                if ends {
                    return Ok(seen);
                }
            }
        }
        Ok(seen)
    }
}
