// Required labels: every workload names its team.

const CONTROLS = #{ kind: ["Deployment", "StatefulSet", "DaemonSet", "CronJob"] };

fn validate(workload) {
    if workload.metadata.labels?.team == () { deny("metadata.labels.team", "say which team owns it"); }
}
