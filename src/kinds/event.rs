//! Events. They are stored in the core group's form, which events.k8s.io shows under other field names.

use jiff::Timestamp;

use super::catalog::Conversion;
use super::check::Cursor;
use super::columns::{Cell, since};
use super::names;
use super::rules::{DEFAULT_RULES, Rules};
use crate::object::{Object, Value, time};

const EVENT: Rules = Rules {
    name: names::path_segment,
    hides_name: true,
    validate,
    columns: &[
        ("Last Seen", Cell::Timed(last_seen)),
        ("Type", Cell::Text("type", "")),
        ("Reason", Cell::Text("reason", "")),
        ("Object", Cell::Computed(subject)),
        ("Message", Cell::Computed(|event| event["message"].str().trim().into())),
    ],
    wide_columns: &[
        ("Subobject", Cell::Text("involvedObject.fieldPath", "")),
        ("Source", Cell::Computed(source)),
        ("First Seen", Cell::Timed(|event, now| first_age([&event["firstTimestamp"], &event["eventTime"]], now))),
        ("Count", Cell::Counted(|event| event["series"]["count"].int().max(event["count"].int()).max(1) as usize)),
    ],
    ..DEFAULT_RULES
};

pub static CORE: Rules = Rules {
    selectable: &[
        "involvedObject.kind",
        "involvedObject.namespace",
        "involvedObject.name",
        "involvedObject.uid",
        "involvedObject.apiVersion",
        "involvedObject.resourceVersion",
        "involvedObject.fieldPath",
        "reason",
        "reportingComponent",
        "source=source.component",
        "type",
    ],
    ..EVENT
};

pub static STRUCTURED: Rules = Rules {
    name: names::dns_subdomain,
    validate: validate_structured,
    selectable: &[
        "regarding.kind=involvedObject.kind",
        "regarding.namespace=involvedObject.namespace",
        "regarding.name=involvedObject.name",
        "regarding.uid=involvedObject.uid",
        "regarding.apiVersion=involvedObject.apiVersion",
        "regarding.resourceVersion=involvedObject.resourceVersion",
        "regarding.fieldPath=involvedObject.fieldPath",
        "reason",
        "reportingController=reportingComponent",
        "type",
    ],
    ..EVENT
};

/// A field's name in events.k8s.io, and as it is stored.
const RENAMED: [(&str, &str); 7] = [
    ("regarding", "involvedObject"),
    ("note", "message"),
    ("reportingController", "reportingComponent"),
    ("deprecatedSource", "source"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
    ("deprecatedCount", "count"),
];

pub static FROM_STRUCTURED: Conversion = Conversion {
    stored_as: "v1",
    stored_type: "core.v1.Event",
    to_stored: |event| {
        RENAMED.iter().for_each(|(from, to)| rename(event, from, to));
        if event["action"].is_empty() && Some(&event["eventTime"]) == stand_in_time(event).as_ref() {
            event.remove("eventTime");
        }
    },
    present: |event| {
        if let Some(time) = stand_in_time(event) {
            event.set_default("eventTime", time);
        }
        RENAMED.iter().for_each(|(to, from)| rename(event, from, to));
        event.retain(|_, value| value.as_str() != Some(""));
    },
};

/// A core Event need not have an `eventTime`, but typed clients refuse a whole list in which one lacks it.
fn stand_in_time(event: &Object) -> Option<Value> {
    let first = time::parse(&event["firstTimestamp"]).or_else(|| time::parse(&event.metadata()["creationTimestamp"]));
    first.map(|first| time::format_micro(first).into())
}

fn rename(event: &mut Object, from: &str, to: &str) {
    if let Some(value) = event.remove(from) {
        event.set(to, value);
    }
}

fn validate(event: &Cursor) {
    let (own, about) = (event["metadata"]["namespace"].str(), event.at("involvedObject.namespace"));
    if event["eventTime"].is_null() {
        let expected = if about.is_empty() { "default" } else { about.str() };
        about.ensure(own == expected, "must be the Event's own namespace");
        return;
    }
    about.ensure(!about.is_empty() || matches!(own, "default" | "kube-system"), "must be the Event's own namespace");
    event.field("reportingComponent").needs(names::qualified);
    for field in ["reportingInstance", "action", "reason"] {
        event.field(field).required().at_most(128);
    }
    event.field("message").at_most(1024);
}

fn validate_structured(event: &Cursor) {
    validate(event);
    if let Some(series) = event.given("series").filter(Cursor::changed) {
        series.field("count").required().at_least(2);
        series.field("lastObservedTime").required();
    }
    event.immutable_except(&["metadata", "series"]);
    if !event.is_update {
        event.field("eventTime").required();
        event.field("type").required().one_of(&["Normal", "Warning"]);
        for field in ["firstTimestamp", "lastTimestamp", "count", "source"].map(|name| event.field(name)) {
            field.forbidden_if(!field.is_empty(), "is only for Events of the core group");
        }
    }
}

fn first_age<const N: usize>(times: [&Value; N], now: Timestamp) -> String {
    times.into_iter().find_map(|time| since(time, now)).unwrap_or_else(|| "<unknown>".into())
}

fn last_seen(event: &Object, now: Timestamp) -> String {
    first_age(
        [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["firstTimestamp"], &event["eventTime"]],
        now,
    )
}

fn subject(event: &Object) -> String {
    let kind = event["involvedObject"]["kind"].str().to_lowercase();
    event["involvedObject"]["name"].as_str().map_or_else(|| kind.clone(), |name| format!("{kind}/{name}"))
}

fn source(event: &Object) -> String {
    let component = event["source"]["component"].as_str().unwrap_or(event["reportingComponent"].str());
    match event["source"]["host"].as_str().unwrap_or(event["reportingInstance"].str()) {
        "" => component.into(),
        host => format!("{component}, {host}"),
    }
}
