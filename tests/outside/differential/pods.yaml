apiVersion: v1
kind: Pod
metadata:
  name: plain
  labels: {app: web}
  annotations: {example.com/note: any text}
  finalizers: [example.com/hold]
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: "1234", controller: true}]
spec:
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 10
  activeDeadlineSeconds: 600
  hostname: web
  subdomain: pods
  nodeName: node-1
  schedulerName: other
  containers:
    - name: app
      image: app:1
      imagePullPolicy: Never
      args: [serve]
      workingDir: /srv
      terminationMessagePolicy: FallbackToLogsOnError
      ports: [{name: http, containerPort: 80, hostPort: 8080, protocol: TCP}, {name: dns, containerPort: 53}]
      resources: {requests: {cpu: 100m, memory: 1Gi}, limits: {cpu: "1", example.com/gpu: "1"}}
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
    - {name: side, image: registry.example:5000/side}
---
apiVersion: v1
kind: Pod
metadata: {name: environment}
spec:
  dnsPolicy: None
  dnsConfig: {nameservers: [10.0.0.1], searches: [example.com], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 10.0.0.2, hostnames: [db.example]}]
  readinessGates: [{conditionType: example.com/warm}]
  imagePullSecrets: [{name: pull}]
  os: {name: linux}
  containers:
    - name: app
      image: app:latest
      envFrom: [{prefix: A_, configMapRef: {name: a}}, {secretRef: {name: b, optional: true}}]
      env:
        - {name: PLAIN, value: text}
        - {name: FIELD, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
        - {name: LABEL, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
        - {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
        - {name: SETTING, valueFrom: {configMapKeyRef: {name: a, key: k}}}
        - {name: SECRET, valueFrom: {secretKeyRef: {name: b, key: k}}}
---
apiVersion: v1
kind: Pod
metadata: {name: probes}
spec:
  hostNetwork: true
  initContainers:
    - {name: once, image: init:1}
    - {name: sidecar, image: side:1, restartPolicy: Always, startupProbe: {exec: {command: ["true"]}}}
  containers:
    - name: app
      image: app:1
      ports: [{containerPort: 80, hostPort: 80}]
      livenessProbe:
        httpGet: {port: http, path: /live, scheme: HTTPS, httpHeaders: [{name: X-Probe, value: "1"}]}
        initialDelaySeconds: 1
        timeoutSeconds: 1
        periodSeconds: 5
        successThreshold: 1
        failureThreshold: 2
        terminationGracePeriodSeconds: 5
      readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2}
      startupProbe: {grpc: {port: 9000}}
      lifecycle: {postStart: {httpGet: {port: 80}}, preStop: {sleep: {seconds: 5}}}
---
apiVersion: v1
kind: Pod
metadata: {name: volumes}
spec:
  containers:
    - name: app
      image: app:1
      volumeMounts:
        - {name: scratch, mountPath: /scratch, subPath: a/b, mountPropagation: HostToContainer}
        - {name: settings, mountPath: /etc/app, readOnly: true, recursiveReadOnly: Enabled, subPathExpr: $(A)}
      volumeDevices: [{name: data, devicePath: /dev/data}]
  volumes:
    - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
    - {name: host, hostPath: {path: /srv, type: Directory}}
    - {name: settings, configMap: {name: a, defaultMode: 256, items: [{key: k, path: a/b, mode: 256}]}}
    - {name: keys, secret: {secretName: b}}
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: shared, nfs: {server: files.example, path: /export}}
    - {name: driver, csi: {driver: csi.example.com}}
    - name: facts
      downwardAPI:
        items:
          - {path: labels, fieldRef: {fieldPath: metadata.labels}}
          - {path: memory, resourceFieldRef: {containerName: app, resource: limits.memory}}
    - name: mixed
      projected:
        sources:
          - {configMap: {name: a, items: [{key: k, path: one}]}}
          - {secret: {name: b, items: [{key: k, path: two}]}}
          - {serviceAccountToken: {path: token, expirationSeconds: 3600}}
    - name: own
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: placement}
spec:
  containers: [{name: app, image: app:1}]
  nodeSelector: {pool: a}
  schedulingGates: [{name: example.com/quota}]
  tolerations:
    - {key: slow, operator: Equal, value: "yes", effect: NoExecute, tolerationSeconds: 60}
    - {operator: Exists, effect: NoSchedule}
  topologySpreadConstraints:
    - maxSkew: 1
      minDomains: 2
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      nodeTaintsPolicy: Honor
      labelSelector: {matchLabels: {app: web}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: disk, operator: In, values: [ssd]}, {key: cores, operator: Gt, values: ["2"]}]
            matchFields: [{key: metadata.name, operator: NotIn, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: new, operator: Exists}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, namespaces: [other], labelSelector: {matchLabels: {app: db}}}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, podAffinityTerm: {topologyKey: zone, namespaceSelector: {matchLabels: {team: a}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: label-keys, labels: {hash: abc, tenant: a}}
spec:
  containers: [{name: app, image: app:1, resources: {limits: {cpu: "1", memory: 1Gi}}}]
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}, matchLabelKeys: [hash]}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {}, matchLabelKeys: [hash], mismatchLabelKeys: [tenant]}
---
apiVersion: v1
kind: Pod
metadata: {name: security}
spec:
  shareProcessNamespace: true
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: [4]
    sysctls: [{name: net.core.somaxconn, value: "1024"}]
    seccompProfile: {type: Localhost, localhostProfile: a/b.json}
  containers:
    - name: app
      image: app:1
      securityContext:
        runAsUser: 1
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        procMount: Default
        capabilities: {add: [NET_ADMIN], drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
        appArmorProfile: {type: Unconfined}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: web}
template:
  metadata: {labels: {app: web}, annotations: {a: b}}
  spec: {serviceAccountName: web, priorityClassName: high, containers: [{name: app, image: app:1}]}
