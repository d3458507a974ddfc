# What a gateway with `--auth kubernetes` needs, for the user `contractbus-gateway`. Apply it in each workspace whose
# callers use the gateway.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: contractbus-gateway
rules:
  # Entry to this workspace.
  - nonResourceURLs: ["/"]
    verbs: [access]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: contractbus-gateway
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: contractbus-gateway
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: contractbus-gateway
