//! A Pod's priority comes from its PriorityClass, of which at most one is the default.

use super::Request;
use crate::kinds::SYSTEM_PRIORITIES;
use crate::object::{KindId, Map, Object, Value};
use crate::store::client::Store;
use crate::store::query::Query;
use crate::store::refusal::Refusal;

pub fn built_in() -> impl Iterator<Item = Map> {
    SYSTEM_PRIORITIES.into_iter().map(|(name, value)| map! { "metadata": { "name": name }, "value": value })
}

pub fn is_permanent(name: &str) -> bool {
    SYSTEM_PRIORITIES.iter().any(|(own, _)| *own == name)
}

fn default_class(store: &Store) -> Option<Object> {
    let classes = store.list(&Query::all(KindId::PRIORITY_CLASS)).into_iter();
    classes.filter(|class| class["globalDefault"].is_true()).min_by_key(|class| class["value"].int())
}

pub fn resolve(request: &Request, spec: &mut Map) -> Result<(), Refusal> {
    let class = match spec["priorityClassName"].str() {
        "" => default_class(request.store),
        name => {
            let missing = || request.forbid(format_args!("no PriorityClass with name {name} was found"));
            Some(request.store.find(KindId::PRIORITY_CLASS, "", name).ok_or_else(missing)?)
        }
    };
    let (priority, policy) = match &class {
        Some(class) => {
            spec.set("priorityClassName", &class.metadata()["name"]);
            (class["value"].int(), class["preemptionPolicy"].clone())
        }
        None => (0, "PreemptLowerPriority".into()),
    };
    for (field, value) in [("priority", Value::Int(priority)), ("preemptionPolicy", policy)] {
        if !spec[field].is_null() && spec[field] != value {
            let why = format!("spec.{field} comes from the PriorityClass, which makes it {value}; leave it out");
            return Err(request.forbid(why));
        }
        spec.set(field, value);
    }
    Ok(())
}

pub fn check_class(request: &Request, class: &Object) -> Result<(), Refusal> {
    match default_class(request.store) {
        Some(other) if class["globalDefault"].is_true() && other.name() != class.name() => {
            Err(request
                .forbid(format_args!("PriorityClass {} is the default, and there can be only one", other.name())))
        }
        _ => Ok(()),
    }
}
