// A finalizer keeps a deleted object in the store until the controller that it stands for removes it.

fn has(object, finalizer) {
    finalizer in (object.metadata.finalizers ?? [])
}

fn release(object, finalizer) {
    if has(object, finalizer) {
        patch(object, #{ metadata: #{ finalizers: object.metadata.finalizers.except([finalizer]).or_unset() } });
    }
}
