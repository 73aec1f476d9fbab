// Keeps a volume's phase true to its claim, reclaims it when the claim is gone,
// and holds a deleted volume back for as long as it is bound.

import "lib/finalizers" as finalizers;
import "lib/volumes" as volumes;

const CONTROLS = #{ apiVersion: "v1", kind: "PersistentVolume" };

fn reconcile(volume) {
    let phase = phase_of(volume);
    set_status(#{ phase: phase });
    if phase == "Bound" {
        return;
    }
    if volume.is_terminating() {
        finalizers::release(volume, "kubernetes.io/pv-protection");
    } else if phase == "Released" && volume.spec.persistentVolumeReclaimPolicy == "Delete" {
        // Only whoever made a volume knows how to unmake it. Of a local one, the record goes and the folder stays.
        if volume.metadata.annotations?["pv.kubernetes.io/provisioned-by"] == volumes::LOCAL_PROVISIONER {
            delete(volume, #{ unchanged: true });
        }
    }
}

fn phase_of(volume) {
    let reference = volume.spec.claimRef;
    // Without a uid, it is only reserved for a claim that may not exist yet.
    if reference?.uid == () {
        return "Available";
    }
    let claim = resolve(reference + #{ kind: "PersistentVolumeClaim" }, #{ wake: ["spec.volumeName"] });
    if claim == () {
        "Released"
    } else if claim.spec.volumeName == volume.metadata.name {
        "Bound"
    } else if claim.spec.volumeName.or_unset() == () {
        volume.status?.phase ?? "Available"
    } else {
        // The claim took another volume.
        patch(volume, #{ spec: #{ claimRef: () } });
        "Available"
    }
}
