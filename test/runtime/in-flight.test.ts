import fc from "fast-check";
import { expect, test } from "vitest";
import { InFlight } from "../../internal/async/index.ts";

const step = fc.oneof(
  fc.record({ gap: fc.integer({ min: 1, max: 3 }) }),
  fc.record({ back: fc.integer({ min: -1, max: 12 }) }),
);

test("holds what a Map would, in whatever order requests end", () => {
  fc.assert(
    fc.property(fc.array(step, { maxLength: 200, size: "max" }), (steps) => {
      const [inFlight, model] = [new InFlight(), new Map()];
      let last = 0;
      for (const { gap, back } of steps) {
        if (gap) {
          last += gap;
          inFlight.add(last, last % 2);
          model.set(last, last % 2);
        } else {
          expect(inFlight.take(last - back)).toBe(model.get(last - back));
          model.delete(last - back);
        }
        expect(inFlight.oldestId).toBe(Math.min(...model.keys()));
      }
      expect([...inFlight]).toEqual([...model]);
    }),
  );
});

test("gives every request to a loop that takes each, and nothing for an id that is no number", () => {
  const inFlight = new InFlight();
  for (let id = 1; id <= 9; id++) inFlight.add(id, `request ${id}`);
  expect(inFlight.take(Number.NaN)).toBeUndefined();
  const taken = [];
  for (const [id] of inFlight) taken.push(inFlight.take(id));
  expect(taken).toEqual(Array.from({ length: 9 }, (_, index) => `request ${index + 1}`));
});
