apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {a.txt: text}
binaryData: {b.bin: AAEC}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: frozen}
immutable: true
data: {a: b}
---
apiVersion: v1
kind: Secret
metadata: {name: certificate}
type: kubernetes.io/tls
data: {tls.crt: AAEC}
stringData: {tls.key: text}
---
apiVersion: v1
kind: Secret
metadata: {name: pull}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: "{}"}
---
apiVersion: v1
kind: Secret
metadata: {name: token, annotations: {kubernetes.io/service-account.name: default}}
type: kubernetes.io/service-account-token
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}
automountServiceAccountToken: false
imagePullSecrets: [{name: pull}]
---
apiVersion: v1
kind: Namespace
metadata: {name: team}
spec: {finalizers: [example.com/hold]}
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
spec:
  podCIDR: 10.1.0.0/24
  providerID: example://1
  unschedulable: true
  taints: [{key: slow, value: "yes", effect: NoSchedule}]
status: {capacity: {cpu: "2", pods: "110"}}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: leader}
spec: {holderIdentity: a, leaseDurationSeconds: 15, leaseTransitions: 1, renewTime: "2030-01-02T03:04:05.000006+01:00"}
---
apiVersion: v1
kind: Event
metadata: {name: web.1}
involvedObject: {kind: Pod, name: web, namespace: differential}
reason: Started
message: It started
type: Normal
count: 2
firstTimestamp: "2030-01-02T03:04:05Z"
source: {component: test}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: web.2}
regarding: {kind: Pod, name: web, namespace: differential}
eventTime: "2030-01-02T03:04:05.000006Z"
reportingController: example.com/test
reportingInstance: one
action: Start
reason: Started
note: It started
type: Normal
series: {count: 2, lastObservedTime: "2030-01-02T03:05:05.000006Z"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
preemptionPolicy: Never
description: Goes first
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  persistentVolumeReclaimPolicy: Delete
  storageClassName: fast
  volumeMode: Filesystem
  local: {path: /mnt/disk}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: folder}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOncePod], hostPath: {path: /srv}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: fast
  volumeMode: Block
  volumeName: disk
  selector: {matchLabels: {speed: high}}
  resources: {requests: {storage: 1Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: original}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: example.com/disks
parameters: {speed: high}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: limits}
spec:
  hard: {pods: "10", requests.cpu: "2"}
  scopes: [NotTerminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [unused]}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - type: Container
      min: {cpu: 100m}
      max: {cpu: "2"}
      default: {cpu: "1"}
      defaultRequest: {cpu: 500m}
      maxLimitRequestRatio: {cpu: "4"}
    - {type: PersistentVolumeClaim, max: {storage: 10Gi}}
