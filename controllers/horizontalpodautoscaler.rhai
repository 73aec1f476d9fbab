// Scales any kind that has a `scale` so that its Pods' use of CPU or memory stays near a target.
// The metrics propose a size; the stabilisation windows and the policies then damp the move.

import "lib/conditions" as conditions;
import "lib/pods" as pods;

const CONTROLS = #{ apiVersion: "autoscaling/v2", kind: "HorizontalPodAutoscaler", wake: ["spec"] };

// Metrics are measured and not written, so no change wakes this controller.
const PERIOD = 15;
const NAME = "metadata.name";
const SCALE = #{ subresource: "scale" };
// For so long after its start a Pod may be warming up. One that was last ready only in its first moments never was.
const WARM_UP = 300;
const FIRST_MOMENTS = 30;

const DEFAULT_BEHAVIOR = #{
    scaleUp: #{
        stabilizationWindowSeconds: 0, selectPolicy: "Max", tolerance: "0.1",
        policies: [#{ type: "Pods", value: 4, periodSeconds: 15 }, #{ type: "Percent", value: 100, periodSeconds: 15 }],
    },
    scaleDown: #{
        stabilizationWindowSeconds: 300, selectPolicy: "Max", tolerance: "0.1",
        policies: [#{ type: "Percent", value: 100, periodSeconds: 15 }],
    },
};
// The longest window or period that the API accepts.
const MEMORY_SPAN = 3600;

fn reconcile(autoscaler) {
    wake_after(PERIOD);
    let target = autoscaler.spec.scaleTargetRef;
    let scale = scale_of(target);
    if scale.failure != () {
        warn("FailedGetScale", scale.failure);
        set_condition("AbleToScale", false, "FailedGetScale", scale.failure);
        return;
    }

    let current = scale.spec?.replicas ?? 0;
    let plan = decide(autoscaler, scale, current);
    let able = conditions::make("AbleToScale", true, "SucceededGetScale", "The target's scale can be read");
    if plan.replicas != current {
        // First, so that no restart can hide a move from the policies.
        set_status(#{ lastScaleTime: timestamp(now()) });
        patch(scale, #{ spec: #{ replicas: plan.replicas } }, target.only(["apiVersion", "kind"]) + SCALE);
        note("changes", plan.replicas - current);
        event("SuccessfulRescale", `New size: ${plan.replicas}; reason: ${plan.why}`);
        able = conditions::make("AbleToScale", true, "SucceededRescale", `The target was scaled to ${plan.replicas}`);
    }
    let all = ([able] + plan.findings).reduce(|all, it| conditions::put(all, it), autoscaler.status?.conditions);
    set_status(#{
        currentReplicas: current, desiredReplicas: plan.replicas, currentMetrics: plan.metrics, conditions: all,
    });
}

// The target's Scale, or `#{ failure }`.
fn scale_of(target) {
    try {
        let scale = lookup(target.kind, target.name, SCALE + #{ apiVersion: target.apiVersion, wake: "existence" });
        return scale ?? #{ failure: `${target.kind} "${target.name}" was not found` };
    } catch (error) {
        return #{ failure: error.message };
    }
}

// The names of the other autoscalers that answer for some of the same Pods.
fn rivals(autoscaler, selector) {
    let others = list("HorizontalPodAutoscaler", #{ wake: false }).without(NAME, autoscaler.metadata.name);
    let selected = if others.is_empty() { [] } else { list("Pod", #{ labels: selector, wake: false }) };
    let overlapping = others.filter(|other| {
        let theirs = scale_of(other.spec.scaleTargetRef).status?.selector.or_unset();
        theirs != () && !selected.matching_labels(theirs).is_empty()
    });
    overlapping.pluck(NAME)
}

fn decide(autoscaler, scale, current) {
    let spec = autoscaler.spec;
    // After a restart, the present size stands in for the lost proposals, and the last move may have been of any size.
    if recall() == () {
        remember(#{ unknown_move: time(autoscaler.status?.lastScaleTime ?? 0) });
        note("proposals", current);
    }
    if current == 0 {
        return stay(current, "ScalingDisabled", "The target has been scaled to zero by hand");
    }
    if current < spec.minReplicas || current > spec.maxReplicas {
        return #{ replicas: within(current, spec.minReplicas, spec.maxReplicas), why: "out of range", findings: [] };
    }
    if scale.status?.selector.or_unset() == () {
        return stay(current, "InvalidSelector", "The target's scale has no selector by which to find its Pods");
    }
    let others = rivals(autoscaler, scale.status.selector).join(", ");
    if others != "" {
        let message = `These Pods are also scaled by ${others}; keep one autoscaler, with all the metrics`;
        warn("AmbiguousSelector", message);
        return stay(current, "AmbiguousSelector", message);
    }
    let behavior = DEFAULT_BEHAVIOR.merged(spec.behavior ?? #{});
    let readings = spec.metrics.map(|metric| read(metric, scale.status.selector, current, behavior));
    let failed = readings.without("failure", ()).get(0);
    let highest = readings.where("failure", ()).order_by([#{ highest: "replicas" }]).get(0);
    // A metric that can't be read may be the one that needs the replicas: growing is safe, shrinking is not.
    if failed != () && (highest == () || highest.replicas < current) {
        warn(failed.failure, failed.message);
        return stay(current, failed.failure, failed.message);
    }

    let steady = stabilised(highest.replicas, current, behavior);
    let paced = within(steady, furthest(behavior.scaleDown, current, -1), furthest(behavior.scaleUp, current, 1));
    let replicas = within(paced, spec.minReplicas, spec.maxReplicas);
    let limit = if replicas < paced { "TooManyReplicas" } else if replicas > paced { "TooFewReplicas" }
        else if paced < steady { "ScaleUpLimit" } else if paced > steady { "ScaleDownLimit" };
    #{
        replicas: replicas, metrics: readings.pluck("status"),
        why: `${highest.name} ${if replicas > current { "above" } else { "below" }} target`,
        findings: [
            conditions::make("ScalingActive", true, "ValidMetricFound", `The size follows ${highest.name}`),
            conditions::make("ScalingLimited", limit != (), limit ?? "DesiredWithinRange", `${steady} are asked for`),
        ],
    }
}

fn stay(current, reason, message) {
    #{ replicas: current, findings: [conditions::make("ScalingActive", false, reason, message)] }
}

fn within(number, low, high) { min(max(number, low), high) }

// ---- What the metrics propose

// Gives `#{ name, replicas, status }`, or `#{ failure, message }`.
fn read(metric, selector, current, behavior) {
    try {
        if metric.type != "Resource" && metric.type != "ContainerResource" {
            throw #{ message: `Metrics of type ${metric.type} are not supported; use Resource or ContainerResource` };
        }
        let field = if metric.type == "Resource" { "resource" } else { "containerResource" };
        let reading = propose(metric[field], selector, current, behavior);
        let status = #{ type: metric.type };
        status[field] = metric[field].only(["name", "container"]) + #{ current: reading.current };
        return #{ name: metric[field].name, replicas: reading.replicas, status: status };
    } catch (error) {
        return #{ failure: `FailedGet${metric.type}Metric`, message: error.message };
    }
}

fn propose(source, selector, current, behavior) {
    let active = list("Pod", #{ labels: selector, fields: pods::ACTIVE, wake: false });
    let samples = list("PodMetrics", #{ labels: selector, wake: false });
    let running = active.where("status.phase", "Running");
    let measured = running.where(NAME, samples.pluck(NAME));
    // A Pod that is starting up burns CPU that says nothing about the load. One that the load made unready counts.
    if source.name == "cpu" {
        measured = measured.where(pods::READY) + measured.without(pods::READY).filter(|pod| has_served(pod));
    }
    if measured.is_empty() {
        throw #{ message: `No ready Pod has a figure for ${source.name}` };
    }
    let unmeasured = running.without(NAME, samples.pluck(NAME));
    let containers = if source.container == () { "containers" } else { `containers[name=${source.container}]` };
    let usage = samples.where(NAME, measured.pluck(NAME)).total_quantity(`${containers}.usage.${source.name}`);

    let ratio = usage.to_float() / allowance(source, measured);
    let now_at = #{ averageValue: `${usage / measured.len()}` };
    if source.target.averageUtilization != () {
        now_at.averageUtilization = (ratio * source.target.averageUtilization + 1e-9).floor().to_int();
    }

    // Pods without a figure are assumed to be whatever argues against the move: idle when growing, busy when shrinking.
    let grows = ratio > 1.0;
    let assumed = if grows { active } else { measured + unmeasured };
    let busy = allowance(source, unmeasured) * max(100.0 / (source.target.averageUtilization ?? 100), 1.0);
    let cautious = (usage.to_float() + if grows { 0.0 } else { busy }) / allowance(source, assumed);
    let tolerance = quantity(if grows { behavior.scaleUp } else { behavior.scaleDown }.tolerance).to_float();
    let proposed = (cautious * assumed.len() - 1e-9).ceiling().to_int();
    let direction = if grows { 1 } else { -1 };
    let convincing = direction * (cautious - 1.0) > tolerance + 1e-9 && direction * (proposed - current) > 0;
    #{ replicas: if convincing { proposed } else { current }, current: now_at }
}

fn has_served(pod) {
    let started = time(pod.status.startTime ?? now());
    let unready_since = time(conditions::of(pod, "Ready")?.lastTransitionTime ?? started);
    now() >= started + WARM_UP && unready_since >= started + FIRST_MOMENTS
}

// What these Pods would use together if each were exactly on target.
fn allowance(source, some_pods) {
    if source.target.averageUtilization == () {
        return quantity(source.target.averageValue).to_float() * some_pods.len();
    }
    let request = `resources.requests.${source.name}`;
    // A request for the whole Pod stands for those of its containers.
    let whole = if source.container == () { some_pods.without(`spec.${request}`, ()) } else { [] };
    let others = some_pods.without(NAME, whole.pluck(NAME));
    let containers = others.pluck("spec.containers") + others.pluck("spec.initContainers[restartPolicy=Always]");
    if source.container != () {
        containers = containers.where("name", source.container);
    }
    let total = (whole.pluck("spec") + containers).total_quantity(request).to_float();
    if !containers.where(request, ()).is_empty() || (total == 0.0 && !some_pods.is_empty()) {
        throw #{ message: `A target in percent needs ${request} on the Pod or on every container` };
    }
    total * source.target.averageUtilization / 100.0
}

// ---- Damping

// Grows only as far as every recent proposal agrees, and shrinks only as far as every one allows.
fn stabilised(proposed, current, behavior) {
    let floor = (recent("proposals", behavior.scaleUp.stabilizationWindowSeconds) + [proposed]).lowest();
    let ceiling = (recent("proposals", behavior.scaleDown.stabilizationWindowSeconds) + [proposed]).highest();
    note("proposals", proposed);
    within(current, floor, ceiling)
}

// The furthest that the policies let the size move now, in the direction 1 or -1.
fn furthest(rules, current, direction) {
    if rules.selectPolicy == "Disabled" {
        return current;
    }
    let steps = rules.policies.map(|policy| {
        let at_start = current - recent("changes", policy.periodSeconds).total();
        let allowed = if policy.type == "Pods" { policy.value } else { portion_up(`${policy.value}%`, at_start) };
        let is_spent = recall().unknown_move > now() - policy.periodSeconds;
        if is_spent { 0 } else { max(allowed - direction * (current - at_start), 0) }
    });
    current + direction * if rules.selectPolicy == "Min" { steps.lowest() } else { steps.highest() }
}

fn note(series, number) {
    let kept = (recall()[series] ?? []).where("at", #{ above: now() - MEMORY_SPAN });
    remember(recall().plus(series, kept + [#{ at: now(), number: number }]));
}

fn recent(series, seconds) {
    (recall()[series] ?? []).where("at", #{ above: now() - seconds }).pluck("number")
}
