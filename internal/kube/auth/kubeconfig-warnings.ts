// kubectl refuses some of these mistakes and ignores the others. The bus runs despite them, and says what has no effect.
import {
  type ClusterEntry,
  clusterSchema,
  execSchema,
  hasCertificate,
  type KubeconfigFile,
  type User,
  userSchema,
} from "./kubeconfig-file.ts";

export function* fileWarnings(path: string, file: KubeconfigFile): Iterable<string> {
  const quoted = JSON.stringify(path);
  if (file.hasMoreDocuments) {
    yield `only the first YAML document of ${quoted} is read; put each in a file of its own, and list them in KUBECONFIG`;
  }
  for (const kind of ["clusters", "users", "contexts"] as const) {
    const seen = new Set<string>();
    for (const { name } of file[kind]) {
      if (!name) continue;
      if (seen.has(name))
        yield `${quoted} has two ${kind} named ${JSON.stringify(name)}, and the first is used; remove one`;
      seen.add(name);
    }
  }
}

export function* targetWarnings(cluster: ClusterEntry, user: User): Iterable<string> {
  yield* unknownKeys("cluster", cluster, clusterSchema.shape);
  yield* unknownKeys("user", user, userSchema.shape);
  yield* unknownKeys("exec", user.exec ?? {}, execSchema.shape);
  const given = new Set(Object.entries({ ...cluster, ...user }).flatMap(([key, value]) => (value ? [key] : [])));
  for (const [key, winners] of Object.entries(OVERRIDDEN_BY)) {
    const winner = given.has(key) && winners.find((other) => given.has(other));
    if (winner) yield `the kubeconfig's ${key} has no effect beside ${winner}; remove one of them`;
  }
  if ((user["client-key"] || user["client-key-data"]) && !hasCertificate(user)) {
    yield "the kubeconfig's client-key has no effect without a client-certificate; add one, or remove the key";
  }
}

const OVERRIDDEN_BY: Readonly<Record<string, readonly string[]>> = {
  "certificate-authority": ["insecure-skip-tls-verify", "certificate-authority-data"],
  "certificate-authority-data": ["insecure-skip-tls-verify"],
  "client-certificate": ["client-certificate-data"],
  "client-key": ["client-key-data"],
  username: ["token", "tokenFile"],
  "auth-provider": ["token", "tokenFile"],
  exec: ["token", "tokenFile", "username", "client-certificate", "client-certificate-data"],
};

function* unknownKeys(part: string, entry: object, known: object): Iterable<string> {
  for (const key of Object.keys(entry)) {
    if (Object.hasOwn(known, key)) continue;
    // A missing space or comma can make a secret part of a key, so only what looks like a key is quoted.
    const which = /^[A-Za-z_-]{1,32}$/.test(key) ? `the unknown key "${key}"` : "an unknown key";
    yield `the kubeconfig's ${part} has ${which}, which has no effect; check its spelling`;
  }
}
