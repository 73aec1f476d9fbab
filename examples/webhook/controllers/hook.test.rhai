fn push(id, body, key) {
    let headers = #{ "X-GitHub-Delivery": id, "X-Hub-Signature-256": `sha256=${hmac_sha256(key, body)}` };
    send_request("/hooks/deploy", #{ headers: headers, body: body })
}

fn test_each_delivery_starts_one_job() {
    apply_file("manifests");
    for id in ["1", "2", "1"] {
        assert_eq(push(id, #{ ref: "main" }.to_json(), "change-me"), 202);
        restart();
        settle();
    }
    assert_eq([count("Job"), count("WebhookRequest")], [2, 0]);
}

fn test_a_forged_or_senseless_request_starts_nothing() {
    apply_file("manifests");
    assert_eq(push("1", #{ ref: "main" }.to_json(), "guess"), 401);
    assert_eq(push("2", "hello", "change-me"), 202);
    settle();
    assert_eq([count("Job"), count("WebhookRequest")], [0, 0]);
}
