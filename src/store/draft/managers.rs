//! Keeps `metadata.managedFields` true through each write, and refuses an apply that takes another's field.

use jiff::Timestamp;

use crate::object::ownership::{Conflict, Fields, Manager, Ownership};
use crate::object::{FieldError, Map, Object, Problem, time};
use crate::store::refusal::{Reason, Refusal};
use crate::store::write::{Op, Purpose, Subresource, Write};

fn manager(write: &Write) -> Manager {
    let applies = matches!(write.op, Op::Apply { .. }) && write.subresource != Subresource::Scale;
    Manager { name: write.writer.clone(), applies, subresource: write.subresource.name().into() }
}

pub fn merge(write: &Write, live: &Object, config: &Map) -> Map {
    Ownership::of(live).merge(live, config, &manager(write), Some(write.kind.shape()))
}

/// Both objects are as stored, and `new` has its defaults.
pub fn update(write: &Write, old: Option<&Object>, new: &mut Object, now: Timestamp) -> Result<(), Refusal> {
    let record = |object: &Object| object.metadata()["managedFields"].clone();
    // A client may rewrite the record; one that leaves it out keeps it.
    if record(new).is_empty() || matches!(write.op, Op::Apply { .. }) {
        new.set_at(&["metadata", "managedFields"], old.map(record));
    }
    let is_status = write.subresource == Subresource::Status;
    let is_tracked = match (&write.op, old) {
        _ if write.purpose == Purpose::Defaults => false,
        (Op::Apply { .. }, _) => true,
        (_, None) => write.from_client,
        (_, Some(_)) => !record(new).is_empty() && (write.from_client || !is_status),
    };
    if !is_tracked {
        return Ok(());
    }

    let (manager, shape) = (manager(write), Some(write.kind.shape()));
    let in_reach = |fields: Fields| {
        fields.under(|top| !write.kind.has_status || is_status == (top == "status") || top == "metadata")
    };
    let before = old.map(|old| write.kind.present(old.clone())).unwrap_or_default();
    let (changed, removed) = match (&write.op, old) {
        (Op::Apply { .. }, None) => Default::default(),
        _ => Fields::changed(&before, &write.kind.present(new.clone()), shape),
    };
    let (changed, removed) = (in_reach(changed), in_reach(removed));
    let mut ownership = Ownership::of(new);
    let assign = |ownership: &mut Ownership, manager, fields, taken| {
        ownership.assign(manager, fields, taken, &write.kind.api_version, time::format(now));
    };
    let (taken, nothing) = (changed.union(&removed), Fields::default());
    let earlier = Manager { name: "before-first-apply".into(), applies: false, subresource: "".into() };
    match &write.op {
        _ if write.purpose == Purpose::Migration => ownership.carry_over(&changed, &taken),
        Op::Apply { config, force } if manager.applies => {
            if old.is_some() && ownership.0.is_empty() {
                assign(&mut ownership, &earlier, in_reach(Fields::of(&before, shape)), &nothing);
            }
            let given = in_reach(Fields::of(config, shape));
            if !force {
                refuse_conflicts(write, ownership.conflicts(&manager, &taken.intersection(&given)))?;
            }
            assign(&mut ownership, &manager, given, &taken);
        }
        _ if ownership.0.is_empty() && old.is_some() => {}
        _ => {
            let owned = ownership.fields_of(&manager).without(&removed).union(&changed);
            assign(&mut ownership, &manager, owned, &taken);
        }
    }
    if ownership != Ownership::of(new) || ownership.0.is_empty() {
        new.set_at(&["metadata", "managedFields"], ownership.to_value());
    }
    Ok(())
}

fn refuse_conflicts(write: &Write, mut conflicts: Vec<Conflict>) -> Result<(), Refusal> {
    // Moving from `kubectl apply` to `kubectl apply --server-side` is one user changing tools.
    conflicts.retain(|conflict| !(write.writer == "kubectl" && conflict.manager == "kubectl-client-side-apply"));
    if conflicts.is_empty() {
        return Ok(());
    }
    let each: Vec<String> =
        conflicts.iter().map(|it| format!("conflict with {:?}: {}", it.manager, it.field)).collect();
    let plural = if each.len() == 1 { "" } else { "s" };
    let message = format!("Apply failed with {} conflict{plural}: {}", each.len(), each.join("; "));
    let cause = |it: Conflict| FieldError::new(it.field, Problem::Conflict, format!("with {:?}", it.manager));
    Err(Refusal::new(Reason::Conflict, message).about(&write.key).because(conflicts.into_iter().map(cause).collect()))
}
