apiVersion: example.com/v1
kind: Thermostat
metadata: {name: kitchen}
spec: {target: 21, sensor: kitchen-sensor}
---
# Change the reading, and watch `setpoint get thermostats -w`.
apiVersion: v1
kind: ConfigMap
metadata: {name: kitchen-sensor}
data: {celsius: "18"}
