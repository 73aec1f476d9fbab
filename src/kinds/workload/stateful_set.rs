//! StatefulSets, and the ControllerRevisions that keep their history and a DaemonSet's.

use super::{READY, WORKLOAD, amount, rollout, validate_spec};
use crate::kinds::check::Cursor;
use crate::kinds::columns::{AGE, Cell, NONE};
use crate::kinds::pod::{self, CONTAINERS, IMAGES};
use crate::kinds::rules::{DEFAULT_RULES, Rules, warn_no_effect};
use crate::kinds::{names, storage};
use crate::object::{Map, Object};

pub static STATEFUL_SET: Rules = Rules {
    // It becomes part of each Pod's host name.
    name: names::dns_label,
    validate,
    warn: |set| {
        pod::warn_template(set);
        warn_no_effect(&set.at("spec.updateStrategy.rollingUpdate.maxUnavailable"), "which updates one Pod at a time");
    },
    health: rollout::health,
    columns: &[READY, AGE],
    wide_columns: &[CONTAINERS, IMAGES],
    ..WORKLOAD
};

pub static REVISION: Rules = Rules {
    validate: |revision| {
        let data = revision.field("data");
        data.immutable().ensure(data.as_map().is_some(), "must be a map");
        revision.field("revision").at_least(0);
    },
    columns: &[("Controller", Cell::Computed(controller)), ("Revision", Cell::Number("revision")), AGE],
    ..DEFAULT_RULES
};

fn controller(revision: &Object) -> String {
    let Some(owner) = revision.controller() else { return NONE.into() };
    let group = owner["apiVersion"].str().split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
    format!("{}{group}/{}", owner["kind"].str().to_lowercase(), owner["name"].str())
}

pub fn defaults(spec: &mut Map) {
    spec.set_default("replicas", 1);
    spec.set_default("revisionHistoryLimit", 10);
    spec.set_default("podManagementPolicy", "OrderedReady");
    spec.update("updateStrategy", |strategy| {
        if !strategy.contains("type") {
            strategy.set("type", "RollingUpdate");
            strategy.set_default("rollingUpdate", Map::new());
        }
        strategy.update("rollingUpdate", |rolling| rolling.set_default("partition", 0));
    });
    spec.set_default("persistentVolumeClaimRetentionPolicy", Map::new());
    spec.update("persistentVolumeClaimRetentionPolicy", |policy| {
        policy.set_default("whenDeleted", "Retain");
        policy.set_default("whenScaled", "Retain");
    });
    spec.update_each("volumeClaimTemplates", |claim| {
        claim.set("apiVersion", "v1");
        claim.set("kind", "PersistentVolumeClaim");
    });
}

fn validate(set: &Cursor) {
    let spec = set.field("spec");
    validate_spec(&spec, spec["volumeClaimTemplates"].items());
    spec.field("serviceName").syntax_if_any(names::dns_label).immutable();
    spec.field("podManagementPolicy").one_of(&["OrderedReady", "Parallel"]).immutable();
    for claim in spec.field("volumeClaimTemplates").immutable().each() {
        storage::validate_claim_spec(&claim.field("spec"));
    }
    spec.at("ordinals.start").at_least(0);
    for (_, policy) in spec.field("persistentVolumeClaimRetentionPolicy").pairs() {
        policy.one_of(&["Retain", "Delete"]);
    }
    let strategy = spec.field("updateStrategy");
    strategy.field("type").one_of(&["RollingUpdate", "OnDelete"]);
    let rolling = strategy.field("rollingUpdate");
    rolling.forbidden_if(strategy["type"] == "OnDelete", "allowed only when type is RollingUpdate");
    rolling.field("partition").at_least(0);
    amount(&rolling.field("maxUnavailable"), true);
}
