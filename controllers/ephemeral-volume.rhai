// Makes a claim for each of a Pod's ephemeral volumes. The Pod owns it, so it goes when the Pod does.

import "lib/owners" as owners;

const CONTROLS = #{
    apiVersion: "v1", kind: "Pod", max_objects: 1_000_000,
    fields: #{ "spec.volumes.ephemeral": #{ not: () }, "metadata.deletionTimestamp": () }, wake: ["metadata.uid"],
};

fn reconcile(pod) {
    for volume in pod.spec.volumes.without("ephemeral", ()) {
        let name = `${pod.metadata.name}-${volume.name}`;
        let template = volume.ephemeral.volumeClaimTemplate;
        let claim = lookup("PersistentVolumeClaim", name, #{ wake: ["metadata.ownerReferences"] });
        if claim == () {
            let metadata = (template.metadata ?? #{}) + #{ name: name, ownerReferences: [owners::reference(pod)] };
            create(#{ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: metadata, spec: template.spec });
        } else if !owners::is_controlled_by(claim, pod) {
            warn("FailedBinding", `The claim ${name} was not made for this Pod; delete it, or rename the volume`);
        }
    }
}
