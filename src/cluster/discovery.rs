//! Teaches the store the kinds that the cluster has beyond the built-in ones.
//!
//! Discovery needs no rights, but gives no schemas. So each such kind starts as one that takes any field, and gets its
//! real definition when it is first read, if that may be read.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::cache::adopt;
use super::connection::Connection;
use super::request::{self, Request};
use crate::object::{KindId, Object, Value};
use crate::store::{Author, Refusal, Store};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
pub const INTERVAL: Duration = Duration::from_secs(15);

/// The stand-in definitions.
#[derive(Default)]
pub struct Discovered(Mutex<HashMap<KindId, Object>>);

impl Discovered {
    pub async fn keep_fresh(self: Arc<Self>, connection: Connection, store: Store) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            if let Err(refusal) = self.refresh(&connection, &store).await {
                tracing::debug!("can't look for new kinds: {refusal}");
            }
        }
    }

    pub async fn refresh(&self, connection: &Connection, store: &Store) -> Result<(), Refusal> {
        let groups = connection.read(&Request { accept: AGGREGATED, ..Request::get("/apis".into()) }).await?;
        let served: HashMap<KindId, Object> = groups["items"].items().iter().flat_map(stand_ins).collect();
        let mut known = self.0.lock();
        known.retain(|id, definition| {
            let is_real = store.find(KindId::CUSTOM_RESOURCE_DEFINITION, "", definition.name()).is_some();
            if !is_real && !served.contains_key(id) {
                store.kinds().redefine(Some(definition), None);
            }
            !is_real && served.contains_key(id)
        });
        for (id, definition) in served {
            let version = format!("{}/{}", id.group(), definition["spec"]["versions"][0]["name"].str());
            if store.kinds().by_id(id).is_none() && store.kinds().find(&version, id.name()).is_none() {
                store.kinds().redefine(None, Some(&definition));
                known.insert(id, definition);
            }
        }
        Ok(())
    }

    pub async fn sharpen(&self, connection: &Connection, store: &Store, id: KindId) {
        let Some(name) = self.0.lock().get(&id).map(|definition| definition.name().to_owned()) else { return };
        let Ok(definitions) = store.kind(KindId::CUSTOM_RESOURCE_DEFINITION) else { return };
        if store.find(definitions.id, "", &name).is_none()
            && let Ok(reply) = connection.exchange(&Request::get(request::path(&definitions, "", &name))).await
        {
            let definition = adopt(&definitions, reply.body);
            store.mirror(&definition.key(definitions.id), Some(definition), &Author::someone_else());
        }
    }
}

/// A definition for each kind of the group that can be watched. Versions come in order of preference.
fn stand_ins(group: &Value) -> HashMap<KindId, Object> {
    let (name, mut found) = (group["metadata"]["name"].str(), HashMap::<KindId, Object>::default());
    for version in group["versions"].items() {
        let can_be_watched = |resource: &&Value| resource["verbs"].items().iter().any(|verb| verb == "watch");
        for resource in version["resources"].items().iter().filter(can_be_watched) {
            let (kind, plural) = (resource["responseKind"]["kind"].str(), resource["resource"].str());
            let definition = found.entry(KindId::new(name, kind)).or_insert_with(|| {
                let names = map! { "kind": kind, "plural": plural, "singular": &resource["singularResource"], "shortNames": &resource["shortNames"] };
                let spec = map! { "group": name, "scope": &resource["scope"], "names": names };
                Object(map! { "metadata": { "name": format!("{plural}.{name}") }, "spec": spec })
            });
            let has_status = !resource["subresources"].item_with("subresource", "status").is_null();
            let versions = definition.child("spec").entry("versions").list_mut();
            versions.push(value!({
                "name": &version["version"],
                "served": true,
                "storage": versions.is_empty(),
                "subresources": { "status": has_status.then(|| map! {}) },
                "schema": { "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } },
            }));
        }
    }
    found
}
