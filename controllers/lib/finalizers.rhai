// A finalizer keeps a deleted object in the store until the controller that it stands for removes it.

fn has(object, finalizer) {
    finalizer in (object.metadata.finalizers ?? [])
}

fn release(object, finalizer) {
    if has(object, finalizer) {
        let others = object.metadata.finalizers.except([finalizer]);
        patch(object, #{ metadata: #{ finalizers: if others.is_empty() { () } else { others } } });
    }
}
