// An error takes the name of its class. A minifier renames classes, but not exports, so the names are put back.
import * as errors from "../../api/errors.ts";

for (const [name, exported] of Object.entries(errors)) {
  if (typeof exported === "function") Object.defineProperty(exported, "name", { value: name });
}
