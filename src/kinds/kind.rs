//! One served version of a kind, and the steps that the store takes each write through.

use std::sync::Arc;

use jiff::Timestamp;

use super::catalog::Conversion;
use super::check::check;
use super::columns::Column;
use super::custom::Custom;
use super::metadata;
use super::rules::Rules;
use super::scale::Scaling;
use super::schema::{self, Findings, Schema};
use crate::object::{FieldError, KindId, Map, Object, ObjectKey, Path, Shape, Str, Value};

/// Of the kinds that built-in scripts define.
pub const OWN_GROUP: &str = "setpoint.local";

/// The part of an object that a write is for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Part {
    /// Everything but `status`, where the kind has that subresource.
    Main,
    Status,
    /// A Namespace's `spec.finalizers`.
    Finalize,
    EphemeralContainers,
    Resize,
}

pub struct Kind {
    /// Where it is stored. Versions of one kind share it, as do the two Event kinds.
    pub id: KindId,
    pub api_version: Str,
    pub name: Str,
    pub plural: Str,
    pub singular: Str,
    pub list_name: Str,
    pub short_names: Vec<Str>,
    /// Such as `all`.
    pub categories: Vec<Str>,
    pub namespaced: bool,
    /// Whether `status` is a subresource, which other writes leave alone.
    pub has_status: bool,
    /// A kind from a definition takes no strategic merge patch, and no replace without a resourceVersion.
    pub is_custom: bool,
    /// Validated and stored, but nothing here acts on it.
    pub is_inert: bool,
    /// Worked out on request, so it can only be read.
    pub is_computed: bool,
    /// What to tell a client that uses this version.
    pub deprecation: Option<String>,
    /// Its definition's generation, and 0 for a built-in kind.
    pub revision: i64,
    pub(super) schema: Schema,
    /// The `apiVersion` of the stored version.
    pub(super) stored_as: Str,
    pub(super) rules: &'static Rules,
    /// `None` unless this version has other fields than the stored one.
    pub(super) conversion: Option<&'static Conversion>,
    /// `None` without the `scale` subresource.
    pub(super) scaling: Option<Scaling>,
    /// `None` for a built-in kind.
    pub(super) custom: Option<Custom>,
}

impl Kind {
    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn shape(&self) -> &dyn Shape {
        &self.schema
    }

    /// Checks types, drops nulls, omitted-when-empty values and unknown fields, and spells quantities and times
    /// canonically; no defaults. Also takes partial objects (apply bodies). Parts that are `ptr_eq` to those of `old`
    /// need no look. `Ok` holds the unknown fields (`Problem::Unknown`, with "did you mean" as detail).
    pub fn conform(&self, object: &mut Map, old: Option<&Map>) -> Result<Vec<FieldError>, Vec<FieldError>> {
        let Findings { errors, unknown } = schema::conform(&self.schema, object, old);
        if errors.is_empty() { Ok(unknown) } else { Err(errors) }
    }

    /// From this version to the stored one, after `conform`.
    pub fn to_stored(&self, mut object: Object) -> Object {
        if let Some(conversion) = self.conversion {
            (conversion.to_stored)(&mut object);
        }
        object.set("apiVersion", &self.stored_as);
        object
    }

    /// The API version in which its objects are kept.
    pub fn stored_as(&self) -> &Str {
        &self.stored_as
    }

    pub fn has_conversion_webhook(&self) -> bool {
        self.custom.as_ref().is_some_and(|custom| custom.has_conversion_webhook)
    }

    /// From the stored version to this one. The same object (`ptr_eq`) when they are the same.
    pub fn present(&self, mut stored: Object) -> Object {
        if let Some(conversion) = self.conversion {
            (conversion.present)(&mut stored);
        }
        stored.set("apiVersion", &self.api_version);
        if self.is_custom {
            // The definition may have gained defaults since the object was written.
            schema::fill(&self.schema, &mut stored, None);
        }
        stored
    }

    /// On the stored version: puts back from `old` whatever `part` may not change (on create, resets `status`), fills
    /// in defaults, and keeps `metadata.generation`. The store has already set name, uid and creationTimestamp, and
    /// put back deletionTimestamp, deletionGracePeriodSeconds and generation.
    pub fn prepare(&self, new: &mut Object, old: Option<&Object>, part: Part, now: Timestamp) {
        match old {
            Some(old) => self.confine(new, old, part),
            None if self.has_status && !self.rules.created_with_status => _ = new.remove("status"),
            None => {}
        }
        match self.conversion.and_then(|conversion| Schema::builtin(conversion.stored_type)) {
            Some(stored) => schema::fill(&stored, new, old.map(|old| &old.0)),
            None => schema::fill(&self.schema, new, old.map(|old| &old.0)),
        }
        if part == Part::Main {
            metadata::drop_repeated_owners(new);
            (self.rules.prepare)(new, old, now);
        } else {
            (self.rules.prepare_part)(new, old, part);
        }
        if self.rules.counts_generations && old.is_none_or(|old| part != Part::Status && self.spec_differs(new, old)) {
            let generation = old.map_or(0, Object::generation) + 1;
            new.set_at(&["metadata", "generation"], generation);
        }
    }

    /// Undoes the changes that a write to `part` may not make.
    fn confine(&self, new: &mut Object, old: &Object, part: Part) {
        let taken: &[&str] = match part {
            Part::Main if self.has_status => return new.set_or_remove("status", &old["status"]),
            Part::Main => return,
            Part::Status => &["status"],
            Part::Finalize => &["spec", "finalizers"],
            Part::EphemeralContainers => &["spec", "ephemeralContainers"],
            Part::Resize => &["spec"],
        };
        let mut confined = old.clone();
        confined.set_at(taken, new.at(taken));
        if part == Part::Status && !self.is_custom {
            // Kubernetes lets a status write of a built-in kind carry metadata too, and controllers rely on that.
            confined.set("metadata", new.metadata());
        } else {
            confined.set_at(&["metadata", "managedFields"], &new.metadata()["managedFields"]);
        }
        *new = confined;
    }

    fn spec_differs(&self, new: &Object, old: &Object) -> bool {
        let counts = |(key, _): &&(Str, Value)| {
            !(key == "metadata" || key == "apiVersion" || (self.has_status && key == "status"))
        };
        let annotations =
            self.rules.counts_annotations && new.metadata()["annotations"] != old.metadata()["annotations"];
        annotations || !new.iter().filter(counts).eq(old.iter().filter(counts))
    }

    /// On the stored version, after `prepare` and admission. Includes metadata (names, labels, ownerReferences,
    /// no new finalizers while terminating).
    pub fn validate(&self, new: &Object, old: Option<&Object>, part: Part) -> Vec<FieldError> {
        check(&new.clone().into(), &old.cloned().into(), |object| {
            metadata::validate(&object.field("metadata"), self.rules.name, self.namespaced);
            if !self.is_custom && self.id.group().is_empty() {
                metadata::standard_finalizers(&object.field("metadata").field("finalizers"));
            }
            match part {
                _ if self.is_custom => {
                    self.schema.validate(object);
                    self.scaling.iter().for_each(|scaling| scaling.validate(object));
                }
                Part::Status => (self.rules.validate_status)(object),
                Part::Main | Part::Finalize => (self.rules.validate)(object),
                Part::EphemeralContainers | Part::Resize => (self.rules.validate_part)(object, part),
            }
        })
    }

    /// Why a stored object would be refused if it were written anew, which comes of a change to its definition. Its status
    /// is its controller's to bring up to date, and doesn't count.
    pub fn misfits(&self, stored: &Object) -> Vec<FieldError> {
        if !self.is_custom {
            return Vec::new();
        }
        let mut object = self.present(stored.clone()).0;
        let settled = map! { "metadata": &object["metadata"], "status": &object["status"] };
        let (Ok(mut errors) | Err(mut errors)) = self.conform(&mut object, Some(&settled));
        errors.extend(check(&object.into(), &Value::Null, |object| self.schema.validate(object)));
        errors.retain(|error| !error.field.split(['.', '[']).next().is_some_and(|top| settled.contains(top)));
        errors
    }

    /// Whether a user's kind of the same name wins that name. Setpoint's later kinds may be younger than the user's.
    pub fn gives_way(&self) -> bool {
        self.group() == OWN_GROUP && self.name != "App"
    }

    /// Of a defined kind.
    pub fn definition_key(&self) -> ObjectKey {
        ObjectKey::new(KindId::CUSTOM_RESOURCE_DEFINITION, "", format!("{}.{}", self.plural, self.group()))
    }

    /// The kind that a CustomResourceDefinition gives, in the version that is stored.
    pub fn defined_by(definition: &Object) -> Option<Arc<Self>> {
        super::custom::define(definition, None).map(|versions| versions.stored)
    }

    /// Valid fields that nothing here honours, and the like.
    pub fn warnings(&self, new: &Object, old: Option<&Object>) -> Vec<FieldError> {
        check(&new.clone().into(), &old.cloned().into(), self.rules.warn)
    }

    /// Seconds that the object gets to stop when deleted; 0 for all but a bound, unfinished Pod.
    pub fn grace_period(&self, object: &Object, requested: Option<i64>) -> i64 {
        (self.rules.grace_period)(object, requested)
    }

    /// Whether dependents are orphaned when a delete names no policy (Job, ReplicationController).
    pub fn orphans_by_default(&self) -> bool {
        self.rules.orphans_by_default
    }

    /// Called as deletionTimestamp is first set: a Namespace's phase, a definition's clean-up finalizer.
    pub fn start_deleting(&self, object: &mut Object) {
        (self.rules.start_deleting)(object);
    }

    /// Whether something besides `metadata.finalizers` holds a deleted object (a Namespace's `spec.finalizers`).
    pub fn holds_deletion(&self, object: &Object) -> bool {
        (self.rules.holds_deletion)(object)
    }

    pub fn has_scale(&self) -> bool {
        self.scaling.is_some()
    }

    /// The object as an autoscaling/v1 Scale, if the kind has that subresource.
    pub fn scale_of(&self, object: &Object) -> Option<Object> {
        self.scaling.as_ref().map(|scaling| scaling.of(object))
    }

    pub fn set_replicas(&self, object: &mut Object, replicas: i64) {
        if let Some(scaling) = &self.scaling {
            scaling.set(object, replicas);
        }
    }

    /// Whether `status.<field>` exists in the schema; the script host asks about `observedGeneration`.
    pub fn has_status_field(&self, field: &str) -> bool {
        self.schema.field("status").map_or_else(|| self.schema.keeps("status"), |status| status.keeps(field))
    }

    /// Whether items of `status.conditions` have `field` (`observedGeneration`, `lastUpdateTime`).
    pub fn has_condition_field(&self, field: &str) -> bool {
        let declared = self.schema.field("status").and_then(|status| status.field("conditions")?.items());
        match declared {
            Some(condition) if condition.field("type").is_some() => condition.field(field).is_some(),
            // With no schema to say otherwise, conditions have the common form.
            _ => field == "observedGeneration",
        }
    }

    /// Where a field selector's field is in the stored version, if it can be selected on.
    pub fn selectable(&self, field: &str) -> Option<Path> {
        let defined = self.custom.iter().flat_map(|custom| &custom.selectable).map(String::as_str);
        let all = ["metadata.name", "metadata.namespace"].into_iter().chain(self.rules.selectable.iter().copied());
        let mut pairs = all.chain(defined).map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
        pairs.find(|(label, _)| *label == field)?.1.parse().ok()
    }

    pub fn columns(&self) -> Vec<Column> {
        let mut columns = vec![Column::new("Name", "string", 0)];
        match &self.custom {
            Some(custom) => columns.extend(custom.columns()),
            None => {
                for (priority, cells) in [(0, self.rules.columns), (1, self.rules.wide_columns)] {
                    columns.extend(cells.iter().map(|(name, cell)| Column::new(name, cell.value_type(), priority)));
                }
                self.place_name(&mut columns, |name| name.priority = 1);
            }
        }
        columns
    }

    /// One row of a table, from the stored version.
    pub fn cells(&self, stored: &Object, now: Timestamp) -> Vec<Value> {
        let mut row = vec![stored.metadata()["name"].clone()];
        match &self.custom {
            Some(custom) => row.extend(custom.cells(stored, now)),
            None => {
                let cells = self.rules.columns.iter().chain(self.rules.wide_columns);
                row.extend(cells.map(|(_, cell)| cell.of(stored, now)));
                self.place_name(&mut row, |_| {});
            }
        }
        row
    }

    fn place_name<T>(&self, row: &mut [T], hide: impl FnOnce(&mut T)) {
        if self.rules.hides_name {
            hide(&mut row[0]);
            row.rotate_left(1);
        }
    }
}
