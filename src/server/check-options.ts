import { UsageError } from "../../api/errors.ts";
import type { BusOptions } from "./options.ts";
import { mapping, OPTION_RULES, pathText } from "./settings/rules.ts";

const optionsSchema = mapping(OPTION_RULES);

/** Throws a UsageError that names the first option that is unknown, of the wrong type or out of range. */
export function checkOptions(options: BusOptions): void {
  const issue = optionsSchema.safeParse(options).error?.issues[0];
  if (issue) throw new UsageError(`${pathText(["options", ...issue.path])} ${issue.message}`);
}
