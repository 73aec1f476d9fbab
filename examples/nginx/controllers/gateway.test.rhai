const TEMPLATE = "{% for route in routes %}{{ route.spec.path }};{% endfor %}";

fn route(name, path) {
    #{ apiVersion: "example.com/v1", kind: "Route", metadata: #{ name: name }, spec: #{ path: path, redirect: "http://a" } }
}

fn test_a_new_route_is_loaded_and_one_that_nginx_rejects_is_not() {
    let nginx = #{ loaded: () };
    fake_run(|program, args| {
        if "reload" in args { nginx.loaded = read_file("nginx/links.conf"); }
        #{ code: if "-t" in args && "/bad" in read_file("nginx/links.next.conf") { 1 } else { 0 }, stderr: "no good" }
    });
    write_file("nginx/template.conf", TEMPLATE);
    apply_file("manifests");
    advance("5s");
    apply(route("wiki", "/wiki"));
    settle();
    assert_eq(nginx.loaded, "/docs;/wiki;");
    apply(route("wiki", "/bad"));
    settle();
    assert_eq([read_file("nginx/links.conf"), nginx.loaded], ["/docs;/wiki;", "/docs;/wiki;"]);
    assert_eq(lookup("Gateway", "links").status.conditions[0].message, "no good");
}
