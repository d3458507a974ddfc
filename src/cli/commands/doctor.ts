import type { Command } from "commander";
import { ContractBusError } from "../../../api/errors.ts";
import type { Finding } from "../../doctor/findings.ts";
import { busOptionsOf, mistypedVariables, readSettings } from "../../settings/read.ts";
import { SETTINGS } from "../../settings/schema.ts";
import { type Row, type Style, styled } from "../../tables/spans.ts";
import { addFlags, addServeFlags, JSON_FLAG } from "../flags.ts";
import { Columns } from "../output/table.ts";
import { counted, print, printJson } from "../output/terminal.ts";

const RESULT_STYLES: Readonly<Record<Finding["result"], Style>> = { ok: "green", warning: "yellow", failed: "red" };

export function define(command: Command): void {
  addServeFlags(addFlags(command, JSON_FLAG)).action(() => doctor(command));
}

async function doctor(command: Command): Promise<void> {
  const options = busOptionsOf(readSettings(SETTINGS, command.opts(), process.env));
  const { examine } = await import("../../doctor/examine.ts");
  const mistyped = mistypedVariables(process.env).map(
    ({ name, meant }): Finding => ({
      area: "settings",
      check: "variables",
      result: "warning",
      detail: `${name} is no setting, and is ignored: did you mean ${meant}?`,
    }),
  );
  const findings = [...mistyped, ...(await examine(options))];
  if (command.opts().json) findings.forEach(printJson);
  else show(findings);
  const failures = findings.filter(({ result }) => result === "failed").length;
  if (failures > 0) throw new ContractBusError(`${counted(failures, "check")} failed`);
}

function show(findings: readonly Finding[]): void {
  const rowOf = ({ result, check, detail }: Finding): Row => ["", styled(RESULT_STYLES[result], result), check, detail];
  const columns = new Columns();
  for (const finding of findings) columns.fit(rowOf(finding));
  for (const [index, finding] of findings.entries()) {
    if (finding.area !== findings[index - 1]?.area) print(styled("bold", finding.area));
    print(...columns.align(rowOf(finding)));
  }
}
