# Each policy is bound in a Namespace of its name. `rule`, `policy` and `binding` add to a plain one for `kind`, and `stored`
# objects are there before it. A write is what a new object has besides the usual, a `patch` or a `delete`.
policies:
  plain:
    kind: Deployment
    policy: {validations: [{expression: object.spec.replicas <= 3}]}
    passes: [{}, {spec: {replicas: 3}}]
    refused: [{spec: {replicas: 4}}]
  message-and-reason:
    kind: ConfigMap
    policy: {validations: [{expression: has(object.data), message: it is empty, reason: Forbidden}]}
    passes: [{data: {a: b}}]
    refused: [{}]
  first-of-several:
    kind: ConfigMap
    policy:
      validations:
        - {expression: "'a' in object.data", message: no a, reason: RequestEntityTooLarge}
        - {expression: "'b' in object.data", message: no b}
    refused: [{data: {c: x}}, {data: {a: x}}]
  message-expression:
    kind: Deployment
    policy:
      validations: [{expression: object.spec.replicas < 2, messageExpression: "'%s has %d'.format([object.metadata.name, object.spec.replicas])"}]
    refused: [{spec: {replicas: 7}}]
  message-falls-back:
    kind: ConfigMap
    policy: {validations: [{expression: "false", messageExpression: string(object.data.why), message: the plain one}]}
    refused: [{}, {data: {why: " "}}, {data: {why: "two\nlines"}}, {data: {why: its own}}]
  variables:
    kind: Pod
    policy:
      variables:
        - {name: all, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
        - {name: loose, expression: "variables.all.filter(c, c.image.endsWith(':latest')).map(c, c.name)"}
      validations: [{expression: size(variables.loose) == 0, messageExpression: "'pin ' + variables.loose.join(', ')"}]
    passes: [{}]
    refused: [{container: {image: "web:latest"}}, {init: {image: "web:latest"}}]
  lazy-variables:
    kind: ConfigMap
    policy:
      variables: [{name: mode, expression: object.data.mode}]
      validations: [{expression: "!has(object.data) || variables.mode == 'safe'"}]
    passes: [{}, {data: {mode: safe}}]
    refused: [{data: {mode: fast}}, {data: {other: x}}]
  conditions:
    kind: ConfigMap
    policy:
      matchConditions:
        - {name: doubtful, expression: "object.data.checked == 'yes'"}
        - {name: not-exempt, expression: "!object.metadata.name.startsWith('exempt')"}
      validations: [{expression: "false"}]
    passes: [{data: {checked: "no"}}, {metadata: {name: exempt}}]
    refused: [{data: {checked: "yes"}}, {}]
  errors-ignored:
    kind: ConfigMap
    policy: {failurePolicy: Ignore, validations: [{expression: int(object.data.size) < 5}]}
    passes: [{}, {data: {size: large}}]
    refused: [{data: {size: "9"}}]
  warning:
    kind: ConfigMap
    policy: {validations: [{expression: has(object.data), message: one}, {expression: "object.data.a == 'b'", message: two}]}
    binding: {validationActions: [Warn, Audit]}
    passes: [{data: {a: b}}]
    warned: [{}, {data: {a: c}}]
  only-audited:
    kind: ConfigMap
    policy: {validations: [{expression: "false"}]}
    binding: {validationActions: [Audit]}
    passes: [{}]
  parameter:
    kind: Deployment
    stored: [{kind: ConfigMap, data: {most: "2"}}]
    policy: {paramKind: &maps {apiVersion: v1, kind: ConfigMap}, validations: &most [{expression: object.spec.replicas <= int(params.data.most)}]}
    binding: {paramRef: {name: it, parameterNotFoundAction: Deny}}
    passes: [{spec: {replicas: 2}}]
    refused: [{spec: {replicas: 3}}]
  several-parameters:
    kind: Deployment
    stored:
      - {kind: ConfigMap, metadata: {name: a, labels: {limit: "yes"}}, data: {most: "5"}}
      - {kind: ConfigMap, metadata: {name: b, labels: {limit: "yes"}}, data: {most: "3"}}
      - {kind: ConfigMap, metadata: {name: c}, data: {most: "0"}}
    policy: {paramKind: *maps, validations: *most}
    binding: {paramRef: {selector: {matchLabels: {limit: "yes"}}, parameterNotFoundAction: Deny}}
    passes: [{spec: {replicas: 3}}]
    refused: [{spec: {replicas: 4}}]
  parameter-elsewhere:
    kind: Deployment
    policy: {paramKind: *maps, validations: *most}
    binding: {paramRef: {name: it, namespace: parameter, parameterNotFoundAction: Deny}}
    passes: [{}]
    refused: [{spec: {replicas: 3}}]
  missing-allowed:
    kind: Deployment
    policy: {paramKind: *maps, validations: *most}
    binding: {paramRef: {name: none, parameterNotFoundAction: Allow}}
    passes: [{}]
  missing-denied:
    kind: Deployment
    policy: {paramKind: *maps, validations: *most}
    binding: {validationActions: [Warn], paramRef: {name: none, parameterNotFoundAction: Deny}}
    refused: [{}]
  unbound:
    kind: ConfigMap
    policy: {paramKind: *maps, validations: [{expression: params != null || has(object.data), message: nothing to go by}]}
    passes: [{data: {a: b}}]
    refused: [{}]
  old-object:
    kind: ConfigMap
    stored: [{data: {owner: ada}}]
    policy: {validations: [{expression: oldObject == null || object.data.owner == oldObject.data.owner}]}
    passes: [{}, {patch: {data: {more: x}}}]
    refused: [{patch: {data: {owner: bob}}}]
  old-offender:
    kind: ConfigMap
    stored: [{}]
    policy: {validations: [{expression: has(object.metadata.labels)}]}
    passes: [{patch: {metadata: {labels: {a: b}}}}, {delete: it}]
    refused: [{patch: {data: {a: b}}}]
  deletion:
    kind: ConfigMap
    rule: {operations: [DELETE]}
    stored: [{data: {keep: "yes"}}, {metadata: {name: loose}}]
    policy: {validations: [{expression: "object == null && !has(oldObject.data)"}]}
    passes: [{delete: loose}, {}]
    refused: [{delete: it}]
  scale:
    kind: Deployment
    rule: {resources: [deployments/scale]}
    stored: [{}]
    policy: {validations: [{expression: "object.spec.replicas < 5", messageExpression: "request.subResource + ' of kind ' + request.kind.kind"}]}
    passes: [{patch: {spec: {replicas: 9}}}, {at: it/scale, patch: {spec: {replicas: 4}}}]
    refused: [{at: it/scale, patch: {spec: {replicas: 9}}}]
  no-subresource:
    kind: Deployment
    rule: {resources: ["*"], operations: ["*"]}
    stored: [{}]
    policy: {validations: [{expression: "false"}]}
    passes: [{at: it/status, patch: {status: {collisionCount: 1}}}, {at: it/scale, patch: {spec: {replicas: 4}}}]
    refused: [{}, {delete: it}]
  object-selector:
    kind: ConfigMap
    stored: [{metadata: {labels: {guarded: "yes"}}}]
    policy: {matchConstraints: {objectSelector: {matchExpressions: [{key: guarded, operator: Exists}]}}, validations: [{expression: "false"}]}
    passes: [{}]
    refused: [{metadata: {labels: {guarded: x}}}, {patch: {metadata: {labels: null}}}]
  names-and-exclusions:
    kind: ConfigMap
    rule: {resourceNames: [a, b]}
    policy: {validations: [{expression: "false"}]}
    binding:
      matchResources: {excludeResourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [configmaps], resourceNames: [b]}]}
    passes: [{}, {metadata: {name: b}}]
    refused: [{metadata: {name: a}}]
  namespace-and-request:
    kind: Service
    labels: {stage: production}
    policy:
      validations:
        - expression: "namespaceObject.metadata.labels.stage != 'production' || object.spec.type == 'ClusterIP'"
          messageExpression: "[request.operation, request.namespace, request.name, request.resource.resource].join(' ')"
        - {expression: "'system:masters' in request.userInfo.groups && request.dryRun"}
    passes: [{}]
    refused: [{spec: {type: NodePort}}]
  cluster-scope:
    kind: PriorityClass
    rule: {scope: Cluster}
    policy: {validations: [{expression: object.value < 100}]}
    passes: [{}]
    refused: [{value: 100}]
  other-scope:
    kind: ConfigMap
    rule: {scope: Cluster}
    policy: {validations: [{expression: "false"}]}
    passes: [{}]
  equivalent-version:
    kind: HorizontalPodAutoscaler
    rule: {apiVersions: [v2]}
    policy: {validations: [{expression: "object.spec.metrics.all(m, m.resource.target.averageUtilization < 90)"}]}
    passes: [{spec: {targetCPUUtilizationPercentage: 50}}]
    refused: [{spec: {targetCPUUtilizationPercentage: 95}}]
  exact-version:
    kind: HorizontalPodAutoscaler
    rule: {apiVersions: [v2]}
    policy: {matchConstraints: {matchPolicy: Exact}, validations: [{expression: "false"}]}
    passes: [{}]
  quantities:
    kind: Pod
    policy:
      validations:
        - expression: "object.spec.containers.all(c, quantity(c.resources.?limits.?memory.orValue('1Ti')).isLessThan(quantity('1Gi')))"
    passes: [{container: {resources: {limits: {memory: 512Mi}}}}]
    refused: [{}, {container: {resources: {limits: {memory: 1024Mi}}}}]
  patterns-and-sets:
    kind: Pod
    policy:
      validations:
        - {expression: "object.spec.containers.all(c, c.image.find('^[^/]+/') in ['', 'own.example/'])", message: another registry}
        - {expression: "sets.contains(['app', 'team'], object.metadata.?labels.orValue({}).map(key, key))", message: another label}
        - {expression: "object.metadata.name.matches('^[a-z]+$')", message: another name}
    passes: [{container: {image: own.example/web}, metadata: {labels: {team: a}}}]
    refused: [{container: {image: other.example/web}}, {metadata: {labels: {colour: red}}}, {metadata: {name: a1}}]
invalid:
  - {why: syntax, policy: {validations: [{expression: "object.spec.("}]}}
  - {why: undeclared, policy: {validations: [{expression: self.spec.replicas > 1}]}}
  - {why: params without a kind, policy: {validations: [{expression: params != null}]}}
  - {why: no validation, policy: {validations: []}}
  - {why: no constraints, policy: {matchConstraints: {resourceRules: []}}}
  - {why: reason, policy: {validations: [{expression: "true", reason: Bad}]}}
  - {why: variable, policy: {variables: [{name: a-b, expression: "1"}]}}
  - {why: operation, rule: {operations: [create]}}
  - {why: no action, binding: {validationActions: []}}
  - {why: deny and warn, binding: {validationActions: [Deny, Warn]}}
  - {why: no action if not found, binding: {paramRef: {name: a}}}
