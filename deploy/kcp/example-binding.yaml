# Apply it in each tenant's workspace, as a user who has the verb `bind` on the export.
apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata:
  name: computecontracts
spec:
  reference:
    export:
      # The export's workspace. Always set it: without a path, kcp publishes no endpoint for this binding.
      path: root:provider
      name: computecontracts
