import "lib/testing" as t;

// The daemon's own rule, `is_host_image`, is tested against these two lines too.
const HOST_IMAGES = ["host", "host:v2", "host:5000"];
const CONTAINER_IMAGES = ["hostname", "host/app", "host:5000/app", "host@sha256:0", "host:v2@sha256:0", "library/host", "Host"];

fn start(spec) {
    apply(t::object("setpoint.local/v1", "App", "web", #{ spec: #{ command: "serve --pid $$" } + spec }));
    advance(10);
}

fn status() { lookup("App", "web").status }

fn test_an_app_becomes_pods_behind_a_url() {
    start(#{ replicas: 2, port: 80, health: "/up", env: #{ MODE: "test" } });
    let pod = t::serving()[0];
    let container = pod.spec.containers[0];
    assert_eq([container.command, container.env], [["sh", "-c", "serve --pid $$$$"], [#{ name: "MODE", value: "test" }]]);
    assert_eq([container.readinessProbe.httpGet.path, pod.metadata.annotations["setpoint.local/port"]], ["/up", "assigned"]);
    let address = lookup("Service", "web").spec.clusterIP;
    assert_eq([status().ready, status().url], ["2/2", `http://${address}:80`]);
    t::annotate("Service", "web", #{ "setpoint.local/ports": "81=30081,80=30080" });
    settle();
    assert_eq(status().url, `http://${address}:30080`);
}

fn test_only_a_host_process_is_assigned_a_port() {
    for image in HOST_IMAGES + CONTAINER_IMAGES {
        start(#{ image: image, port: 80 });
        let port = lookup("Deployment", "web").spec.template.metadata.annotations?["setpoint.local/port"];
        assert_eq([image, port == "assigned"], [image, image in HOST_IMAGES]);
    }
}

fn test_the_service_goes_with_the_port() {
    start(#{ port: 80 });
    start(#{});
    assert_eq([lookup("Service", "web"), status().url, status().ready], [(), (), "1/1"]);
}

fn test_it_rolls_when_its_settings_change() {
    apply(t::object("v1", "Secret", "keys", #{ stringData: #{ KEY: "old" } }));
    start(#{ envFrom: [#{ secretRef: #{ name: "keys" } }] });
    let before = t::names("Pod");
    t::change("Secret", "keys", #{ data: #{ KEY: "new".to_base64() } });
    advance(10);
    assert_eq(t::names("Pod").except(before).len(), 1);
}

fn test_a_new_pod_that_is_ready_only_for_an_instant_takes_no_old_pods_place() {
    start(#{});
    let old = t::names("Pod");
    t::change("App", "web", #{ spec: #{ command: "typo" } });
    advance(1);
    t::annotate("Pod", t::names("Pod").except(old)[0], t::UNREADY);
    advance("1m");
    assert_eq(t::serving().pluck("metadata.name"), old);
}

fn test_without_replicas_the_deployment_can_be_scaled_by_others() {
    start(#{});
    t::change("Deployment", "web", #{ spec: #{ replicas: 3 } });
    settle();
    assert_eq(status().ready, "3/3");
}

fn test_a_revision_remembers_the_app_that_it_came_from() {
    start(#{ replicas: 2 });
    start(#{ replicas: 2, command: "other" });
    let noted = list("ReplicaSet").pluck("metadata.annotations[setpoint.local/owner-spec]").order_by();
    assert_eq(noted.map(|text| text.parse_json()), [#{ command: "other", image: "host" }, #{ command: "serve --pid $$", image: "host" }]);
}

fn test_an_app_has_a_scale() {
    start(#{ replicas: 2 });
    let scale = lookup("App", "web", #{ subresource: "scale" });
    assert_eq([scale.spec.replicas, scale.status], [2, #{ replicas: 2, selector: "app=web" }]);
}

fn test_an_app_with_nothing_to_run_says_so() {
    without_rules(|| start(#{ command: "" }));
    assert_eq([t::reason("App", "web", "Ready"), count("Deployment")], ["InvalidSpec", 0]);
    assert_eq(health(lookup("App", "web")).status, "Failed");
    start(#{});
    assert_eq(health(lookup("App", "web")).status, "Healthy");
}

fn test_hazard_defaults_and_the_spelling_of_a_quantity_make_no_write() {
    start(#{ resources: #{ requests: #{ cpu: "0.5", memory: "1024Mi" } } });
    let before = lookup("Deployment", "web");
    restart();
    settle();
    assert_eq(lookup("Deployment", "web"), before);
}

fn test_an_app_is_not_ready_until_its_pods_have_stayed_up() {
    apply(t::object("setpoint.local/v1", "App", "web", #{ spec: #{ command: "serve" } }));
    settle();
    assert_eq([status().ready, t::reason("App", "web", "Ready")], ["1/1", "RollingOut"]);
    advance(10);
    assert_eq(t::reason("App", "web", "Ready"), "RolledOut");
}

fn test_a_spec_or_a_name_that_cannot_work_is_refused() {
    let app = |name, spec| t::object("setpoint.local/v1", "App", name, #{ spec: #{ command: "serve" } + spec });
    assert_refused(app.call("web", #{ command: "" }), "needs a command");
    assert_refused(app.call("web", #{ command: 3 }), "a line of text");
    assert_refused(app.call("web", #{ health: "/" }), "needs a port");
    assert_refused(app.call("3d", #{ port: 80 }), "start with a letter");
    assert_refused(app.call("a.b", #{ port: 80 }), "no dot");
    assert_refused(app.call(repeated("a", 64).join(""), #{}), "at most 63");
    for name in ["3d", "a.b", repeated("a", 63).join("")] { apply(app.call(name, #{})); }
    settle();
    assert_eq([count("Pod"), errors()], [3, []]);
}
