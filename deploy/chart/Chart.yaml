apiVersion: v2
name: contractbus
description: A multi-workspace contract event bus. Kubernetes and kcp in, NATS out.
type: application
version: 0.1.0
appVersion: 0.1.0
# For the disruption budget's unhealthyPodEvictionPolicy.
kubeVersion: ">=1.27.0-0"
