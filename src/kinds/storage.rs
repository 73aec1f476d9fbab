//! PersistentVolumes, their claims, and StorageClasses.

use super::check::Cursor;
use super::columns::{AGE, Cell, joined, plain};
use super::health::Health;
use super::pod::{placement, volumes};
use super::rules::{DEFAULT_RULES, Rules, warn_no_effect};
use super::schema::Defaulter;
use super::{metadata, names};
use crate::object::{Map, Object, Problem, Quantity, Value, time};

const UNSET: &str = "<unset>";
const MODES: [(&str, &str); 4] =
    [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
const CLASS_NAME: (&str, Cell) = ("StorageClass", Cell::Text("spec.storageClassName", ""));
const ATTRIBUTES: (&str, Cell) = ("VolumeAttributesClass", Cell::Text("spec.volumeAttributesClassName", UNSET));
const STATUS: (&str, Cell) = (
    "Status",
    Cell::Computed(|it| if it.is_terminating() { "Terminating".into() } else { plain(&it["status"]["phase"]) }),
);

const STORED: Rules = Rules { wide_columns: &[("VolumeMode", Cell::Text("spec.volumeMode", UNSET))], ..DEFAULT_RULES };

pub static VOLUME: Rules = Rules {
    prepare: |volume, old, now| {
        if old.is_none() {
            volume.set("status", map! { "phase": "Pending", "lastPhaseTransitionTime": time::format(now) });
        }
    },
    validate: validate_volume,
    warn: |volume| {
        warn_no_effect(&volume.at("spec.mountOptions"), "whose volumes are plain folders");
        let policy = volume.at("spec.persistentVolumeReclaimPolicy");
        if policy.str() == "Recycle" {
            warn_no_effect(&policy, "which treats Recycle as Retain");
        }
    },
    columns: &[
        ("Capacity", Cell::Text("spec.capacity.storage", "")),
        ("Access Modes", Cell::Computed(|volume| modes(&volume["spec"]))),
        ("Reclaim Policy", Cell::Text("spec.persistentVolumeReclaimPolicy", "")),
        STATUS,
        ("Claim", Cell::Computed(claimant)),
        CLASS_NAME,
        ATTRIBUTES,
        ("Reason", Cell::Text("status.reason", "")),
        AGE,
    ],
    ..STORED
};

pub static CLAIM: Rules = Rules {
    prepare: |claim, _, _| claim.update("spec", mirror_data_source),
    validate: validate_claim,
    health: |claim| {
        if claim["status"]["phase"] == "Lost" { Health::failed("its volume is lost") } else { Health::HEALTHY }
    },
    warn: |claim| {
        warn_no_effect(&claim.at("spec.dataSourceRef"), "where a new volume starts empty");
        warn_no_effect(&claim.at("spec.volumeAttributesClassName"), "whose volumes have no attributes");
    },
    columns: &[
        STATUS,
        ("Volume", Cell::Text("spec.volumeName", "")),
        ("Capacity", Cell::Text("status.capacity.storage", "")),
        ("Access Modes", Cell::Computed(|claim| modes(&claim["status"]))),
        CLASS_NAME,
        ATTRIBUTES,
        AGE,
    ],
    ..STORED
};

pub static CLASS: Rules = Rules {
    validate: validate_class,
    warn: |class| warn_no_effect(&class.field("mountOptions"), "whose volumes are plain folders"),
    columns: &[
        ("Provisioner", Cell::Text("provisioner", "")),
        ("ReclaimPolicy", Cell::Text("reclaimPolicy", "")),
        ("VolumeBindingMode", Cell::Text("volumeBindingMode", "")),
        ("AllowVolumeExpansion", Cell::Text("allowVolumeExpansion", "false")),
        AGE,
    ],
    ..DEFAULT_RULES
};

pub const DEFAULTS: &[(&str, Defaulter)] = &[
    ("core.v1.PersistentVolumeSpec", |spec| {
        spec.set_default("persistentVolumeReclaimPolicy", "Retain");
        spec.set_default("volumeMode", "Filesystem");
    }),
    ("core.v1.PersistentVolumeClaimSpec", |spec| spec.set_default("volumeMode", "Filesystem")),
    ("core.v1.PersistentVolumeClaimStatus", |status| status.set_default("phase", "Pending")),
    ("storage.v1.StorageClass", |class| {
        class.set_default("reclaimPolicy", "Delete");
        class.set_default("volumeBindingMode", "Immediate");
    }),
];

/// `dataSourceRef` is the newer name of `dataSource`, and each fills in the other.
fn mirror_data_source(spec: &mut Map) {
    let is_known = |source: &Value| {
        matches!(
            (source["apiGroup"].str(), source["kind"].str()),
            ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
        )
    };
    match (spec.get("dataSource").cloned(), spec.get("dataSourceRef").cloned()) {
        (Some(source), None) if is_known(&source) => spec.set("dataSourceRef", source),
        (Some(_), None) => _ = spec.remove("dataSource"),
        (None, Some(source)) if source["namespace"].is_null() => spec.set("dataSource", source),
        _ => {}
    }
}

fn validate_shared(spec: &Cursor) {
    let modes = spec.field("accessModes");
    for mode in modes.required().each() {
        mode.one_of(&MODES.map(|(name, _)| name));
    }
    let exclusive = |mode: &Value| mode == "ReadWriteOncePod";
    modes.forbidden_if(
        modes.items().iter().any(exclusive) && !modes.items().iter().all(exclusive),
        "ReadWriteOncePod can't be combined",
    );
    spec.field("storageClassName").syntax_if_any(names::dns_subdomain);
    spec.field("volumeMode").one_of(&["Filesystem", "Block"]);
}

fn validate_size(size: &Cursor) {
    if size.required().is_set() {
        size.ensure(size.quantity() > Quantity::default(), "must be greater than zero");
    }
}

pub fn validate_claim_spec(spec: &Cursor) {
    validate_shared(spec);
    validate_size(&spec.at("resources.requests").key("storage"));
    metadata::selector(&spec.field("selector"));
    for source in ["dataSource", "dataSourceRef"].into_iter().filter_map(|name| spec.given(name)) {
        source.field("name").required();
        source.field("kind").required();
    }
}

fn validate_claim(claim: &Cursor) {
    let spec = claim.field("spec");
    validate_claim_spec(&spec);
    spec.immutable_except(&["volumeName", "storageClassName", "resources", "volumeAttributesClassName"]);
    spec.field("volumeName").set_once();
    spec.field("storageClassName").set_once();
    let resources = spec.field("resources");
    if claim.old["status"]["phase"] != "Bound" {
        resources.immutable();
    } else if resources.changed() {
        let size = resources.at("requests.storage");
        let least = Quantity::or_zero(size.old).min(Quantity::or_zero(&claim["status"]["capacity"]["storage"]));
        size.forbidden_if(size.quantity() < least, "a claim can't shrink");
    }
}

fn validate_volume(volume: &Cursor) {
    const NOT_SOURCES: &[&str] = &[
        "capacity",
        "accessModes",
        "claimRef",
        "persistentVolumeReclaimPolicy",
        "storageClassName",
        "mountOptions",
        "volumeMode",
        "nodeAffinity",
        "volumeAttributesClassName",
    ];
    let spec = volume.field("spec");
    validate_shared(&spec);
    let capacity = spec.field("capacity");
    validate_size(&capacity.key("storage"));
    capacity.ensure(capacity.entries().len() < 2, "can only have `storage`");
    spec.field("persistentVolumeReclaimPolicy").one_of(&["Retain", "Delete", "Recycle"]);
    match spec.entries().iter().filter(|(key, _)| !NOT_SOURCES.contains(&key.as_str())).count() {
        0 => spec.report(Problem::Required, "needs a source, such as hostPath or local"),
        1 => volumes::shared_sources(&spec),
        _ => spec.report(Problem::Forbidden, "a volume has only one source"),
    }
    let affinity = spec.field("nodeAffinity");
    affinity.required_if(!spec["local"].is_null(), "a local volume must say which Node it is on").set_once();
    placement::node_selector(affinity.field("required").required_if(affinity.is_set(), ""));
    spec.immutable_except(NOT_SOURCES);
    spec.field("volumeMode").immutable();
}

fn validate_class(class: &Cursor) {
    class.field("provisioner").needs(|name| names::qualified(&name.to_ascii_lowercase())).immutable();
    class.field("parameters").immutable();
    class.field("reclaimPolicy").one_of(&["Delete", "Retain"]).immutable();
    class.field("volumeBindingMode").one_of(&["Immediate", "WaitForFirstConsumer"]).immutable();
    for term in class.field("allowedTopologies").unique(&[]).each() {
        for expression in term.field("matchLabelExpressions").required().unique(&["key"]).each() {
            expression.field("key").syntax(names::qualified);
            expression.field("values").required().unique(&[]);
        }
    }
}

fn modes(holder: &Value) -> String {
    let held = MODES.iter().filter(|(name, _)| holder["accessModes"].items().iter().any(|mode| mode == name));
    joined(held.map(|(_, short)| short.to_string()))
}

fn claimant(volume: &Object) -> String {
    let claim = &volume["spec"]["claimRef"];
    if claim.is_null() { String::new() } else { format!("{}/{}", claim["namespace"].str(), claim["name"].str()) }
}
