import { join } from "node:path";
import { ROOT, type RunOptions, runProgram } from "../support/index.ts";

/** Throws, with all that the program printed, unless it succeeds. */
export async function mustRun(program: string, args: string[], options?: RunOptions): Promise<string> {
  const { code, stdout, stderr } = await runProgram(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} failed:\n${stdout}${stderr}`);
  return stdout + stderr;
}

/** Builds the main package in a folder of the project, and gives the program's path. Go links it only if it has changed. */
export async function builtWithGo(folder: string): Promise<string> {
  const program = join(ROOT, "node_modules/.cache/contractbus", folder.replaceAll("/", "-"));
  await mustRun("go", ["build", "-o", program, "."], { cwd: join(ROOT, folder) });
  return program;
}

export const PYTHON_CLIENT = join(ROOT, "clients/python");

/** The path of a Python that has the client, and what the examples and the tests need. */
export async function pythonWithClient(): Promise<string> {
  await mustRun(join(PYTHON_CLIENT, "environment"), []);
  return join(PYTHON_CLIENT, ".venv/bin/python");
}
