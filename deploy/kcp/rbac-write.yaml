# Lets the bus write events, on top of rbac-read.yaml. Apply it in the export's workspace.
# kcp cannot narrow this to one kind or one tenant: it covers all of the export's objects, everywhere.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: contractbus-write
rules:
  - apiGroups: [apis.kcp.io]
    resources: [apiexports/content]
    resourceNames: [computecontracts]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: contractbus-write
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: contractbus-write
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: contractbus
