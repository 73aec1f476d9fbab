//! Rules for a Pod's volumes, and for the sources that PersistentVolumes have too.

use super::container;
use crate::kinds::check::Cursor;
use crate::kinds::{metadata, names, storage};
use crate::object::Problem;

pub fn validate(volumes: &Cursor) {
    for volume in volumes.unique(&["name"]).each() {
        volume.field("name").needs(names::dns_label);
        if volume.entries().len() > 2 {
            volume.report(Problem::Forbidden, "a volume has only one source");
        }
        shared_sources(&volume);
        volume
            .at("emptyDir.sizeLimit")
            .ensure(!volume.at("emptyDir.sizeLimit").quantity().is_negative(), "must not be negative");
        for (source, name) in [("secret", "secretName"), ("configMap", "name"), ("persistentVolumeClaim", "claimName")]
        {
            if let Some(source) = volume.given(source) {
                source.field(name).required();
                files(&source);
            }
        }
        if let Some(source) = volume.given("downwardAPI") {
            facts(&source);
        }
        if let Some(projected) = volume.given("projected") {
            projection(&projected);
        }
        if let Some(ephemeral) = volume.given("ephemeral") {
            let template = ephemeral.field("volumeClaimTemplate");
            if template.required().is_set() {
                metadata::labels_and_annotations(&template.field("metadata"));
                storage::validate_claim_spec(&template.field("spec"));
            }
        }
    }
}

pub fn shared_sources(holder: &Cursor) {
    for source in ["hostPath", "local"].into_iter().filter_map(|name| holder.given(name)) {
        source.field("path").needs(names::no_backsteps);
        let types =
            ["", "DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"];
        source.field("type").one_of(&types);
    }
    if let Some(nfs) = holder.given("nfs") {
        nfs.field("server").required();
        nfs.field("path").ensure(nfs["path"].str().starts_with('/'), "must be an absolute path");
    }
    if let Some(csi) = holder.given("csi") {
        csi.field("driver").at_most(63).needs(|driver| names::dns_subdomain(&driver.to_ascii_lowercase()));
    }
}

fn files(source: &Cursor) {
    source.field("defaultMode").within(0..=0o777);
    for item in source.field("items").each() {
        item.field("key").required_if(item["fieldRef"].is_null() && item["resourceFieldRef"].is_null(), "");
        item.field("path").needs(names::projected_path);
        item.field("mode").within(0..=0o777);
    }
}

fn facts(source: &Cursor) {
    files(source);
    for item in source.field("items").each() {
        item.one_field_of(&["fieldRef", "resourceFieldRef"]);
        container::downward(&item, &["metadata.labels", "metadata.annotations"]);
        item.at("resourceFieldRef.containerName").required_if(!item["resourceFieldRef"].is_null(), "");
    }
}

fn projection(projected: &Cursor) {
    projected.field("defaultMode").within(0..=0o777);
    let mut paths = Vec::new();
    for source in projected.field("sources").each() {
        source.ensure(source.entries().len() < 2, "each entry has only one source");
        for reference in ["secret", "configMap"].into_iter().filter_map(|name| source.given(name)) {
            reference.field("name").required();
            files(&reference);
        }
        facts(&source.field("downwardAPI"));
        if let Some(token) = source.given("serviceAccountToken") {
            token.field("path").needs(names::projected_path);
            token.field("expirationSeconds").within(600..=1 << 32);
        }
        for item in source.value.entries().iter().flat_map(|(_, source)| source["items"].items()) {
            if paths.contains(&&item["path"]) {
                source.report(Problem::Duplicate, format_args!("the path {}", item["path"]));
            }
            paths.push(&item["path"]);
        }
    }
}
