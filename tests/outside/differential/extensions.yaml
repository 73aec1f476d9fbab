apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "web:reader"}
rules: [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: [web]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
aggregationRule: {clusterRoleSelectors: [{matchLabels: {reader: "yes"}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: web}, {kind: User, name: someone, apiGroup: rbac.authorization.k8s.io}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: web, namespace: default}, {kind: Group, name: readers}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: check}
webhooks:
  - name: check.example.com
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    clientConfig: {service: {namespace: default, name: check, path: /check, port: 8443}}
    rules: [{operations: [CREATE], apiGroups: [unused.example.com], apiVersions: [v1], resources: [things], scope: Cluster}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: change}
webhooks:
  - name: change.example.com
    sideEffects: NoneOnDryRun
    matchPolicy: Exact
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    clientConfig: {url: "https://127.0.0.1:1/change"}
    objectSelector: {matchLabels: {change: "yes"}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, singular: gadget, kind: Gadget, shortNames: [gd], categories: [toys]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
      additionalPrinterColumns: [{name: Size, type: integer, jsonPath: .spec.size}]
      selectableFields: [{jsonPath: .spec.colour}]
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size: {type: integer, minimum: 1, default: 1}
                colour: {type: string, pattern: "^[a-z]+$"}
                tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [owner]
              x-kubernetes-validations: [{rule: "self.low <= self.high", message: low is above high}]
              properties:
                owner: {type: string, minLength: 1, maxLength: 20, x-kubernetes-validations: [{rule: self == oldSelf}]}
                low: {type: integer, minimum: 0, default: 1}
                high: {type: integer, maximum: 100, exclusiveMaximum: true, multipleOf: 5, default: 10}
                ratio: {type: number, minimum: 0}
                mode: {type: string, enum: [fast, slow], nullable: true}
                since: {type: string, format: date-time}
                port: {x-kubernetes-int-or-string: true}
                tags: {type: array, minItems: 1, x-kubernetes-list-type: set, items: {type: string, pattern: "^[a-z]+$"}}
                notes: {type: object, minProperties: 1, additionalProperties: {type: string}}
                free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                source:
                  type: object
                  properties: {file: {type: string}, link: {type: string}}
                  oneOf: [{required: [file]}, {required: [link]}]
                parts:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: {type: object, required: [name], properties: {name: {type: string}, count: {type: integer, default: 1}}}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: one}
spec:
  owner: team
  low: 5
  high: 20
  ratio: 0.5
  mode: fast
  since: "2030-01-02T03:04:05Z"
  port: 80
  tags: [a]
  notes: {a: b}
  free: {any: thing}
  source: {file: a}
  parts: [{name: lid, count: 2}]
  unknown: dropped
