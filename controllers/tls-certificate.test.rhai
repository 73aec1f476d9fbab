import "lib/testing" as t;

const ACME = "https://ca.example/directory";

fn certificate(spec) { t::object("setpoint.local/v1", "Certificate", "web", #{ spec: spec }) }

fn app(spec) { t::object("setpoint.local/v1", "App", "web", #{ spec: #{ command: "serve", port: 80 } + spec }) }

fn issued(name) { read_certificate(from_base64(lookup("Secret", name).data["tls.crt"])) }

// It fails while there is a file `down`, and adds a mark to `orders` for each order.
fn fake_authority() {
    fake_http(|request| {
        if request.method == "acme_account" { return #{ json: #{ account: "key" } }; }
        if request.method == "acme_order" {
            write_file("orders", `${read_file("orders") ?? ""}x`);
            return #{ json: #{ order: request.json.names.join(","), challenges: #{ token: "answer" } } };
        }
        if read_file("down") != () { throw "no such host"; }
        assert_eq(list("ConfigMap", #{ labels: "setpoint.local/acme-challenges=true" }).pluck("data.token"), ["answer"]);
        #{ json: make_certificate(#{ names: request.json.order.split(","), lifetime: "90d" }) }
    });
}

fn test_a_local_name_gets_the_projects_own_certificate_and_a_new_one_in_time() {
    apply(certificate(#{ names: ["a.localhost"] }));
    advance(5);
    let first = issued("web");
    assert_eq(first.issuer, read_certificate(lookup("Certificate", "web").status.authority).subject);
    jump_clock("59d");
    advance(5);
    assert_eq(issued("web"), first);
    jump_clock("2d");
    advance(5);
    assert(issued("web").not_after > first.not_after);
}

fn test_an_authority_is_asked_again_only_for_other_names() {
    fake_authority();
    apply(certificate(#{ names: ["a.example"], acme: global::ACME }));
    advance("12h");
    let orders = read_file("orders");
    delete(lookup("Certificate", "web"));
    advance(5);
    apply(certificate(#{ names: ["a.example"], acme: global::ACME }));
    advance("12h");
    assert_eq([read_file("orders"), lookup("ConfigMap", "web-challenges")], [orders, ()]);
    apply(certificate(#{ names: ["a.example", "b.example"], acme: global::ACME }));
    advance("12h");
    assert_eq(issued("web").names, ["a.example", "b.example"]);
}

fn test_hazard_a_failing_order_stays_within_an_authoritys_limits() {
    fake_authority();
    write_file("down", "");
    apply(certificate(#{ names: ["a.example"], acme: global::ACME }));
    for round in 0..5 {
        advance("11m");
        restart();
    }
    assert((read_file("orders") ?? "").len() <= 4);
    assert_eq(health(lookup("Certificate", "web")).status, "Failed");
    remove_file("down");
    advance("2d");
    assert_eq(health(lookup("Certificate", "web")).status, "Healthy");
}

fn test_a_secret_of_somebody_elses_is_left_alone() {
    let own = apply(t::object("v1", "Secret", "web", #{ stringData: #{ password: "x" } }));
    apply(certificate(#{ names: ["a.localhost"] }));
    advance(5);
    assert_eq([lookup("Secret", "web"), t::reason("Certificate", "web", "Failed")], [own, "SecretTaken"]);
}

fn test_what_no_authority_could_give_is_refused() {
    assert_refused(certificate(#{ names: ["a.example"] }), "name an authority");
    assert_refused(certificate(#{ names: ["*.a.example"], acme: global::ACME }), "wildcard");
    assert_refused(certificate(#{ names: ["A_b"] }), "lower case");
    assert_refused(app(#{ host: "a.example", tls: true }), "under .localhost");
    assert_refused(app(#{ host: "a.example", tls: #{ email: "a@a.example" } }), "{acme: URL}");
    assert_refused(app(#{ host: "http://a.localhost" }), "no scheme");
}

fn test_an_apps_host_becomes_an_ingress_and_its_url() {
    apply(app(#{ host: ["a.localhost", "b.localhost"], tls: true }));
    advance(5);
    let ports = [80, 8443].map(|port| #{ port: port, protocol: "TCP" });
    patch(lookup("Ingress", "web"), #{ status: #{ loadBalancer: #{ ingress: [#{ ip: "127.0.0.1", ports: ports }] } } }, #{ subresource: "status" });
    settle();
    assert_eq([lookup("App", "web").status.url, issued("web-tls").names], ["https://a.localhost:8443", ["a.localhost", "b.localhost"]]);
    apply(app(#{ host: "a.localhost" }));
    advance(5);
    assert_eq([lookup("App", "web").status.url, count("Certificate")], ["http://a.localhost", 0]);
}

fn test_an_ingress_that_names_no_secret_gets_a_local_certificate() {
    let backend = #{ service: #{ name: "web", port: #{ number: 80 } } };
    let spec = #{ defaultBackend: backend, tls: [#{ hosts: ["a.localhost", "a.example"] }] };
    let ingress = apply(t::object("networking.k8s.io/v1", "Ingress", "web", #{ spec: spec }));
    advance(5);
    assert_eq([issued("web-tls").names, events(ingress).pluck("reason").distinct()], [["a.localhost"], ["NoCertificate"]]);
}
