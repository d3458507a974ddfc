import { expect, test } from "vitest";
import { sendRaw } from "../../internal/nats/connection/nats-internals.ts";
import { Delivery } from "../../internal/nats/stream/delivery.ts";
import { RawHeaders } from "../../internal/nats/stream/raw-headers.ts";
import { SubjectTokens } from "../../internal/nats/stream/subject-tokens.ts";
import { privateNats } from "../support/index.ts";
import { linked } from "./servers.ts";

const { link } = await linked({ servers: (await privateNats({ jetstream: false })).url });

/** Sends a message through the server, and reads it as it arrives. */
function received(read, { subject = "s", reply = "r", lines = "", body = "" }) {
  const head = `NATS/1.0\r\n${lines}\r\n`;
  const sizes = [head, head + body].map((text) => Buffer.byteLength(text)).join(" ");
  return new Promise((resolve) => {
    link.connection.subscribe(subject, { max: 1, callback: (_, message) => resolve(read(message)) });
    sendRaw(link.connection, Buffer.from(`HPUB ${subject} ${reply} ${sizes}\r\n${head}${body}\r\n`));
  });
}

test.each([
  ["the first of two", { lines: "Uid: é\r\nUid: b\r\n" }, "é"],
  ["without its spaces", { lines: "A: é\r\nUid:  a b \r\n" }, "a b"],
  ["with no space", { lines: "Uid:a\r\n" }, "a"],
  ["empty", { lines: "Uid:\r\nA: b\r\n" }, ""],
  ["beside a malformed line", { lines: "not a name: x\r\nUid: a\r\n" }, "a"],
  ["not in another name or a value", { lines: "X-Uid: a\r\nUids: b\r\nuid: c\r\nA: Uid: d\r\nB: \nUid: e\r\n" }, ""],
  ["not in the body", { lines: "A: b\r\n", body: "Uid: a\r\n" }, ""],
  ["not among too many", { lines: `Uid: a\r\nA: ${"b".repeat(9_000)}\r\n` }, ""],
])("a header is read from its bytes: %s", async (_, message, value) => {
  expect(await received((arrived) => new RawHeaders(arrived).get("Uid"), message)).toBe(value);
});

test("a subject's tokens do not depend on the subject before it", async () => {
  const tokens = new SubjectTokens();
  for (const subject of ["a.bc.d", "a.b.d.e", "a.bcd", "a.bce", "xa.bce", "a"])
    expect(await received((message) => [...tokens.of(message)], { subject })).toEqual(subject.split("."));
});

test.each(["S.7", "hub.hash.S.7"])("a delivery's numbers are read after %s", async (names) => {
  const reply = `JS.ACK.${names}.2.9007199254740991.30.1700000000123456789.0`;
  expect(await received((message) => new Delivery(message), { reply })).toMatchObject({
    count: 2,
    sequence: Number.MAX_SAFE_INTEGER,
    number: 30,
    storedAt: expect.closeTo(1_700_000_000_123.457, 2),
    pending: 0,
  });
});
