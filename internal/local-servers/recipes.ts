/** An archive on its maker's site. */
export interface Release {
  readonly url: string;
  /** The programs' folder in the archive. */
  readonly folder: string;
  /** A file in the format of `sha256sum` or `sha512sum`. */
  readonly checksumsUrl: string;
  readonly algorithm: "sha256" | "sha512";
}

/** Says where to find or fetch a program. */
export interface Recipe {
  /** The variable that holds its path, or its folder's. If that is set, the program has to be there. */
  readonly variable?: "KUBEBUILDER_ASSETS" | "NATS_SERVER_BIN";
  readonly versionArguments: readonly string[];
  readonly oldestVersion?: string;
  readonly condaPackage?: string;
  readonly debian?: { readonly package: string; readonly folder: string };
  /** `platform` is in Go's terms, such as `darwin-arm64`. */
  release(platform: string): Release;
}

const KUBERNETES_MINOR = "1.34";
const ENVTEST_VERSION = `v${KUBERNETES_MINOR}.1`;
const NATS_VERSION = "v2.12.4";
const HELM_VERSION = "v3.19.0";
const PROMETHEUS_VERSION = "2.42.0";

function envtestRelease(platform: string): Release {
  const tag = `envtest-${ENVTEST_VERSION}`;
  const url = `https://github.com/kubernetes-sigs/controller-tools/releases/download/${tag}/${tag}-${platform}.tar.gz`;
  return { url, folder: "controller-tools/envtest", checksumsUrl: `${url}.sha512`, algorithm: "sha512" };
}

function natsRelease(platform: string): Release {
  const root = `https://github.com/nats-io/nats-server/releases/download/${NATS_VERSION}`;
  const folder = `nats-server-${NATS_VERSION}-${platform}`;
  return { url: `${root}/${folder}.tar.gz`, folder, checksumsUrl: `${root}/SHA256SUMS`, algorithm: "sha256" };
}

function helmRelease(platform: string): Release {
  const url = `https://get.helm.sh/helm-${HELM_VERSION}-${platform}.tar.gz`;
  return { url, folder: platform, checksumsUrl: `${url}.sha256sum`, algorithm: "sha256" };
}

function prometheusRelease(platform: string): Release {
  const root = `https://github.com/prometheus/prometheus/releases/download/v${PROMETHEUS_VERSION}`;
  const folder = `prometheus-${PROMETHEUS_VERSION}.${platform}`;
  return { url: `${root}/${folder}.tar.gz`, folder, checksumsUrl: `${root}/sha256sums.txt`, algorithm: "sha256" };
}

export type ProgramName = "etcd" | "kube-apiserver" | "kubectl" | "helm" | "promtool" | "nats-server";

export const RECIPES: Readonly<Record<ProgramName, Recipe>> = {
  etcd: {
    variable: "KUBEBUILDER_ASSETS",
    versionArguments: ["--version"],
    // Older versions may lack --unsafe-no-fsync.
    oldestVersion: "3.4.16",
    condaPackage: "etcd",
    release: envtestRelease,
  },
  "kube-apiserver": {
    variable: "KUBEBUILDER_ASSETS",
    versionArguments: ["--version"],
    condaPackage: `kubernetes-server=${KUBERNETES_MINOR}`,
    release: envtestRelease,
  },
  kubectl: {
    versionArguments: ["version", "--client"],
    condaPackage: `kubernetes-client=${KUBERNETES_MINOR}`,
    release: envtestRelease,
  },
  helm: { versionArguments: ["version", "--short"], condaPackage: "kubernetes-helm", release: helmRelease },
  promtool: {
    versionArguments: ["--version"],
    debian: { package: "prometheus", folder: "usr/bin" },
    release: prometheusRelease,
  },
  "nats-server": {
    variable: "NATS_SERVER_BIN",
    versionArguments: ["--version"],
    oldestVersion: "2.9.10",
    debian: { package: "nats-server", folder: "usr/sbin" },
    release: natsRelease,
  },
};
