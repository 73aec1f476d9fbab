// Runs a Workflow's steps as Jobs, each once all the steps that it comes `after` have succeeded.
// A step that fails holds back those that depend on it; delete its Job to try it again.

import "lib/jobs" as jobs;

const CONTROLS = #{
    apiVersion: "example.com/v1", kind: "Workflow",
    schema: #{
        steps: #{ type: "array", required: true, items: #{
            type: "object", required: ["name", "run"],
            properties: #{
                name: #{ type: "string" }, run: #{ type: "string" },
                after: #{ type: "array", items: #{ type: "string" }, "default": [] },
            },
        } },
    },
    status: #{ phase: "string", progress: "string", steps: #{ type: "object", additionalProperties: "string" } },
    columns: ["status.phase", "status.progress"],
};

fn reconcile(workflow) {
    let steps = workflow.spec.steps;
    let states = #{};
    for step in steps {
        states[step.name] = state_of(lookup("Job", job_name(workflow, step)));
    }
    for step in steps {
        if states[step.name] == "Waiting" && step.after.all(|earlier| states[earlier] == "Complete") {
            ensure(job(workflow, step));
            states[step.name] = "Running";
        }
    }

    let counts = states.values().tally();
    // With nothing running or failed, a step that still waits does so for itself or for a step that does not exist.
    let at_rest = if "Waiting" in counts { "Stuck" } else { "Complete" };
    let phase = ["Running", "Failed"].find(|state| state in counts) ?? at_rest;
    if phase == "Stuck" {
        warn("Stuck", "Some steps can never start; look in their `after` for a circle or a misspelt name");
    }
    set_status(#{ phase: phase, steps: states, progress: `${counts.Complete ?? 0}/${steps.len()}` });
}

fn state_of(job) {
    if job == () { "Waiting" } else { jobs::ending(job)?.type ?? "Running" }
}

fn job_name(workflow, step) { `${workflow.metadata.name}-${step.name}` }

fn job(workflow, step) {
    let container = #{ name: "step", image: "host", command: ["sh", "-c", step.run] };
    #{
        apiVersion: "batch/v1", kind: "Job", metadata: #{ name: job_name(workflow, step) },
        spec: #{ backoffLimit: 0, template: #{ spec: #{ restartPolicy: "Never", containers: [container] } } },
    }
}
