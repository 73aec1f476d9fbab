// Makes a volume for each waiting claim of a local StorageClass: a folder of its own, under the
// one that the Node names in its annotation `setpoint.local/volumes-dir`.

import "lib/owners" as owners;
import "lib/volumes" as volumes;

const CONTROLS = #{
    apiVersion: "v1", kind: "PersistentVolumeClaim", max_objects: 1_000_000,
    fields: #{ "spec.storageClassName": #{ not: [(), ""] }, "metadata.deletionTimestamp": () },
};

const VOLUMES_DIR = "metadata.annotations[setpoint.local/volumes-dir]";

fn reconcile(claim) {
    let class = lookup("StorageClass", claim.spec.storageClassName);
    let selected = claim.metadata.annotations?[volumes::SELECTED_NODE];
    let waits_for_a_pod = class?.volumeBindingMode == "WaitForFirstConsumer" && selected == ();
    if class?.provisioner != volumes::LOCAL_PROVISIONER {
        return;
    }
    let made = volumes::available_to(claim).get(0);
    if made != () {
        grow(made, claim.spec.resources.requests.storage);
    } else if claim.spec.volumeName.or_unset() == () && !waits_for_a_pod {
        provision(claim, class, selected);
    }
}

// A folder has no size, so expanding a volume is only a matter of saying so.
fn grow(volume, size) {
    if quantity(size) > quantity(volume.spec.capacity.storage) {
        patch(volume, #{ spec: #{ capacity: #{ storage: size } } });
    }
}

fn provision(claim, class, selected) {
    let able = #{ "metadata.name": selected ?? #{ not: () } }.plus(VOLUMES_DIR, #{ not: () });
    let node = list("Node", #{ fields: able, wake: [VOLUMES_DIR] }).get(0);
    if claim.spec.volumeMode == "Block" || claim.spec.selector != () {
        warn("ProvisioningFailed", "A local volume is a new folder; remove the claim's volumeMode and selector");
    } else if node == () {
        warn("ProvisioningFailed", `${selected ?? "Every Node"} lacks the annotation setpoint.local/volumes-dir`);
        // Taking the choice back has the scheduler choose again.
        patch(claim, #{ metadata: #{ annotations: #{ "volume.kubernetes.io/selected-node": () } } });
    } else {
        let volume = create(volume_for(claim, class, node));
        event("ProvisioningSucceeded", `Made volume ${volume.metadata.name} at ${volume.spec.hostPath.path}`);
    }
}

fn volume_for(claim, class, node) {
    let uid = claim.metadata.uid;
    let folder = `${claim.metadata.namespace}_${claim.metadata.name.sub_string(0, 128)}_${uid}`;
    let hostname = node.metadata.labels?["kubernetes.io/hostname"] ?? node.metadata.name;
    let on_that_node = #{ matchExpressions: [#{ key: "kubernetes.io/hostname", operator: "In", values: [hostname] }] };
    #{
        apiVersion: "v1", kind: "PersistentVolume",
        metadata: #{ name: `pvc-${uid}`, annotations: #{ "pv.kubernetes.io/provisioned-by": class.provisioner } },
        spec: #{
            claimRef: owners::pointer_to(claim),
            storageClassName: class.metadata.name,
            persistentVolumeReclaimPolicy: class.reclaimPolicy,
            accessModes: claim.spec.accessModes,
            capacity: #{ storage: claim.spec.resources.requests.storage },
            hostPath: #{ path: `${node.get_path(VOLUMES_DIR)}/${folder}`, type: "DirectoryOrCreate" },
            nodeAffinity: #{ required: #{ nodeSelectorTerms: [on_that_node] } },
        },
    }
}
