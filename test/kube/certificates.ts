import { generateKeyPairSync, type KeyPairKeyObjectResult, sign } from "node:crypto";

/** Both are in PEM. */
export interface Issued {
  readonly cert: string;
  readonly key: string;
}

interface Options {
  /** Without one, the certificate signs itself. Its key must be an EC key. */
  readonly issuer?: Issued & { readonly commonName: string };
  readonly isAuthority?: boolean;
  /** A host name that it is valid for, beside 127.0.0.1. */
  readonly hostName?: string;
  readonly keys?: KeyPairKeyObjectResult;
  readonly hasExpired?: boolean;
}

const hex = (text: string) => Buffer.from(text, "hex");
const sequence = (...parts: Buffer[]) => der(0x30, ...parts);
const nameOf = (commonName: string) =>
  sequence(der(0x31, sequence(hex("0603550403"), der(0x0c, Buffer.from(commonName)))));

function der(tag: number, ...parts: Buffer[]): Buffer {
  const size = Buffer.concat(parts).length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 255];
  return Buffer.concat([Buffer.from([tag, ...length]), ...parts]);
}

/** A certificate for 127.0.0.1. Node can sign one, but not lay it out. */
export function certificate(commonName: string, options: Options = {}): Issued & { commonName: string } {
  const {
    issuer,
    isAuthority,
    hostName,
    hasExpired,
    keys = generateKeyPairSync("ec", { namedCurve: "P-256" }),
  } = options;
  const ecdsaWithSha256 = sequence(hex("06082a8648ce3d040302"));
  const end = hasExpired ? der(0x17, Buffer.from("210101000000Z")) : der(0x18, Buffer.from("99991231235959Z"));
  const validity = sequence(der(0x17, Buffer.from("200101000000Z")), end);
  const names = [hex("87047f000001"), ...(hostName ? [der(0x82, Buffer.from(hostName))] : [])];
  const altNames = sequence(hex("0603551d11"), der(0x04, sequence(...names)));
  const maySign = sequence(hex("0603551d13"), der(0x04, sequence(hex("0101ff"))));
  const [version3, serial] = [hex("a003020102"), hex("020101")];
  const spki = keys.publicKey.export({ type: "spki", format: "der" });
  const extensions = der(0xa3, sequence(isAuthority ? maySign : altNames));
  const [from, to] = [nameOf(issuer?.commonName ?? commonName), nameOf(commonName)];
  const body = sequence(version3, serial, ecdsaWithSha256, from, validity, to, spki, extensions);
  const signature = sign("sha256", body, issuer?.key ?? keys.privateKey);
  const signed = sequence(body, ecdsaWithSha256, der(0x03, hex("00"), signature));
  return {
    commonName,
    cert: `-----BEGIN CERTIFICATE-----\n${signed.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END CERTIFICATE-----\n`,
    key: keys.privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
  };
}

/** A certificate that is its own authority. */
export function selfSigned(commonName: string): Issued {
  const { cert, key } = certificate(commonName);
  return { cert, key };
}
