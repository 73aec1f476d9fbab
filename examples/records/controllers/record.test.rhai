const URL = "http://127.0.0.1:8053/records/default/www";

// Answers as the service would. `this` is its state.
fn serve(request) {
    if this.is_down {
        return #{ status: 503 };
    }
    switch request.method {
        "PUT" => this.records[request.url] = parse_json(request.body),
        "DELETE" => this.records.remove(request.url),
    }
    if request.url in this.records { #{ status: 200, json: this.records[request.url] } } else { #{ status: 404 } }
}

fn test_a_record_is_stored_and_restored() {
    let service = #{ records: #{}, is_down: false };
    fake_http(|request| service.serve(request));
    apply_file("manifests/records.yaml");
    settle();
    assert_eq(service.records[URL].value, "192.0.2.10");
    service.records[URL].value = "tampered";
    advance("2m");
    assert_eq(service.records[URL].value, "192.0.2.10");
}

fn test_a_deleted_record_stays_until_the_service_has_let_it_go() {
    let service = #{ records: #{}, is_down: false };
    fake_http(|request| service.serve(request));
    apply_file("manifests/records.yaml");
    settle();
    service.is_down = true;
    delete(lookup("Record", "www"));
    advance("1m");
    assert(lookup("Record", "www").is_terminating());
    service.is_down = false;
    advance("20m");
    assert_eq([count("Record"), service.records.len()], [0, 0]);
}
