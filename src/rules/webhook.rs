//! The rules as a cluster's admission webhooks: which requests they need, and the answer to an AdmissionReview.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Rules;
use super::review::{Review, is_built_in, operation_of};
use super::templates::TEMPLATES;
use crate::kinds::Registry;
use crate::object::{KindId, Map, Object, ObjectKey, Value, json};
use crate::script::{KindName, Operation, RuleFunction, Script, plural_of};
use crate::store::{Fault, Refusal, Ruling, Store, Subresource};

/// A kind as a cluster addresses it. Either text may be `*`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub group: String,
    pub plural: String,
    pub is_namespaced: bool,
    has_scale: bool,
}

impl Resource {
    /// A kind that only the cluster knows is taken to be namespaced, and to have the usual plural.
    fn of(name: &KindName, kinds: &Registry) -> Self {
        match kinds.stored().into_iter().find(|kind| name.matches(kind.id)) {
            Some(kind) => Self {
                group: kind.group().into(),
                plural: kind.plural.to_string(),
                is_namespaced: kind.namespaced,
                has_scale: kind.has_scale(),
            },
            None => Self {
                group: name.group.as_deref().unwrap_or("*").into(),
                plural: plural_of(&name.name),
                is_namespaced: true,
                has_scale: true,
            },
        }
    }

    /// Those that the script's rules are for, and apart from them those whose templates they are tried on.
    pub fn all_for(script: &Script, kinds: &Registry) -> [Vec<Self>; 2] {
        let Some(controls) = &script.controls.rules else { return Default::default() };
        if controls.kinds.is_empty() {
            return [
                vec![Self { group: "*".into(), plural: "*".into(), is_namespaced: false, has_scale: true }],
                Vec::new(),
            ];
        }
        let is_tried = |makes| controls.operations.contains(&Operation::Create) && controls.covers(makes);
        let holders =
            TEMPLATES.iter().filter(|it| is_tried(it.makes)).map(|it| Self::of(&KindName::listed(it.holder), kinds));
        [controls.kinds.iter().map(|name| Self::of(name, kinds)).collect(), holders.collect()]
    }
}

/// The `rules` of the webhook that calls this function of these scripts.
pub fn requests(scripts: &[Arc<Script>], function: RuleFunction, kinds: &Registry) -> Vec<Map> {
    let validates = function == RuleFunction::Validate;
    let mut wanted = BTreeMap::<(String, String), BTreeSet<&str>>::new();
    let mut add = |it: &Resource, part: &str, verb| {
        wanted.entry((it.group.clone(), format!("{}{part}", it.plural))).or_default().insert(verb)
    };
    for script in scripts.iter().filter(|script| if validates { script.validate } else { script.mutate }.is_some()) {
        let [own, holders] = Resource::all_for(script, kinds);
        for (resource, operation) in own.iter().flat_map(|it| {
            script.controls.rules.iter().flat_map(|rules| &rules.operations).map(move |operation| (it, operation))
        }) {
            let is_pods = ["pods", "*"].contains(&resource.plural.as_str());
            let requests = match operation {
                Operation::Create => vec![("", "CREATE")],
                Operation::Finalizers => vec![("", "UPDATE")],
                Operation::Status => vec![("", "UPDATE"), ("/status", "UPDATE")],
                Operation::Update if !validates => vec![("", "UPDATE")],
                Operation::Update => {
                    let parts = [
                        ("", true),
                        ("/scale", resource.has_scale),
                        ("/ephemeralcontainers", is_pods),
                        ("/resize", is_pods),
                    ];
                    parts.into_iter().filter(|(_, exists)| *exists).map(|(part, _)| (part, "UPDATE")).collect()
                }
                Operation::Delete if !validates => Vec::new(),
                Operation::Delete => {
                    [("", "DELETE")].into_iter().chain(is_pods.then_some(("/eviction", "CREATE"))).collect()
                }
            };
            requests.into_iter().for_each(|(part, verb)| _ = add(resource, part, verb));
        }
        for holder in holders.iter().filter(|_| validates) {
            ["CREATE", "UPDATE"].into_iter().for_each(|verb| _ = add(holder, "", verb));
        }
    }
    let rule = |((group, resource), verbs): ((String, String), BTreeSet<&str>)| {
        map! { "apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": Vec::from_iter(verbs) }
    };
    wanted.into_iter().map(rule).collect()
}

/// What a request is about: the object's key, and the object before and after, as stored.
struct Subject {
    key: ObjectKey,
    old: Option<Object>,
    new: Option<Object>,
}

impl Subject {
    fn of(store: &Store, request: &Value) -> Result<Self, Refusal> {
        let (resource, given) = (&request["resource"], &request["kind"]);
        let api_version = [resource["group"].str(), resource["version"].str()].join("/");
        let kind = store.kinds().by_plural(api_version.trim_start_matches('/'), resource["resource"].str());
        let id = kind.as_ref().map_or_else(|| KindId::new(given["group"].str(), given["kind"].str()), |kind| kind.id);
        let namespace = if id == KindId::NAMESPACE { "" } else { request["namespace"].str() };
        let key = ObjectKey::new(id, namespace, request["name"].text());
        let stored = |field: &str| {
            let object = Object(request[field].as_map()?.clone());
            Some(kind.as_ref().map_or(object.clone(), |kind| kind.to_stored(object)))
        };
        // These two bring an object of another kind, and a rule is to see what it sees on one machine.
        let (old, new) = match (request["subResource"].str(), &kind) {
            ("eviction", Some(_)) => (store.fetch(&key)?, None),
            ("scale", Some(kind)) => {
                let (old, replicas) = (store.fetch(&key)?, request["object"]["spec"]["replicas"].int());
                let mut new = old.clone();
                new.iter_mut().for_each(|new| kind.set_replicas(new, replicas));
                (old, new)
            }
            _ => (stored("oldObject"), stored("object")),
        };
        Ok(Self { key, old, new })
    }
}

impl Rules {
    /// The `response` to the `request` of an AdmissionReview.
    pub fn answer(&self, store: &Store, function: RuleFunction, request: &Value) -> Map {
        let (mut ruling, mut response) = (Ruling::default(), map! { "uid": &request["uid"] });
        match Subject::of(store, request) {
            Ok(subject) => {
                if let Some(patch) = self.review(store, function, request, subject, &mut ruling) {
                    response.set("patchType", "JSONPatch");
                    response.set("patch", BASE64_STANDARD.encode(json::to_string(&patch)));
                }
            }
            Err(refusal) => {
                ruling.denials.push(Fault::new(&"".into(), "", format!("can't read the object: {refusal}")))
            }
        }
        let texts = |faults: &[Fault]| faults.iter().map(Fault::to_string).collect::<Vec<_>>();
        response.set("allowed", ruling.denials.is_empty());
        response.set(
            "warnings",
            Value::from_iter(texts(&ruling.warnings).iter().map(|text| text.replace(char::is_control, " "))),
        );
        if !ruling.denials.is_empty() {
            response.set(
                "status",
                map! { "code": 403, "reason": "Forbidden", "message": texts(&ruling.denials).join("; ") },
            );
        }
        response
    }

    /// Returns the JSON patch for what was amended.
    fn review(
        &self,
        store: &Store,
        function: RuleFunction,
        request: &Value,
        subject: Subject,
        ruling: &mut Ruling,
    ) -> Option<Value> {
        let Subject { key, old, new } = subject;
        let (object, user) = (new.as_ref().or(old.as_ref())?, request["userInfo"]["username"].str());
        let subresource = Subresource::named(request["subResource"].str()).unwrap_or_default();
        let operation = operation_of(subresource, old.as_ref(), new.as_ref());
        let is_repeat = operation == Operation::Delete && object.is_terminating();
        if is_repeat || user.starts_with("system:") && is_built_in(key.kind, object) {
            return None;
        }
        let writer = request["options"]["fieldManager"].as_str().unwrap_or(user);
        let review = Review { store, kind: key.kind, operation, old: old.as_ref(), writer, is_template: false };
        if function == RuleFunction::Validate {
            self.judge(&review, object, ruling);
            return None;
        }
        // The server picks a generated name only after this, and on one machine a rule always finds a name.
        let (mut amended, is_unnamed) = (object.clone(), object.name().is_empty());
        if is_unnamed {
            amended.metadata_mut().set("name", format!("{}xxxxx", object.metadata()["generateName"].str()));
        }
        self.amend(&review, &mut amended, ruling);
        if is_unnamed {
            amended.metadata_mut().remove("name");
        }
        let sent = request["object"].as_map().filter(|_| !ruling.amendments.is_empty())?;
        let version = store.kinds().find(sent["apiVersion"].str(), sent["kind"].str());
        let amended = version.map_or(amended.clone(), |kind| kind.present(amended));
        let fields: BTreeSet<&str> = sent.keys().chain(amended.keys()).map(|key| key.as_str()).collect();
        let step = |field: &str| {
            let (path, value) = (format!("/{}", field.replace('~', "~0").replace('/', "~1")), &amended[field]);
            if value.is_null() {
                value!({ "op": "remove", "path": path })
            } else {
                value!({ "op": "add", "path": path, "value": value })
            }
        };
        Some(fields.into_iter().filter(|field| sent[*field] != amended[*field]).map(step).collect())
    }
}
