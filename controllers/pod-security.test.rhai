import "lib/testing" as t;

const LOCKED = #{
    runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: #{ drop: ["ALL"] }, seccompProfile: #{ type: "RuntimeDefault" },
};

fn label(mode, value) { t::change("Namespace", "default", #{ metadata: #{ labels: ().plus(`pod-security.kubernetes.io/${mode}`, value) } }) }
fn pod(name, context) { t::pod(name, #{ spec: #{ containers: [#{ name: "main", image: "web:1", securityContext: context }] } }) }

fn test_each_level_takes_what_the_next_refuses() {
    label("enforce", "privileged");
    apply(pod("a", #{ privileged: true }));
    label("enforce", "baseline");
    assert_refused(pod("b", #{ privileged: true }), `privileged: violates PodSecurity "baseline:latest"`);
    apply(pod("b", #{}));
    label("enforce", "restricted");
    assert_refused(pod("c", #{}), "allowPrivilegeEscalation");
    apply(pod("c", LOCKED));
    assert_eq(audit().map(|line| line.split(":")[0]).distinct(), ["Pod/a", "Pod/b"]);
}

fn test_a_level_can_be_pinned_to_a_version() {
    label("enforce", "restricted");
    label("enforce-version", "v1.21");
    apply(pod("a", LOCKED.merged(#{ capabilities: () })));
    label("enforce-version", "v1.22");
    assert_refused(pod("b", LOCKED.merged(#{ capabilities: () })), "must have ALL");
}

fn test_warn_and_audit_refuse_nothing() {
    for mode in ["audit", "warn"] {
        label(mode, "baseline");
        apply(pod(mode, #{ privileged: true }));
        assert_eq(audit().len(), count("Pod"));
    }
}

fn test_a_workload_is_stored_and_gets_its_pods_once_the_level_allows() {
    label("enforce", "restricted");
    apply(t::workload("Deployment", #{}, #{}));
    settle();
    assert_eq(count("Pod"), 0);
    label("enforce", "baseline");
    settle();
    assert_eq(count("Pod"), 1);
}

fn test_a_misspelt_label_is_refused_or_warned_of() {
    assert_refused(|| label("enforce", "strict"), "must be privileged, baseline or restricted");
    label("enforce", "baseline");
    assert_refused(|| label("enforce-version", "1.30"), "such as v1.30");
    label("enforced", "baseline");
    apply(t::object("v1", "Namespace", "shop", #{ metadata: #{ labels: lookup("Namespace", "default").metadata.labels } }));
    assert("no such label" in audit()[0]);
}
