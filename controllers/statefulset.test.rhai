import "lib/testing" as t;

fn start(annotations, spec) {
    apply(t::workload("StatefulSet", annotations, #{ replicas: 3, serviceName: "web" } + spec));
    advance("2m");
}

fn release(version, annotations) {
    t::release("StatefulSet", version, annotations);
    advance("3m");
}

fn scale(replicas) {
    t::change("StatefulSet", "web", #{ spec: #{ replicas: replicas } });
    advance("2m");
}

fn with_claims(policy) {
    #{ volumeClaimTemplates: [t::claim("data", #{})], persistentVolumeClaimRetentionPolicy: policy }
}

fn test_pods_start_in_order_and_stop_in_reverse() {
    invariant("no gaps", || t::names("Pod") == numbers(0, count("Pod")).prefixed("web-"));
    invariant("one at a time", || count("Pod") - t::serving().len() <= 1);
    start(t::SLOW, #{});
    assert_eq(t::serving().pluck("spec.hostname"), ["web-0", "web-1", "web-2"]);
    scale(1);
    assert_eq(t::names("Pod"), ["web-0"]);
}

fn test_parallel_pods_wait_for_nobody_and_count_from_the_start_ordinal() {
    start(t::UNREADY, #{ podManagementPolicy: "Parallel", ordinals: #{ start: 5 } });
    assert_eq(t::names("Pod"), ["web-5", "web-6", "web-7"]);
}

fn test_an_update_takes_one_pod_at_a_time_down_to_the_partition() {
    start(t::SLOW, #{ updateStrategy: #{ type: "RollingUpdate", rollingUpdate: #{ partition: 1 } } });
    invariant("two are serving", || t::serving().len() >= 2);
    release("2", t::SLOW);
    delete(lookup("Pod", "web-0"));
    advance("1m");
    assert_eq(list("Pod", #{ labels: "version" }).pluck("metadata.name"), ["web-1", "web-2"]);
}

fn test_it_adopts_only_pods_that_have_one_of_its_names() {
    let uids = ["web-1", "web-7", "web-extra"].map(|name| apply(t::pod(name, #{})).metadata.uid);
    settle();
    start(#{}, #{ updateStrategy: #{ type: "OnDelete" } });
    assert_eq(t::names("Pod"), ["web-0", "web-1", "web-2", "web-extra"]);
    assert_eq([lookup("Pod", "web-1").metadata.uid, lookup("Pod", "web-extra").metadata.ownerReferences], [uids[0], ()]);
}

fn test_on_delete_updates_only_the_pods_that_are_deleted() {
    start(#{}, #{ updateStrategy: #{ type: "OnDelete" } });
    release("2", #{});
    delete(lookup("Pod", "web-1"));
    settle();
    assert_eq(list("Pod", #{ labels: "version" }).pluck("metadata.name"), ["web-1"]);
}

fn test_hazard_fixing_a_broken_template_is_enough() {
    start(#{}, #{ revisionHistoryLimit: 0 });
    release("2", t::UNREADY);
    assert_eq(t::versions(), ["2"]);
    release("3", #{});
    assert_eq([t::versions(), count("ControllerRevision")], [["3", "3", "3"], 1]);
}

fn test_claims_outlast_their_pods_and_their_set() {
    start(#{}, with_claims(#{}));
    assert_eq(t::serving().len(), 3);
    scale(1);
    delete(lookup("StatefulSet", "web"));
    settle();
    assert_eq(t::names("PersistentVolumeClaim"), ["data-web-0", "data-web-1", "data-web-2"]);
}

fn test_a_changed_retention_policy_reaches_the_claims_that_exist() {
    start(#{}, with_claims(#{}));
    t::change("StatefulSet", "web", #{ spec: #{ persistentVolumeClaimRetentionPolicy: #{ whenDeleted: "Delete" } } });
    settle();
    assert_eq(list("PersistentVolumeClaim").pluck("metadata.ownerReferences.name"), ["web", "web", "web"]);
}

fn test_claims_go_when_the_policy_says_so() {
    start(#{}, with_claims(#{ whenScaled: "Delete", whenDeleted: "Delete" }));
    scale(1);
    assert_eq(t::names("PersistentVolumeClaim"), ["data-web-0"]);
    delete(lookup("StatefulSet", "web"));
    settle();
    assert_eq(count("PersistentVolumeClaim"), 0);
}

fn test_the_claim_of_a_pod_that_has_not_started_is_made_again() {
    start(#{}, #{ volumeClaimTemplates: [t::claim("data", #{ storageClassName: "missing" })] });
    let first = lookup("PersistentVolumeClaim", "data-web-0");
    delete(first);
    advance("1m");
    assert(lookup("PersistentVolumeClaim", "data-web-0").metadata.uid != first.metadata.uid, "it is a new claim");
}
