// The kinds of Kubernetes 1.34 that can be watched. With them, settings can be checked and RBAC derived without a cluster.
// The bus itself goes by the cluster's discovery. Each entry is a kind, and then its short names.

type KindsByVersion = Readonly<Record<string, readonly string[]>>;

export const NAMESPACED_KINDS: KindsByVersion = {
  v1: [
    "ConfigMap cm",
    "Endpoints ep",
    "Event ev",
    "LimitRange limits",
    "PersistentVolumeClaim pvc",
    "Pod po",
    "PodTemplate",
    "ReplicationController rc",
    "ResourceQuota quota",
    "Secret",
    "ServiceAccount sa",
    "Service svc",
  ],
  "apps/v1": ["ControllerRevision", "DaemonSet ds", "Deployment deploy", "ReplicaSet rs", "StatefulSet sts"],
  "events.k8s.io/v1": ["Event ev"],
  "autoscaling/v2": ["HorizontalPodAutoscaler hpa"],
  "batch/v1": ["CronJob cj", "Job"],
  "networking.k8s.io/v1": ["Ingress ing", "NetworkPolicy netpol"],
  "policy/v1": ["PodDisruptionBudget pdb"],
  "rbac.authorization.k8s.io/v1": ["RoleBinding", "Role"],
  "storage.k8s.io/v1": ["CSIStorageCapacity"],
  "coordination.k8s.io/v1": ["Lease"],
  "discovery.k8s.io/v1": ["EndpointSlice"],
  "resource.k8s.io/v1": ["ResourceClaim", "ResourceClaimTemplate"],
};

export const CLUSTER_KINDS: KindsByVersion = {
  v1: ["Namespace ns", "Node no", "PersistentVolume pv"],
  "apiregistration.k8s.io/v1": ["APIService"],
  "certificates.k8s.io/v1": ["CertificateSigningRequest csr"],
  "networking.k8s.io/v1": ["IngressClass", "IPAddress ip", "ServiceCIDR"],
  "rbac.authorization.k8s.io/v1": ["ClusterRoleBinding", "ClusterRole"],
  "storage.k8s.io/v1": ["CSIDriver", "CSINode", "StorageClass sc", "VolumeAttachment", "VolumeAttributesClass vac"],
  "admissionregistration.k8s.io/v1": [
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
  ],
  "apiextensions.k8s.io/v1": ["CustomResourceDefinition crd crds"],
  "scheduling.k8s.io/v1": ["PriorityClass pc"],
  "node.k8s.io/v1": ["RuntimeClass"],
  "resource.k8s.io/v1": ["DeviceClass", "ResourceSlice"],
  "flowcontrol.apiserver.k8s.io/v1": ["FlowSchema", "PriorityLevelConfiguration"],
};
