//! The documents from which clients learn what the server is and which kinds it has.

use super::reviews;
use crate::kinds::{Kind, Registry};
use crate::linux::system;
use crate::object::{KindId, Map, Str, Value};

const MINOR: &str = "34";

const EVERY_VERB: &[&str] = &["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
const REVISE: &[&str] = &["get", "patch", "update"];
const CONNECT: &[&str] = &["create", "get"];
const CREATE: &[&str] = &["create"];

pub struct Offered {
    pub name: &'static str,
    verbs: &'static [&'static str],
    /// The API version and kind of its bodies, where they are not those of the object.
    speaks: Option<(&'static str, &'static str)>,
    on: fn(&Kind) -> bool,
}

fn is_pod(kind: &Kind) -> bool {
    kind.id == KindId::POD
}

#[rustfmt::skip]
const SUBRESOURCES: &[Offered] = &[
    Offered { name: "approval", verbs: REVISE, speaks: None, on: |kind| kind.group() == "certificates.k8s.io" },
    Offered { name: "attach", verbs: CONNECT, speaks: Some(("v1", "PodAttachOptions")), on: is_pod },
    Offered { name: "binding", verbs: CREATE, speaks: Some(("v1", "Binding")), on: is_pod },
    Offered { name: "ephemeralcontainers", verbs: REVISE, speaks: None, on: is_pod },
    Offered { name: "eviction", verbs: CREATE, speaks: Some(("policy/v1", "Eviction")), on: is_pod },
    Offered { name: "exec", verbs: CONNECT, speaks: Some(("v1", "PodExecOptions")), on: is_pod },
    Offered { name: "finalize", verbs: &["update"], speaks: None, on: |kind| kind.id == KindId::NAMESPACE },
    Offered { name: "log", verbs: &["get"], speaks: None, on: is_pod },
    Offered { name: "portforward", verbs: CONNECT, speaks: Some(("v1", "PodPortForwardOptions")), on: is_pod },
    Offered { name: "resize", verbs: REVISE, speaks: None, on: is_pod },
    Offered { name: "scale", verbs: REVISE, speaks: Some(("autoscaling/v1", "Scale")), on: Kind::has_scale },
    Offered { name: "status", verbs: REVISE, speaks: None, on: |kind| kind.has_status },
    Offered {
        name: "token", verbs: CREATE, speaks: Some(("authentication.k8s.io/v1", "TokenRequest")),
        on: |kind| kind.id == KindId::SERVICE_ACCOUNT,
    },
];

pub fn subresources(kind: &Kind) -> impl Iterator<Item = &'static Offered> {
    SUBRESOURCES.iter().filter(|offered| (offered.on)(kind))
}

/// The group, which is empty for the core one, and the version.
pub fn split(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

pub fn version() -> Value {
    value!({
        "major": "1",
        "minor": MINOR,
        "gitVersion": format!("v1.{MINOR}.0+setpoint-{}", env!("CARGO_PKG_VERSION")),
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("linux/{}", system::architecture()),
    })
}

pub fn core_versions(host: &str) -> Value {
    value!({
        "kind": "APIVersions",
        "versions": ["v1"],
        "serverAddressByClientCIDRs": [{ "clientCIDR": "0.0.0.0/0", "serverAddress": host }],
    })
}

/// Every group but the core one, each with its API versions, the preferred one first.
fn versions_by_group(kinds: &Registry) -> Vec<(String, Vec<Str>)> {
    let mut groups: Vec<(String, Vec<Str>)> = Vec::new();
    let stored = kinds.served().into_iter().map(|kind| kind.api_version.clone());
    for api_version in stored.chain(reviews::ALL.iter().map(|review| review.api_version.into())) {
        let (group, _) = split(&api_version);
        match groups.iter_mut().find(|(name, _)| name == group) {
            Some((_, versions)) if !versions.contains(&api_version) => versions.push(api_version),
            None if !group.is_empty() => groups.push((group.to_owned(), vec![api_version])),
            _ => {}
        }
    }
    // Clients give a bare name to the first group that has it.
    groups.sort_by_key(|(name, _)| name == crate::kinds::OWN_GROUP);
    groups
}

fn describe_group(name: &str, api_versions: &[Str]) -> Map {
    let describe = |api_version: &Str| value!({ "groupVersion": api_version, "version": split(api_version).1 });
    let versions: Value = api_versions.iter().map(describe).collect();
    map! { "name": name, "preferredVersion": &versions[0], "versions": versions }
}

pub fn groups(kinds: &Registry) -> Value {
    let groups: Value =
        versions_by_group(kinds).iter().map(|(name, versions)| describe_group(name, versions)).collect();
    value!({ "apiVersion": "v1", "kind": "APIGroupList", "groups": groups })
}

pub fn group(kinds: &Registry, name: &str) -> Option<Value> {
    let (_, versions) = versions_by_group(kinds).into_iter().find(|(group, _)| group == name)?;
    let mut group = describe_group(name, &versions);
    group.set("apiVersion", "v1");
    group.set("kind", "APIGroup");
    Some(group.into())
}

pub fn resources(kinds: &Registry, api_version: &str) -> Option<Value> {
    let mut entries = Vec::new();
    for kind in kinds.served().iter().filter(|kind| kind.api_version == api_version) {
        let verbs = if kind.is_computed { &["get", "list"] } else { EVERY_VERB };
        let mut main = entry(&kind.plural, &kind.name, kind.namespaced, verbs);
        main.set("singularName", &kind.singular);
        for (field, names) in [("shortNames", &kind.short_names), ("categories", &kind.categories)] {
            main.set_or_remove(field, (!names.is_empty()).then(|| names.clone()));
        }
        entries.push(main);
        for offered in subresources(kind) {
            let mut sub =
                entry(&format!("{}/{}", kind.plural, offered.name), &kind.name, kind.namespaced, offered.verbs);
            if let Some((spoken, name)) = offered.speaks {
                sub.set("kind", name);
                if let Some((group, version)) = spoken.split_once('/') {
                    sub.set("group", group);
                    sub.set("version", version);
                }
            }
            entries.push(sub);
        }
    }
    let reviews = reviews::ALL.iter().filter(|review| review.api_version == api_version);
    entries.extend(reviews.map(|review| entry(review.plural, review.kind, false, CREATE)));
    (!entries.is_empty()).then(
        || value!({ "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": entries }),
    )
}

fn entry(name: &str, kind: &str, namespaced: bool, verbs: &[&str]) -> Map {
    map! { "name": name, "singularName": "", "kind": kind, "namespaced": namespaced, "verbs": verbs.to_vec() }
}
