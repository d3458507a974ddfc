# For the demo and tests, on an API server without Dynamo. Dynamo's operator installs the real CRD: do not replace it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dynamoworkermetadatas.nvidia.com
spec:
  group: nvidia.com
  scope: Namespaced
  names:
    kind: DynamoWorkerMetadata
    plural: dynamoworkermetadatas
    shortNames: [dwm]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [data]
              properties:
                data:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
