import { expect, it } from "vitest";
import { roomFor } from "../../internal/remote/work/slots.ts";

const rooms = (concurrency: number, ...uses) => {
  const all = uses.map((use) => ({ held: 0, hasUnstarted: false, readAhead: 0, isOwed: false, startedAt: 0, ...use }));
  return all.map((source) => roomFor(source, all, concurrency));
};

it("gives a single source its free slots and its read-ahead, and no more", () => {
  expect(rooms(4, { held: 1, readAhead: 2 })).toEqual([5]);
  expect(rooms(4, { held: 4 })).toEqual([0]);
});

it("keeps a request waiting at each of several sources while every slot is taken", () => {
  expect(rooms(1, { held: 1 }, {}, { held: 1, hasUnstarted: true })).toEqual([1, 1, 0]);
});

it("keeps a free slot for a source that gave a record back", () => {
  expect(rooms(1, { readAhead: 8 }, { isOwed: true })).toEqual([0, 1]);
});

it("gives the one free slot to the source that has waited longer, when both gave a record back", () => {
  expect(rooms(1, { isOwed: true, startedAt: 2 }, { isOwed: true, startedAt: 1 })).toEqual([0, 1]);
});
