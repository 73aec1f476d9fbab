//! Who set which field. Files, `ensure` and server-side apply all go through here, and the record is kept where
//! Kubernetes keeps it, in `metadata.managedFields`.

mod fields;
mod merge;

pub use fields::Fields;

use super::{Map, Object, Shape, Str, Value};

/// A field manager: what tells one entry of `managedFields` from the others.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Manager {
    pub name: Str,
    /// Whether its operation is `Apply` (server-side apply) and not `Update`.
    pub applies: bool,
    /// Empty for the object itself.
    pub subresource: Str,
}

#[derive(Clone, PartialEq, Eq, Debug)]
pub struct ManagedFieldsEntry {
    pub manager: Manager,
    pub fields: Fields,
    api_version: Value,
    time: Value,
}

/// A field that an apply would change although another manager owns it.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Conflict {
    pub manager: Str,
    /// Such as `.spec.containers[name="app"].image`.
    pub field: String,
}

/// Updaters beyond this many are merged into one entry, so that the record is bounded.
const MOST_UPDATERS: usize = 10;

#[derive(Clone, Default, PartialEq, Eq, Debug)]
pub struct Ownership(pub Vec<ManagedFieldsEntry>);

impl Ownership {
    pub fn of(object: &Object) -> Self {
        let managed = |entry: &Value| {
            let manager = Manager {
                name: entry["manager"].text(),
                applies: entry["operation"] == "Apply",
                subresource: entry["subresource"].text(),
            };
            let fields = Fields::from_record(entry["fieldsV1"].as_map()?);
            Some(ManagedFieldsEntry {
                manager,
                fields,
                api_version: entry["apiVersion"].clone(),
                time: entry["time"].clone(),
            })
        };
        Self(object.metadata()["managedFields"].items().iter().filter_map(managed).collect())
    }

    /// The value for `metadata.managedFields`, or null.
    pub fn to_value(&self) -> Value {
        let entry = |managed: &ManagedFieldsEntry| {
            let mut entry = map! {
                "fieldsType": "FieldsV1",
                "fieldsV1": managed.fields.record(),
                "manager": &managed.manager.name,
                "operation": if managed.manager.applies { "Apply" } else { "Update" },
            };
            entry.set_or_remove("apiVersion", &managed.api_version);
            entry.set_or_remove("time", &managed.time);
            entry.set_or_remove("subresource", Some(&managed.manager.subresource).filter(|name| !name.is_empty()));
            entry
        };
        if self.0.is_empty() { Value::Null } else { self.0.iter().map(entry).collect() }
    }

    pub fn fields_of(&self, manager: &Manager) -> Fields {
        self.0
            .iter()
            .find(|managed| managed.manager == *manager)
            .map(|managed| managed.fields.clone())
            .unwrap_or_default()
    }

    /// `live` with `config` laid over it, and without the fields that `manager` alone gave before and omits now.
    pub fn merge(&self, live: &Map, config: &Map, manager: &Manager, shape: Option<&dyn Shape>) -> Map {
        let others = self.0.iter().filter(|managed| managed.manager != *manager);
        let kept = others.fold(Fields::of(config, shape), |kept, managed| kept.union(&managed.fields));
        merge::apply(live, config, &self.fields_of(manager), &kept, shape)
    }

    pub fn conflicts(&self, manager: &Manager, changing: &Fields) -> Vec<Conflict> {
        let others = self.0.iter().filter(|managed| managed.manager != *manager);
        others
            .flat_map(|managed| {
                let fields = managed.fields.intersection(changing).paths();
                fields.into_iter().map(|field| Conflict { manager: managed.manager.name.clone(), field })
            })
            .collect()
    }

    /// Records that `manager` now owns `fields`, and that nobody else owns `taken` any longer.
    pub fn assign(&mut self, manager: &Manager, fields: Fields, taken: &Fields, api_version: &Str, now: Str) {
        let unchanged = taken.is_empty() && fields == self.fields_of(manager);
        if unchanged {
            return;
        }
        for managed in &mut self.0 {
            managed.fields = managed.fields.without(taken);
        }
        let managed =
            ManagedFieldsEntry { manager: manager.clone(), fields, api_version: api_version.into(), time: now.into() };
        match self.0.iter_mut().find(|managed| managed.manager == *manager) {
            Some(own) => *own = managed,
            None => self.0.push(managed),
        }
        self.0.retain(|managed| !managed.fields.is_empty());
        self.merge_oldest_updaters();
    }

    /// Gives all that `from` has applied to `to`.
    pub fn rename_applier(&mut self, from: &str, to: &Str) {
        let is_from = |managed: &mut ManagedFieldsEntry| managed.manager.applies && managed.manager.name == from;
        for mut moved in self.0.extract_if(.., is_from).collect::<Vec<_>>() {
            moved.manager.name = to.clone();
            moved.fields = moved.fields.union(&self.fields_of(&moved.manager));
            self.0.retain(|managed| managed.manager != moved.manager);
            self.0.push(moved);
        }
    }

    /// Whoever owned a field that is in `taken` owns all of `changed` in its place.
    pub fn carry_over(&mut self, changed: &Fields, taken: &Fields) {
        for managed in self.0.iter_mut().filter(|managed| !managed.fields.intersection(taken).is_empty()) {
            managed.fields = managed.fields.without(taken).union(changed);
        }
        self.0.retain(|managed| !managed.fields.is_empty());
    }

    /// `live` without the fields that nobody owns, which are its defaults and what rules have added. Its metadata and its
    /// status stay whole.
    pub fn owned_part(&self, live: &Map, shape: Option<&dyn Shape>) -> Map {
        let all = Fields::of(live, shape).under(|top| !["apiVersion", "kind", "metadata", "status"].contains(&top));
        let owned = self.0.iter().fold(Fields::default(), |owned, managed| owned.union(&managed.fields));
        merge::apply(live, &Map::new(), &all, &owned, shape)
    }

    fn merge_oldest_updaters(&mut self) {
        let updaters: Vec<usize> = (0..self.0.len()).filter(|at| !self.0[*at].manager.applies).collect();
        if updaters.len() > MOST_UPDATERS {
            let second = self.0.remove(updaters[1]);
            let first = &mut self.0[updaters[0]];
            first.fields = first.fields.union(&second.fields);
            first.manager = Manager { name: "ancient-changes".into(), applies: false, subresource: "".into() };
        }
    }
}

/// Whether `manager` has applied to `object`.
pub fn applied_by(object: &Object, manager: &str) -> bool {
    object.metadata()["managedFields"]
        .items()
        .iter()
        .any(|entry| entry["manager"] == manager && entry["operation"] == "Apply")
}

#[cfg(test)]
mod tests {
    use super::super::shape::by_name::ByName;
    use super::*;

    #[derive(Default)]
    struct Shared {
        live: Map,
        ownership: Ownership,
    }

    impl Shared {
        /// Applies by force, and returns what would have conflicted.
        fn apply(&mut self, name: &str, config: Map) -> Vec<String> {
            let (shape, manager) =
                (ByName::new(), Manager { name: name.into(), applies: true, subresource: "".into() });
            let merged = self.ownership.merge(&self.live, &config, &manager, Some(&shape));
            let (changed, removed) = Fields::changed(&self.live, &merged, Some(&shape));
            let conflicts = self.ownership.conflicts(&manager, &changed);
            let fields = Fields::of(&config, Some(&shape));
            self.ownership.assign(&manager, fields, &changed.union(&removed), &"v1".into(), "now".into());
            self.live = merged;
            conflicts.into_iter().map(|conflict| format!("{} {}", conflict.manager, conflict.field)).collect()
        }
    }

    #[test]
    fn an_omitted_field_goes_unless_another_manager_has_it() {
        let mut object = Shared::default();
        object.apply("one", map! { "data": { "kept": 1, "dropped": 1, "shared": 1 } });
        assert!(object.apply("two", map! { "data": { "shared": 1, "own": 1 } }).is_empty());
        object.apply("one", map! { "data": { "kept": 1 } });
        assert_eq!(object.live, map! { "data": { "kept": 1, "shared": 1, "own": 1 } });
    }

    #[test]
    fn list_items_are_owned_one_by_one() {
        let mut object = Shared::default();
        object.apply("one", map! { "env": [{ "name": "a", "v": 1 }, { "name": "b", "v": 1 }] });
        let conflicts = object.apply("two", map! { "env": [{ "name": "b", "v": 2 }, { "name": "c" }] });
        assert_eq!(conflicts, [r#"one .env[name="b"].v"#]);
        object.apply("one", map! {});
        assert_eq!(object.live, map! { "env": [{ "name": "b", "v": 2 }, { "name": "c" }] });
    }

    #[test]
    fn defaults_go_with_the_field_that_brought_them() {
        let mut object = Shared::default();
        object.apply("one", map! { "spec": { "probe": { "port": 80 }, "strategy": { "type": "Rolling" } } });
        object.live.set_at(&["spec", "probe", "timeout"], 1);
        object.live.set_at(&["spec", "strategy", "rolling", "surge"], 1);
        object.apply("one", map! { "spec": { "strategy": { "type": "Recreate" } } });
        assert_eq!(object.live, map! { "spec": { "strategy": { "type": "Recreate" } } });
    }

    #[test]
    fn applying_the_same_again_copies_nothing() {
        let config = || map! { "spec": { "env": [{ "name": "a", "v": 1 }], "n": 2 } };
        let mut object = Shared::default();
        object.apply("one", config());
        let (before, record) = (object.live.clone(), object.ownership.clone());
        object.apply("one", config());
        assert!(object.live.ptr_eq(&before));
        assert_eq!(object.ownership, record);
    }
}
