//! All there is to say of one object, for `describe` and the dashboard, with no Secret's values.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;

use crate::cli::client::{Client, ClientError, Resource, TABLE};
use crate::folder::FILE_ANNOTATION as FILE;
use crate::kinds::Registry;
use crate::object::{Map, Object, Value, time};

/// It repeats the whole object, a Secret's values included.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// Without a Secret's values.
    pub object: Object,
    pub has_effect: bool,
    pub drift: Vec<Value>,
    /// Oldest first.
    pub events: Vec<Object>,
    /// Its row, as `get` shows it.
    #[serde(skip)]
    pub table: Value,
}

impl Description {
    pub fn gather(client: &Client, resource: &Resource, object: Object) -> Result<Self, ClientError> {
        let about = format!("involvedObject.kind={},involvedObject.name={}", resource.kind, object.name());
        let namespace = Some(object.namespace()).filter(|_| resource.namespaced);
        let mut events = client.list(&Resource::known("v1", "Event"), namespace, &[("fieldSelector", &about)])?;
        events.retain(|event| ["", object.uid(), object.name()].contains(&event["involvedObject"]["uid"].str()));
        events.sort_by_key(|event| (last_seen(event), event.version()));
        let named = [("kind", resource.kind.as_str()), ("namespace", object.namespace()), ("name", object.name())];
        let drift =
            if object.annotation(FILE).is_some() { client.get("/setpoint/v1/drift", &named)? } else { Value::Null };
        Ok(Self {
            has_effect: !Registry::new().find(&resource.api_version, &resource.kind).is_some_and(|kind| kind.is_inert),
            drift: drift.items().iter().map(|drift| drift["difference"].clone()).collect(),
            table: client.get_as(TABLE, &resource.path_of(&object), &[]).unwrap_or_default(),
            events,
            object: without_secrets(object),
        })
    }
}

pub fn last_seen(event: &Object) -> Option<Timestamp> {
    [&event["lastTimestamp"], &event["eventTime"], &event.metadata()["creationTimestamp"]]
        .into_iter()
        .find_map(time::parse)
}

/// Replaces a Secret's values with their sizes.
fn without_secrets(mut object: Object) -> Object {
    object.metadata_mut().remove("managedFields");
    object.metadata_mut().update("annotations", |annotations| drop(annotations.remove(LAST_APPLIED)));
    if object["kind"] == "Secret" {
        let size = |value: &Value| format!("{} bytes", BASE64_STANDARD.decode(value.str()).unwrap_or_default().len());
        let sizes: Map = object["data"].entries().iter().map(|(key, value)| (key, size(value))).collect();
        object.set("data", sizes);
        // Other tools keep their own copies of the object there.
        object
            .metadata_mut()
            .update("annotations", |annotations| annotations.retain(|_, text| !text.str().starts_with('{')));
    }
    object
}
