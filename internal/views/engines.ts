import type { TopicReader } from "./topic-reader.ts";

export type EnginesReader = TopicReader<"engines">;

export function enginesReader(reader: TopicReader<"engines">): EnginesReader {
  return reader;
}
