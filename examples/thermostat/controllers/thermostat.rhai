// Keeps a room near its target temperature by switching its heater, which is a Deployment of one replica or none.
// The room's sensor writes `celsius` into a ConfigMap.

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "Thermostat",
    schema: #{
        target: #{ type: "number", required: true },
        tolerance: #{ type: "number", "default": 0.5 },
        sensor: #{ type: "string", required: true },
    },
    status: #{ celsius: "number", heating: "boolean" },
    columns: ["spec.target", "status.celsius", "status.heating"],
};

fn reconcile(thermostat) {
    let spec = thermostat.spec;
    let celsius = read(spec.sensor);
    let was_heating = thermostat.status?.heating ?? false;

    // Within the tolerance nothing changes, so that the heater does not flap. Without a reading, off is the safe side.
    let limit = if was_heating { spec.target + spec.tolerance } else { spec.target - spec.tolerance };
    let heating = celsius != () && celsius < limit;

    ensure(heater(thermostat.metadata.name, heating));
    set_status(#{ celsius: celsius, heating: heating });
    if celsius == () {
        set_condition("Ready", false, "NoReading", `ConfigMap ${spec.sensor} has no number in celsius`);
    } else {
        set_condition("Ready", true, "Reading", "The sensor has a reading");
    }
    if heating != was_heating {
        let reason = if heating { "HeaterOn" } else { "HeaterOff" };
        event(reason, `It is ${celsius ?? "unknown"} °C, and the target is ${spec.target}`);
    }
}

// The temperature, or `()`.
fn read(sensor) {
    let text = lookup("ConfigMap", sensor)?.data?.celsius;
    try { return text?.parse_float(); } catch { return; }
}

fn heater(room, heating) {
    let labels = #{ heater: room };
    let burner = #{ name: "burner", image: "host", command: ["sh", "-c", "while echo heating; do sleep 5; done"] };
    #{
        apiVersion: "apps/v1", kind: "Deployment", metadata: #{ name: `${room}-heater` },
        spec: #{
            replicas: if heating { 1 } else { 0 },
            selector: #{ matchLabels: labels },
            template: #{ metadata: #{ labels: labels }, spec: #{ containers: [burner] } },
        },
    }
}
