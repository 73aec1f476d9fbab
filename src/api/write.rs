//! Requests that change something, each turned into one of the store's writes. All of this runs off the I/O threads.

use http::StatusCode;

use super::read::list_reply;
use super::reply::{self, Reply};
use super::request::{Request, into_map, parse_json, parse_yaml};
use super::status::{Status, invalid_option};
use super::view::{Form, View};
use super::{Api, Target, bad_request};
use crate::object::patch::Patch;
use crate::object::{KindId, Map, Object, Str, Value};
use crate::store::{DeleteOptions, Op, Outcome, Propagation, Reason, Refusal, Subresource, UnknownFields, Write};

const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";
const LONGEST_MANAGER: usize = 128;

impl Api {
    pub(super) fn create(&self, target: Target, request: &Request) -> Result<Reply, Refusal> {
        let op = Op::Create(request.object()?);
        self.carry_out(draft(&target, op, request)?, request)
    }

    pub(super) fn replace(&self, target: Target, part: Subresource, request: &Request) -> Result<Reply, Refusal> {
        let op = Op::Replace(request.object()?);
        self.carry_out(draft(&target, op, request)?.to(part), request)
    }

    pub(super) fn patch(&self, target: Target, part: Subresource, request: &Request) -> Result<Reply, Refusal> {
        let bytes = request.bytes();
        let op = match request.media_type() {
            APPLY if request.parameter("fieldManager").is_empty() => {
                return Err(invalid_option("fieldManager", "is required for an apply"));
            }
            APPLY => {
                let config = into_map(parse_yaml(bytes)?)?;
                if config["apiVersion"].is_empty() || config["kind"].is_empty() {
                    return Err(bad_request("an applied object needs its apiVersion and kind"));
                }
                if !config["metadata"]["managedFields"].is_empty() {
                    return Err(bad_request("an applied object can't have metadata.managedFields; remove it"));
                }
                Op::Apply { config, force: request.flag("force") }
            }
            _ if request.flag("force") => return Err(invalid_option("force", "is only for an apply")),
            JSON_PATCH => Op::Patch(Patch::Json(parse_json(bytes)?)),
            MERGE_PATCH => Op::Patch(Patch::Merge(into_map(parse_json(bytes)?)?)),
            STRATEGIC_PATCH => Op::Patch(Patch::Strategic(into_map(parse_json(bytes)?)?)),
            _ => return Err(request.unsupported(&[JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY])),
        };
        self.carry_out(draft(&target, op, request)?.to(part), request)
    }

    fn carry_out(&self, write: Write, request: &Request) -> Result<Reply, Refusal> {
        let view = View::asked(&write.kind, request)?;
        let written = self.store.write(write)?;
        let code = if written.outcome == Outcome::Created { StatusCode::CREATED } else { StatusCode::OK };
        let warnings: Vec<String> = written.all_warnings().collect();
        let reply = match view.form {
            Form::Metadata => reply::json(&view.one(written.object, self.store.now())),
            Form::Whole | Form::Table(_) => reply::json(&written.object),
        };
        Ok(reply::with_warnings(reply::with_code(code, reply), warnings))
    }

    pub(super) fn delete(&self, target: Target, request: &Request) -> Result<Reply, Refusal> {
        let options = request.optional_object()?.unwrap_or_default();
        let written = self.store.write(deletion(&target, Op::Delete, &options, request)?)?;
        let (kind, object) = (&target.kind, &written.object);
        // Clients with types of their own expect these kinds back, and a Status for the rest.
        let returns_object = matches!(
            kind.id,
            KindId::POD
                | KindId::SERVICE
                | KindId::SERVICE_ACCOUNT
                | KindId::PERSISTENT_VOLUME
                | KindId::PERSISTENT_VOLUME_CLAIM
                | KindId::RESOURCE_QUOTA
                | KindId::STORAGE_CLASS
        ) || kind.name == "PodTemplate";
        let reply = if written.outcome == Outcome::Removed && !returns_object {
            reply::json(&Status::removed(kind, object))
        } else {
            reply::json(object)
        };
        Ok(reply::with_warnings(reply, written.all_warnings().chain(will_return(object))))
    }

    pub(super) fn delete_all(&self, target: Target, request: &Request) -> Result<Reply, Refusal> {
        if target.kind.id == KindId::NAMESPACE {
            return Err(request.wrong_method());
        }
        let options = request.optional_object()?.unwrap_or_default();
        let (write, query) = (deletion(&target, Op::Delete, &options, request)?, target.query(request)?);
        let deleted = self.store.list(&query);
        for object in &deleted {
            match self.store.write(Write { key: object.key(query.kind), ..write.clone() }) {
                Err(refusal) if refusal.reason != Reason::NotFound => return Err(refusal),
                _ => {}
            }
        }
        let warnings: Vec<String> = deleted.iter().filter_map(will_return).collect();
        let metadata = map! { "resourceVersion": Str::unique(&self.store.version().to_string()) };
        let view = View { kind: target.kind, form: Form::Whole };
        Ok(reply::with_warnings(list_reply(view, metadata, deleted, self.store.now()), warnings))
    }

    pub(super) fn bind(&self, mut target: Target, request: &Request) -> Result<Reply, Refusal> {
        let binding = Object(request.object()?);
        if binding.name() != target.name.get_or_insert_with(|| binding.name().to_owned()) {
            return Err(bad_request("the Binding's name must be that of its Pod"));
        }
        let op = Op::Bind {
            node: binding["target"]["name"].text(),
            uid: binding.metadata()["uid"].as_text().cloned(),
            annotations: binding.metadata()["annotations"].as_map().cloned(),
        };
        self.store.write(draft(&target, op, request)?)?;
        Ok(created())
    }

    pub(super) fn evict(&self, target: Target, request: &Request) -> Result<Reply, Refusal> {
        let eviction = Object(request.object()?);
        if Some(eviction.name()) != target.name.as_deref() {
            return Err(bad_request("the Eviction's name must be that of its Pod"));
        }
        let options = eviction["deleteOptions"].as_map().cloned().unwrap_or_default();
        self.store.write(deletion(&target, Op::Evict, &options, request)?)?;
        Ok(created())
    }
}

fn created() -> Reply {
    reply::with_code(StatusCode::CREATED, reply::json(&Status::created()))
}

fn will_return(object: &Object) -> Option<String> {
    // Controllers copy their owner's annotations to what they make.
    let file = object.annotation("setpoint.local/file").filter(|_| object.controller().is_none())?;
    let (kind, name) = (object["kind"].str(), object.name());
    Some(format!("{kind} {name:?} will come back from {file}; remove it there to delete it for good"))
}

fn draft(target: &Target, op: Op, request: &Request) -> Result<Write, Refusal> {
    let writer = match request.parameter("fieldManager") {
        "" => request.header("user-agent").split('/').next().filter(|name| !name.is_empty()).unwrap_or("unknown"),
        named if named.len() > LONGEST_MANAGER || named.contains(char::is_control) => {
            return Err(invalid_option("fieldManager", "must be at most 128 printable characters"));
        }
        named => named,
    };
    let unknown_fields = match request.parameter("fieldValidation") {
        "" | "Warn" => UnknownFields::Warn,
        "Strict" => UnknownFields::Refuse,
        "Ignore" => UnknownFields::Ignore,
        _ => return Err(invalid_option("fieldValidation", "must be Ignore, Warn or Strict")),
    };
    let (key, writer) = (target.key(), &writer[..writer.floor_char_boundary(LONGEST_MANAGER)]);
    let write = Write::new(target.kind.clone(), key.namespace, key.name, op, writer);
    let (user, dry_run) = (request.user.clone(), is_dry_run(request.all("dryRun"))?);
    Ok(Write { from_client: true, user, dry_run, unknown_fields, ..write })
}

fn is_dry_run<'a>(mut values: impl Iterator<Item = &'a str>) -> Result<bool, Refusal> {
    values.try_fold(
        false,
        |_, value| if value == "All" { Ok(true) } else { Err(invalid_option("dryRun", "must be All")) },
    )
}

/// A delete's options may come in its body or as parameters.
fn deletion(target: &Target, op: fn(DeleteOptions) -> Op, body: &Map, request: &Request) -> Result<Write, Refusal> {
    let mut body = body.clone();
    // A mistyped precondition or dry run must not turn into a delete without one.
    let is_text = |value: &Value| value.is_null() || value.as_str().is_some();
    let (conditions, grace) = (&body["preconditions"], &body["gracePeriodSeconds"]);
    let is_well_typed =
        [&conditions["uid"], &conditions["resourceVersion"], &body["propagationPolicy"]].into_iter().all(is_text)
            && (conditions.is_null() || conditions.as_map().is_some())
            && (grace.is_null() || grace.as_int().is_some())
            && (body["dryRun"].is_null() || body["dryRun"].as_list().is_some());
    if !is_well_typed {
        return Err(bad_request("the body is not a valid DeleteOptions"));
    }
    body.set_default("gracePeriodSeconds", request.parsed::<i64>("gracePeriodSeconds")?);
    body.set_default("propagationPolicy", request.parameter("propagationPolicy"));
    let orphans = body["orphanDependents"].as_bool();
    let orphans = orphans.or_else(|| request.all("orphanDependents").next().map(|_| request.flag("orphanDependents")));
    let propagation = match (body["propagationPolicy"].str(), orphans) {
        ("", None) => None,
        ("", Some(orphans)) => Some(if orphans { Propagation::Orphan } else { Propagation::Background }),
        (_, Some(_)) => return Err(invalid_option("propagationPolicy", "can't be given with orphanDependents")),
        (name, None) => {
            let unknown = || invalid_option("propagationPolicy", "must be Background, Foreground or Orphan");
            Some(Propagation::named(name).ok_or_else(unknown)?)
        }
    };
    let options = DeleteOptions {
        grace_seconds: body["gracePeriodSeconds"].as_int(),
        propagation,
        uid: body["preconditions"]["uid"].as_text().cloned(),
        version: body["preconditions"]["resourceVersion"].as_text().cloned(),
    };
    let mut write = draft(target, op(options), request)?;
    write.dry_run |= is_dry_run(body["dryRun"].items().iter().map(Value::str))?;
    Ok(write)
}
