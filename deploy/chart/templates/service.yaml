# For finding the pods to scrape. Subscribers talk to NATS, never to the bus.
apiVersion: v1
kind: Service
metadata:
  {{- include "contractbus.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A pod that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "contractbus.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 9464, targetPort: http }
