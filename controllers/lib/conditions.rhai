// Conditions as plain lists, for controllers that write them together with the rest of a status.
// A controller with one condition to report needs only `set_condition`.

// The condition of this type in an object's status, or `()`.
fn of(object, type) {
    (object.status?.conditions ?? []).where(#{ type: type }).get(0)
}

fn holds(object, type) {
    of(object, type)?.status == "True"
}

// `conditions` with `change` in the place of the one of its type. The transition time moves only with the status.
fn put(conditions, change) {
    let conditions = conditions ?? [];
    let at = conditions.pluck("type").index_of(change.type);
    let unchanged = at >= 0 && conditions[at].status == change.status;
    change.lastTransitionTime = if unchanged { conditions[at].lastTransitionTime } else { timestamp(now()) };
    if at >= 0 { conditions[at] = change } else { conditions.push(change) }
    conditions
}

fn make(type, ok, reason, message) {
    #{ type: type, status: if ok { "True" } else { "False" }, reason: reason, message: message }
}

fn drop(conditions, type) {
    (conditions ?? []).without(#{ type: type })
}
