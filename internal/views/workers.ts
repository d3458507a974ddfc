import type { TopicReader } from "./topic-reader.ts";

export type WorkersReader = TopicReader<"workers">;

export function workersReader(reader: TopicReader<"workers">): WorkersReader {
  return reader;
}
