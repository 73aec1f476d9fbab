// Conditions as plain lists, for controllers that write them together with the rest of a status.
// A controller with one condition to report needs only `set_condition`.

// The condition of this type in an object's status, or `()`.
fn of(object, type) {
    object.get_path(`status.conditions[type=${type}]`)
}

fn holds(object, type) {
    of(object, type)?.status == "True"
}

// The first condition of one of these types that holds, or `()`.
fn one_of(object, types) {
    (object.status?.conditions ?? []).where(#{ type: types, status: "True" }).get(0)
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
