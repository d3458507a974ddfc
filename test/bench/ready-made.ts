import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Encoder } from "../../internal/nats/publish/encoder.ts";
import { dataOf, SOURCE, subjectOf, type Write } from "./input.ts";

const rendered = new WeakMap<readonly Write[], { file: string; ends: number[] }>();

/** Writes a file of the messages that contractbus would send, as NATS protocol, less the compare-and-set header. */
export async function readyMade(
  writes: readonly Write[],
  directory: string,
): Promise<{ file: string; ends: number[] }> {
  const known = rendered.get(writes);
  if (known) return known;
  const cluster = `uid:${randomUUID()},url:0123456789abcdef`;
  const encoder = new Encoder({ source: SOURCE, cluster, term: Date.now() }, 2 ** 20);
  let end = 0;
  const ends: number[] = [];
  const frames = writes.map((write) => {
    const data = dataOf(write);
    const topic = write.event ? "events" : "contracts";
    const json = JSON.stringify(data);
    const message = encoder.message({
      topic,
      uid: data.uid,
      gone: false,
      digest: "d".repeat(22),
      bytes: json.length,
      data: json,
    });
    const head = `NATS/1.0\r\n${message.headers}\r\n`;
    const body = message.body.join("");
    const frame = Buffer.from(
      `HPUB ${subjectOf(write)} ack ${head.length} ${head.length + body.length}\r\n${head}${body}\r\n`,
    );
    end += frame.length;
    ends.push(end);
    return frame;
  });
  const made = { file: join(directory, randomUUID()), ends };
  await writeFile(made.file, Buffer.concat(frames));
  rendered.set(writes, made);
  return made;
}
