// Offers the default StorageClass "local" once a Node has a folder for volumes,
// unless some other class is the default already.

import "lib/volumes" as volumes;

const CONTROLS = #{
    apiVersion: "v1", kind: "Node",
    fields: #{ "metadata.annotations[setpoint.local/volumes-dir]": #{ not: () } }, wake: ["metadata.uid"], serial: true,
};

fn reconcile(_node) {
    if volumes::default_class() == () && lookup("StorageClass", "local") == () {
        create(#{
            apiVersion: "storage.k8s.io/v1", kind: "StorageClass",
            metadata: #{ name: "local", annotations: #{ "storageclass.kubernetes.io/is-default-class": "true" } },
            provisioner: volumes::LOCAL_PROVISIONER,
            volumeBindingMode: "WaitForFirstConsumer",
            // Deleting a claim's file must not lose its data.
            reclaimPolicy: "Retain",
        });
    }
}
