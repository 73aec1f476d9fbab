fn heaters_at(celsius) {
    patch(lookup("ConfigMap", "kitchen-sensor"), #{ data: #{ celsius: celsius } });
    settle();
    lookup("Deployment", "kitchen-heater").spec.replicas
}

fn test_the_heater_switches_only_outside_the_tolerance() {
    apply_file("manifests/kitchen.yaml");
    settle();
    assert_eq(["18", "21.4", "21.5", "20.6", "20.4"].map(|celsius| heaters_at(celsius)), [1, 1, 0, 0, 1]);
}

fn test_a_broken_sensor_turns_the_heater_off() {
    apply_file("manifests/kitchen.yaml");
    settle();
    assert_eq(heaters_at("warm"), 0);
    assert_eq(lookup("Thermostat", "kitchen").get_path("status.conditions[type=Ready].reason"), "NoReading");
}
