const ID_BITS = 53;

/**
 * The id that Dynamo gives the worker whose DynamoWorkerMetadata has this name, in decimal: the low 53 bits of Rust's
 * default hash of the string. That is SipHash-1-3 with a key of zero, over the UTF-8 bytes and then 0xFF.
 */
export function workerId(name: string): string {
  return BigInt.asUintN(ID_BITS, sipHash13(Buffer.concat([Buffer.from(name), Buffer.of(0xff)]))).toString();
}

function sipHash13(message: Buffer): bigint {
  let [a, b, c, d] = [0x736f6d6570736575n, 0x646f72616e646f6dn, 0x6c7967656e657261n, 0x7465646279746573n];
  const sipRound = (): void => {
    a = wrap(a + b);
    c = wrap(c + d);
    b = rotate(b, 13n) ^ a;
    d = rotate(d, 16n) ^ c;
    a = wrap(rotate(a, 32n) + d);
    c = wrap(c + b);
    b = rotate(b, 17n) ^ c;
    d = rotate(d, 21n) ^ a;
    c = rotate(c, 32n);
  };
  const padded = Buffer.alloc(message.length - (message.length % 8) + 8);
  message.copy(padded);
  padded[padded.length - 1] = message.length;
  for (let offset = 0; offset < padded.length; offset += 8) {
    const word = padded.readBigUInt64LE(offset);
    d ^= word;
    sipRound();
    a ^= word;
  }
  c ^= 0xffn;
  sipRound();
  sipRound();
  sipRound();
  return a ^ b ^ c ^ d;
}

function wrap(value: bigint): bigint {
  return BigInt.asUintN(64, value);
}

function rotate(value: bigint, bits: bigint): bigint {
  return wrap(value << bits) | (value >> (64n - bits));
}
