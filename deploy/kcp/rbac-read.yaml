# All that the bus needs to follow the export. Apply it in the export's workspace; tenants grant nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: contractbus-read
rules:
  # Entry to this workspace.
  - nonResourceURLs: ["/"]
    verbs: [access]
  # The address of each shard that holds a binding.
  - apiGroups: [apis.kcp.io]
    resources: [apiexportendpointslices]
    resourceNames: [computecontracts]
    verbs: [list, watch]
  # The export's objects, and the bindings to it, in every workspace. `get` asks whether a kind is namespaced.
  - apiGroups: [apis.kcp.io]
    resources: [apiexports/content]
    resourceNames: [computecontracts]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: contractbus-read
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: contractbus-read
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: contractbus
