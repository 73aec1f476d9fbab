import "lib/testing" as t;

fn test_a_request_that_nothing_takes_is_dropped_after_a_week() {
    apply(t::object("setpoint.local/v1", "WebhookRequest", "old", #{ spec: #{ body: "{}" } }));
    advance("6d");
    assert_eq(count("WebhookRequest"), 1);
    advance("1d");
    assert_eq(count("WebhookRequest"), 0);
}
