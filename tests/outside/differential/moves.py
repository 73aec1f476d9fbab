"""Random workloads, and what can happen to them.

A move is drawn once, from what both control planes agree on, and made on each. It is a description and a function
of the control plane and its objects.
"""

from control_plane import VERSION_OF
from settled import REVISION, describe, is_ready

KINDS = ["Deployment"] * 3 + ["StatefulSet", "DaemonSet", "Job"] * 2 + ["ReplicaSet", "ReplicationController"]
LABELS = {"app": "web"}
UNLIMITED = 2**31 - 1
# After a failure a Job waits ten seconds, and twice as long after the next.
MOST_JOB_FAILURES = 2


def containers(image):
    return [{"name": "app", "image": image, "ports": [{"name": "http", "containerPort": 8080}]}]


def without_unset(fields):
    return {key: value for key, value in fields.items() if value is not None}


class Game:
    def __init__(self, random, namespace):
        self.random, self.namespace = random, namespace
        self.kind = random.choice(KINDS)
        self.spec = without_unset(self._first_spec())
        self.job_failures = self.generation = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    # ---- What there is at first

    def first_objects(self):
        service = {"selector": LABELS, "ports": [{"port": 80, "targetPort": self.pick(80, "http", "absent")}]}
        service |= self.pick({}, {}, {"publishNotReadyAddresses": True}, {"clusterIP": "None"})
        objects = [self._object(self.kind, self.spec), self._object("Service", service)]
        if self.kind not in ("Job", "DaemonSet"):
            budget = {self.pick("minAvailable", "maxUnavailable"): self.pick(0, 1, 2, "34%", "100%")}
            objects.append(self._object("PodDisruptionBudget", {"selector": {"matchLabels": LABELS}, **budget}))
        return objects

    def _object(self, kind, spec):
        return {"apiVersion": VERSION_OF[kind], "kind": kind, "metadata": {"name": "web"}, "spec": spec}

    def _first_spec(self):
        pod = {"containers": containers("good:0"), **self.pick({}, {"serviceAccount": "default"})}
        spec = {"template": {"metadata": {"labels": LABELS}, "spec": pod}}
        if self.kind == "Job":
            pod["restartPolicy"] = "Never"
            return spec | self._job_fields()
        expression = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "other"]}]}
        spec["selector"] = self.pick({"matchLabels": LABELS}, expression)
        if self.kind != "DaemonSet":
            spec["replicas"] = self.pick(None, 2, 3, 5)
        if self.kind == "ReplicationController":
            spec["selector"] = self.pick(LABELS, None)
        elif self.kind != "ReplicaSet":
            spec["revisionHistoryLimit"] = self.pick(None, 0, 1, 2, UNLIMITED)
            spec |= self._strategy()
        if self.kind == "Deployment":
            spec["progressDeadlineSeconds"] = self.pick(None, None, UNLIMITED)
        if self.kind == "StatefulSet":
            spec |= self._stateful_fields()
        return spec

    def _job_fields(self):
        fields = {"parallelism": self.pick(1, 2, 3), "completions": self.pick(None, 1, 3, 4)}
        fields |= {"backoffLimit": self.pick(None, 0, 1), "suspend": self.pick(None, None, None, True)}
        rule = {"action": self.pick("FailJob", "Ignore", "Count")}
        rule["onExitCodes"] = {"operator": self.pick("In", "NotIn"), "values": [42]}
        fields |= self.pick({}, {"podReplacementPolicy": "Failed"}, {"podFailurePolicy": {"rules": [rule]}})
        if fields["completions"] and self.pick(True, False):
            policy = {"rules": [self.pick({"succeededCount": 1}, {"succeededIndexes": "0"})]}
            per_index = {"backoffLimitPerIndex": self.pick(0, 1), "maxFailedIndexes": self.pick(None, 0, 1)}
            fields |= {"completionMode": "Indexed"} | self.pick({}, {"successPolicy": policy}, per_index)
        return fields

    def _stateful_fields(self):
        fields = {"podManagementPolicy": self.pick(None, "Parallel"), "ordinals": self.pick(None, {"start": 2})}
        if self.pick(True, False, False):
            # No class provides this claim, so the Pods stay Pending.
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            meta = {"name": "data", "annotations": {"volume.beta.kubernetes.io/storage-class": "absent"}}
            fields["volumeClaimTemplates"] = [{"metadata": meta, "spec": claim}]
            fields |= self._retention()
        return fields | {"serviceName": self.pick(None, "web")}

    def _retention(self):
        policy = {when: self.pick("Retain", "Delete") for when in ("whenScaled", "whenDeleted")}
        return {"persistentVolumeClaimRetentionPolicy": policy}

    def _strategy(self):
        if self.kind == "StatefulSet":
            rolling = {"partition": self.pick(0, 0, 1, 2)}
        else:
            both = [(1, 1), ("25%", "25%"), ("100%", "50%")] if self.kind == "Deployment" else []
            surge, unavailable = self.pick((0, 1), (1, 0), (0, "50%"), ("50%", 0), *both)
            rolling = {"maxSurge": surge, "maxUnavailable": unavailable}
        field, other = ("strategy", "Recreate") if self.kind == "Deployment" else ("updateStrategy", "OnDelete")
        rolling = {"type": "RollingUpdate", "rollingUpdate": rolling}
        return {field: self.pick(rolling, rolling, {"type": other, "rollingUpdate": None})}

    # ---- Moves

    def next_move(self, objects):
        """A move, and for how many seconds its consequences may wait on a timer."""
        pods = [it for it in objects if it["kind"] == "Pod" and it["metadata"]["labels"].get("app") == "web"]
        workload = next((it for it in objects if (it["kind"], it["metadata"]["name"]) == (self.kind, "web")), None)
        if workload is None:
            again = self._object(self.kind, self.spec)
            # To Kubernetes a Pod with its DaemonSet's generation is up to date, even one of an earlier DaemonSet.
            self.generation += 100
            again["metadata"]["annotations"] = {"deprecated.daemonset.template.generation": str(self.generation)}
            return ("make it again", lambda side, _: side.resource(self.kind, self.namespace).create(again)), 0
        if self.kind == "Job":
            return self._job_move(pods)
        moves = self._edits(workload, pods) * 2 + self._pod_moves(pods) + self._deletions(objects)
        return self.random.choice(moves), 0

    def _edit(self, spec=None, annotations=None):
        patch = without_unset({"spec": spec, "metadata": annotations and {"annotations": annotations}})
        return f"patch {patch}", lambda side, _: side.resource(self.kind, self.namespace).patch("web", patch)

    def _edits(self, workload, pods):
        edits = [] if self.kind == "DaemonSet" else [self._edit({"replicas": self.random.randrange(7)})]
        # Setpoint replaces a StatefulSet's outdated Pod that is not ready, on purpose.
        if self.kind == "StatefulSet" and not all(is_ready(pod) or pod["status"]["phase"] == "Failed" for pod in pods):
            # It also goes on scaling down where Kubernetes stops for good, at the second Pod that is not ready.
            return [self._edit(self._retention()), *edits * (sum(not is_ready(pod) for pod in pods) < 2)]
        for image in self.random.sample(["good:0", "good:1", "good:2", "bad:1", "bad:2"], 2):
            cause = self.pick(None, {"kubernetes.io/change-cause": image})
            edits.append(self._edit({"template": {"spec": {"containers": containers(image)}}}, cause))
        if self.kind in ("Deployment", "StatefulSet", "DaemonSet"):
            edits.append(self._edit(self._strategy() | {"revisionHistoryLimit": self.pick(0, 1, 10)}))
        if self.kind == "DaemonSet" and len({describe(pod, self.kind) for pod in pods}) == 1:
            edits.append(self._edit({"template": {"spec": {"nodeSelector": {"zone": self.pick("near", "far", None)}}}}))
        if self.kind == "Deployment":
            edits.append(self._edit({"paused": not workload["spec"].get("paused")}))
            newest = int(workload["metadata"].get("annotations", {}).get(REVISION, 1))
            back = self._edit(annotations={"deprecated.deployment.rollback.to": str(self.random.randrange(newest + 2))})
            edits += self.pick([], [back])
        return edits

    def _with_one(self, candidates, what, act):
        """A move on one of `candidates`, which each side finds by its description. Gives none if there is none."""
        if not candidates:
            return []
        line = self.random.choice(sorted(describe(it, self.kind) for it in candidates))

        def move(side, objects):
            item = next(it for it in objects if it["kind"] == candidates[0]["kind"] and describe(it, self.kind) == line)
            act(side, side.resource(item["kind"], self.namespace), item)

        return [(f"{what}: {line}", move)]

    def _report(self, pods, outcome, exit_code=1):
        running = [pod for pod in pods if pod["status"]["phase"] == "Running"]
        return self._with_one(
            running, f"{outcome} {exit_code}", lambda side, _, it: side.report(it, outcome, exit_code)
        )

    def _delete(self, items, policy="Background"):
        def delete(_, resource, item):
            resource.delete(item["metadata"]["name"], propagationPolicy=policy)

        return self._with_one(items, f"delete, {policy}", delete)

    def _mark(self, pods, metadata):
        def patch(_, resource, pod):
            resource.patch(pod["metadata"]["name"], {"metadata": metadata})

        return self._with_one(pods, f"patch {metadata}", patch)

    def _pod_moves(self, pods):
        moves = self._delete(pods) + self._report(pods, "fail") + self._report(pods, self.pick("ready", "unready"))
        # A StatefulSet can never replace a Pod that has left it and kept its name.
        if self.kind != "StatefulSet":
            moves += self._mark(pods, {"labels": {"app": "stray"}})
        if self.kind in ("Deployment", "ReplicaSet", "ReplicationController"):
            cost = {"controller.kubernetes.io/pod-deletion-cost": self.pick("-5", "7")}
            moves += self._mark(pods, {"annotations": cost})
        return moves

    def _deletions(self, objects):
        def of(kind):
            return [it for it in objects if it["kind"] == kind]

        policy = self.pick("Background", "Foreground", "Orphan")
        if self.kind == "StatefulSet" and not all(map(is_ready, of("Pod"))):
            policy = "Background"
        children = of("ReplicaSet") if self.kind == "Deployment" else of("PersistentVolumeClaim")
        return self._delete(of(self.kind), policy) + self._delete(children)

    def _job_move(self, pods):
        harmless = [self._edit({"suspend": self.pick(True, False, False)}), *self._report(pods, "succeed") * 3]
        # Which index stops when there are too many is chance.
        lowest = 4 if self.spec.get("completionMode") else 0
        harmless.append(self._edit({"parallelism": self.random.randrange(lowest, 5)}))
        running = [pod for pod in pods if pod["status"]["phase"] == "Running"]
        # Once a work queue is empty, a deleted Pod counts as failed only if it ends before the Job is seen to be done.
        is_drained = not self.spec.get("completions") and any(pod["status"]["phase"] == "Succeeded" for pod in pods)
        failures = self._report(pods, "fail", self.pick(1, 42)) + self._delete([] if is_drained else running)
        if failures and self.job_failures < MOST_JOB_FAILURES and self.pick(True, False):
            self.job_failures += 1
            return self.random.choice(failures), 10 * self.job_failures
        return self.random.choice(harmless), 0
