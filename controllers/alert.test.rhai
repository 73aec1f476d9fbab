import "lib/testing" as t;

const CRASHES = #{ "setpoint.local/simulate": "crash-loop" };

fn alert(spec) { t::object("setpoint.local/v1", "Alert", "pager", #{ spec: spec }) }

// Keeps each notice once, as a receiver does that minds their ids. `this` is its state.
fn receive(request) {
    if this.is_down { return #{ status: 503 }; }
    if request.json.id !in this.notices.pluck("id") { this.notices.push(request.json + #{ url: request.url }); }
    #{ status: 200 }
}

fn test_trouble_and_recovery_are_told_once_each_with_the_cause() {
    let pager = #{ notices: [], is_down: false };
    fake_http(|request| pager.receive(request));
    apply(alert(#{ url: "https://pager.example/hook" }));
    apply(t::workload("Deployment", CRASHES, #{}));
    advance("5m");
    assert_eq(pager.notices.pluck("state"), ["unhealthy"]);
    assert(pager.notices[0].text.starts_with("Deployment default/web is unhealthy") && "Pod/web-" in pager.notices[0].cause);
    restart();
    apply(t::workload("Deployment", #{}, #{}));
    advance("5m");
    assert_eq(pager.notices.pluck("state"), ["unhealthy", "recovered"]);
    assert_eq(lookup("Alert", "pager").status.firing, 0);
}

fn test_a_rollout_and_short_trouble_are_not_told() {
    apply(alert(#{ url: "https://pager.example/hook", after: "10m" }));
    apply(t::workload("Deployment", t::SLOW, #{}));
    advance("20m");
    let pod = apply(t::pod("brief", #{ metadata: #{ annotations: CRASHES } }));
    advance("5m");
    assert_eq(lookup("Alert", "pager").status.troubles.values().pluck("name"), ["brief"]);
    delete(pod);
    advance("20m");
    assert_eq(lookup("Alert", "pager").status.troubles, ());
}

fn test_a_notice_waits_for_its_secret_and_for_a_receiver_that_is_down() {
    let pager = #{ notices: [], is_down: true };
    fake_http(|request| pager.receive(request));
    apply(alert(#{ urlFrom: #{ name: "pager", key: "url" } }));
    apply(t::job(t::FAILS, #{ backoffLimit: 0 }));
    advance("1m");
    assert("has no key url" in errors()[0]);
    apply(t::object("v1", "Secret", "pager", #{ stringData: #{ url: "https://pager.example/T0KEN\n" } }));
    advance("1m");
    assert("503" in errors()[0]);
    pager.is_down = false;
    advance("2m");
    assert_eq(pager.notices.pluck("url"), ["https://pager.example/T0KEN"]);
    assert("T0KEN" !in lookup("Alert", "pager").to_json());
}

fn test_a_command_gets_the_notices_that_concern_it_in_variables() {
    let told = #{};
    fake_run(|program, args, options| {
        told[options.env.ALERT_NAME] = options.env.ALERT_KIND;
        #{}
    });
    apply(alert(#{ command: "notify", kinds: ["Job"], namespaces: ["default"] }));
    apply(t::job(t::FAILS, #{ backoffLimit: 0 }));
    apply(t::pod("other", #{ metadata: #{ annotations: CRASHES } }));
    advance("1m");
    assert_eq(told, #{ web: "Job" });
}

fn test_an_alert_that_could_never_fire_says_so() {
    assert_refused(|| apply(alert(#{})), "one of url");
    apply(alert(#{ command: "notify", kinds: ["Deploymnet"] }));
    settle();
    assert_eq(lookup("Alert", "pager").status.conditions[0].message, "There is no kind Deploymnet");
}
