//! Which Pods a word such as `web-7d9c5-x2kq4`, `deployment/web` or `app/shop` stands for.

use std::collections::HashMap;

use crate::cli::Failure;
use crate::cli::client::{Client, Resource};
use crate::object::{Object, Selector, Str};

/// What a name with no kind may mean, in order. An App or a Stack comes second.
const USUAL_KINDS: [(&str, &str); 6] = [
    ("v1", "Pod"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
];

pub enum Pods {
    One(Object),
    /// By a label selector, which may be empty.
    Labelled(String),
    /// Whatever descends from one object.
    Descended(Lineage),
}

pub struct Lineage {
    /// Whether each owner met so far is, or descends from, the ancestor.
    descends: HashMap<Str, bool>,
}

impl Pods {
    pub fn named(client: &Client, namespace: &str, word: &str) -> Result<Self, Failure> {
        let (kind, name) = word.split_once('/').map_or((None, word), |(kind, name)| (Some(kind), name));
        if name.is_empty() {
            return Err(Failure::Usage("a name can't be empty".into()));
        }
        let (resource, object) = match kind {
            Some(kind) => {
                let resource = client.resource(kind)?;
                let object = client.fetch(&resource, namespace, name)?;
                (resource, object)
            }
            None => by_name_alone(client, namespace, name)?,
        };
        Ok(match resource.kind.as_str() {
            "Pod" => Self::One(object),
            "Service" if !object["spec"]["selector"].is_empty() => {
                Self::Labelled(Selector::from_labels(&object["spec"]["selector"]).to_string())
            }
            _ => Self::Descended(Lineage { descends: HashMap::from([(object.uid().into(), true)]) }),
        })
    }

    pub fn selector(&self) -> String {
        if let Self::Labelled(selector) = self { selector.clone() } else { String::new() }
    }

    /// Whether a Pod that the selector let through is one of these.
    pub fn includes(&mut self, client: &Client, pod: &Object) -> bool {
        match self {
            Self::One(one) => one.uid() == pod.uid(),
            Self::Labelled(_) => true,
            Self::Descended(lineage) => lineage.includes(client, pod),
        }
    }

    pub fn list(&mut self, client: &Client, namespace: Option<&str>) -> Result<Vec<Object>, Failure> {
        if let Self::One(pod) = self {
            return Ok(vec![pod.clone()]);
        }
        let mut pods = client.list(&Resource::pods(), namespace, &[("labelSelector", &self.selector())])?;
        pods.retain(|pod| self.includes(client, pod));
        Ok(pods)
    }
}

fn by_name_alone(client: &Client, namespace: &str, name: &str) -> Result<(Resource, Object), Failure> {
    let [pod, others @ ..] = USUAL_KINDS.map(|(api_version, kind)| Resource::known(api_version, kind));
    let owner = client.resource_by_name(namespace, name)?.filter(|resource| resource.group() == "setpoint.local");
    for resource in [pod].into_iter().chain(owner).chain(others) {
        if let Some(object) = client.find(&resource, namespace, name)? {
            return Ok((resource, object));
        }
    }
    Err(Failure::new(format!(
        "no Pod or workload in namespace {namespace} is named {name:?}; `setpoint get all` lists them"
    )))
}

impl Lineage {
    fn includes(&mut self, client: &Client, object: &Object) -> bool {
        object.owners().iter().any(|owner| {
            let uid = owner["uid"].text();
            if let Some(verdict) = self.descends.get(&uid) {
                return *verdict;
            }
            // Set first, so that a cycle of owners ends.
            self.descends.insert(uid.clone(), false);
            let resource = client.resource_of(owner);
            let parent = resource.and_then(|resource| client.fetch(&resource, object.namespace(), owner["name"].str()));
            let verdict = parent.is_ok_and(|parent| self.includes(client, &parent));
            self.descends.insert(uid, verdict);
            verdict
        })
    }
}
