import "lib/testing" as t;

fn test_an_event_goes_an_hour_after_it_last_happened() {
    apply(t::object("v1", "Event", "seen", #{ involvedObject: #{ kind: "Pod", namespace: "default", name: "web" } }));
    advance("30m");
    t::change("Event", "seen", #{ lastTimestamp: timestamp(now()) });
    advance("59m");
    assert(lookup("Event", "seen") != ());
    advance("2m");
    assert_eq(lookup("Event", "seen"), ());
}
