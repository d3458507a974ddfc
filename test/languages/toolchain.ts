import { type RunOptions, runProgram } from "../support/index.ts";

/** Throws, with all that the program printed, unless it succeeds. */
export async function mustRun(program: string, args: string[], options?: RunOptions): Promise<string> {
  const { code, stdout, stderr } = await runProgram(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} failed:\n${stdout}${stderr}`);
  return stdout + stderr;
}
