//! Jobs.

use jiff::Timestamp;

use crate::kinds::check::Cursor;
use crate::kinds::columns::{AGE, Cell, since};
use crate::kinds::health::{Health, reason_and_message};
use crate::kinds::pod::{self, CONTAINERS, IMAGES};
use crate::kinds::rules::{Rules, WITH_GENERATION};
use crate::kinds::{metadata, names, workload};
use crate::object::{Map, Object, Problem, Selector, Value, time};

pub static JOB: Rules = Rules {
    prepare: |job, old, _| generate_selector(job, old),
    validate,
    validate_status: |job| metadata::counts(&job.field("status")),
    warn: pod::warn_template,
    health,
    columns: &[
        ("Status", Cell::Computed(status)),
        ("Completions", Cell::Computed(completions)),
        ("Duration", Cell::Timed(duration)),
        AGE,
    ],
    wide_columns: &[CONTAINERS, IMAGES, workload::SELECTOR],
    selectable: &["status.successful=status.succeeded"],
    orphans_by_default: true,
    ..WITH_GENERATION
};

const MOST_INDEXES: i64 = 100_000;
const UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

fn health(job: &Object) -> Health {
    if job.condition_is_true("Failed") {
        Health::failed(reason_and_message(job.condition("Failed"))).caused_by_pods()
    } else if job.condition_is_true("Complete") || job["spec"]["suspend"].is_true() {
        Health::HEALTHY
    } else {
        Health::progressing("it has not finished").caused_by_pods()
    }
}

pub fn defaults(job: &mut Map) {
    job.update("spec", |spec| {
        if !spec.contains("parallelism") {
            spec.set_default("completions", 1);
            spec.set("parallelism", 1);
        }
        spec.set_default("backoffLimit", if spec.contains("backoffLimitPerIndex") { i32::MAX } else { 6 });
        spec.set_default("completionMode", "NonIndexed");
        spec.set_default("suspend", false);
        spec.set_default("manualSelector", false);
        spec.set_default(
            "podReplacementPolicy",
            if spec.contains("podFailurePolicy") { "Failed" } else { "TerminatingOrFailed" },
        );
    });
}

fn generated_labels(metadata: &Value) -> [(&'static str, Value); 4] {
    let (name, uid) = (&metadata["name"], &metadata["uid"]);
    [("job-name", name), ("batch.kubernetes.io/job-name", name), ("controller-uid", uid), (UID_LABEL, uid)]
        .map(|(key, value)| (key, value.clone()))
}

/// On updates too, so that a manifest which never had these labels can be applied again.
fn generate_selector(job: &mut Object, old: Option<&Object>) {
    let is_manual = |job: &Object| job["spec"]["manualSelector"].is_true();
    let generates = !is_manual(job) && !old.is_some_and(is_manual);
    let metadata = job.metadata().clone();
    let fill = |job: &mut Object, path: &[&str], value: Value| {
        if job.at(path).is_null() {
            job.set_at(path, value);
        }
    };
    if generates {
        for (key, value) in generated_labels(&metadata) {
            fill(job, &["spec", "template", "metadata", "labels", key], value);
        }
        fill(job, &["spec", "selector", "matchLabels", UID_LABEL], metadata["uid"].clone());
    }
    let labels = job["spec"]["template"]["metadata"]["labels"].clone();
    fill(job, &["metadata", "labels"], labels);
}

fn validate(job: &Cursor) {
    let spec = job.field("spec");
    validate_spec(&spec);
    let selector = spec.field("selector");
    metadata::selector(selector.required());
    let chosen = Selector::from_value(&selector).unwrap_or_default();
    workload::validate_selected(&spec, &chosen);
    if !spec["manualSelector"].is_true() && (!job.is_update || spec.field("manualSelector").changed()) {
        let generated = generated_labels(&job["metadata"]);
        let labels = spec.at("template.metadata.labels");
        for (key, value) in &generated {
            labels.key(key).ensure(labels[*key] == *value, "is set by the server; leave it out");
        }
        selector.ensure(
            chosen.matches(&Map::from_iter(generated).into()),
            "is set by the server unless manualSelector is true",
        );
    }
    if spec["completionMode"] == "Indexed" && spec["completions"].int() > 0 {
        let name = job.at("metadata.name");
        let last_host = format!("{}-{}", name.str(), spec["completions"].int() - 1);
        name.ensure(
            names::dns_label(&last_host).is_ok(),
            "with an index after it, must be a host name of at most 63 characters",
        );
    }
    if job.is_update {
        validate_update(&spec, job.old);
    }
}

fn validate_update(spec: &Cursor, old: &Value) {
    let fixed =
        ["selector", "completionMode", "podFailurePolicy", "backoffLimitPerIndex", "managedBy", "successPolicy"];
    for field in fixed {
        spec.field(field).immutable();
    }
    // An Indexed Job can grow and shrink if all of its Pods run at once.
    if !(spec["completionMode"] == "Indexed" && spec["completions"] == spec["parallelism"]) {
        spec.field("completions").immutable();
    }
    let template = spec.field("template");
    if spec.old["suspend"].is_true() && old["status"]["startTime"].is_null() {
        // The placement of a Job that has never started may still change, as queueing controllers need.
        let pod = template.field("spec");
        pod.immutable_except(&["nodeSelector", "affinity", "tolerations", "schedulingGates"]);
        pod.field("affinity").immutable_except(&["nodeAffinity"]);
    } else {
        template.immutable();
    }
}

pub fn validate_spec(spec: &Cursor) {
    let counts = ["parallelism", "completions", "activeDeadlineSeconds", "backoffLimit", "ttlSecondsAfterFinished"];
    for field in counts.into_iter().chain(["backoffLimitPerIndex", "maxFailedIndexes"]) {
        spec.field(field).at_least(0);
    }
    spec.field("managedBy").at_most(63).syntax(names::domain_path);
    let indexed = spec.field("completionMode").one_of(&["NonIndexed", "Indexed"]).str() == "Indexed";
    for field in ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"] {
        spec.field(field).forbidden_if(!indexed, "allowed only when completionMode is Indexed");
    }
    let completions = spec["completions"].int();
    if indexed {
        spec.field("completions").required_if(true, "needed when completionMode is Indexed");
        spec.field("parallelism").within(0..=MOST_INDEXES);
        let per_index = !spec["backoffLimitPerIndex"].is_null();
        let failures = spec.field("maxFailedIndexes");
        failures.within(0..=completions.min(MOST_INDEXES)).forbidden_if(!per_index, "needs backoffLimitPerIndex");
        failures.required_if(per_index && completions > MOST_INDEXES, "needed with so many completions");
    }
    let has_policy = !spec["podFailurePolicy"].is_null();
    spec.field("podReplacementPolicy").one_of(if has_policy {
        &["Failed"]
    } else {
        &["Failed", "TerminatingOrFailed"]
    });
    pod::validate_template(&spec.field("template"));
    let restart = spec.at("template.spec.restartPolicy");
    let allowed: &[&str] = if has_policy { &["Never"] } else { &["OnFailure", "Never"] };
    if restart.str() == "Always" {
        restart.report(Problem::Required, format_args!("a Job's Pods must end: set it to {}", allowed.join(" or ")));
    } else {
        restart.one_of(allowed);
    }
    spec.at("podFailurePolicy.rules").at_most(20).each().for_each(|rule| failure_rule(&rule, spec));
    if let Some(policy) = spec.given("successPolicy") {
        policy.field("rules").required().at_most(20).each().for_each(|rule| success_rule(&rule, completions));
    }
}

fn failure_rule(rule: &Cursor, spec: &Value) {
    let action = rule.field("action");
    action.one_of(&["FailJob", "FailIndex", "Ignore", "Count"]);
    action.ensure(action.str() != "FailIndex" || !spec["backoffLimitPerIndex"].is_null(), "needs backoffLimitPerIndex");
    rule.one_field_of(&["onExitCodes", "onPodConditions"]);
    if let Some(codes) = rule.given("onExitCodes") {
        codes.field("operator").one_of(&["In", "NotIn"]);
        if let Some(name) = codes.given("containerName") {
            let has = |list: &str| !spec["template"]["spec"][list].item_with("name", name.str()).is_null();
            name.ensure(has("containers") || has("initContainers"), "the template has no such container");
        }
        let values = codes.field("values");
        values
            .required()
            .at_most(255)
            .ensure(values.items().is_sorted_by(|a, b| a.int() < b.int()), "must be in order, each once");
        for code in values.each() {
            code.ensure(code.int() != 0 || codes["operator"] != "In", "0 is not a failure");
        }
    }
    for pattern in rule.field("onPodConditions").at_most(20).each() {
        pattern.field("type").syntax(names::qualified);
        pattern.field("status").one_of(&["True", "False", "Unknown"]);
    }
}

fn success_rule(rule: &Cursor, completions: i64) {
    rule.ensure(!rule.is_empty(), "needs succeededCount or succeededIndexes");
    let mut most = completions;
    if let Some(indexes) = rule.given("succeededIndexes") {
        match count_indexes(indexes.str(), completions) {
            Some(count) => most = count,
            None => indexes.invalid("must be rising indexes or ranges below `completions`, such as \"0,2-4\""),
        }
    }
    rule.field("succeededCount").within(0..=most);
}

fn count_indexes(text: &str, completions: i64) -> Option<i64> {
    let (mut count, mut previous) = (0, -1);
    for range in text.split(',').filter(|_| !text.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (i64, i64) = (first.parse().ok()?, last.parse().ok()?);
        if first <= previous || last < first || last >= completions {
            return None;
        }
        (count, previous) = (count + last - first + 1, last);
    }
    Some(count)
}

fn status(job: &Object) -> String {
    let first = |conditions: &[&'static str]| conditions.iter().copied().find(|name| job.condition_is_true(name));
    let ended = first(&["Complete", "Failed"]).or(job.is_terminating().then_some("Terminating"));
    ended.or(first(&["Suspended", "FailureTarget", "SuccessCriteriaMet"])).unwrap_or("Running").into()
}

fn completions(job: &Object) -> String {
    let succeeded = job["status"]["succeeded"].int();
    match (job["spec"]["completions"].as_int(), job["spec"]["parallelism"].int()) {
        (Some(wanted), _) => format!("{succeeded}/{wanted}"),
        (None, ..2) => format!("{succeeded}/1"),
        (None, workers) => format!("{succeeded}/1 of {workers}"),
    }
}

fn duration(job: &Object, now: Timestamp) -> String {
    since(&job["status"]["startTime"], time::parse(&job["status"]["completionTime"]).unwrap_or(now)).unwrap_or_default()
}
