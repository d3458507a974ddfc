import { once } from "node:events";
import { mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { builtPackage, cleanUp, ROOT, startProgram, tempDirectory } from "../support/index.ts";

/** Runs an example, as `edit` leaves it, in a project of its own that has the built package installed. */
export async function startExample(name: string, args: string[], options = {}, edit = (source: string) => source) {
  await builtPackage();
  const project = await tempDirectory();
  await mkdir(join(project, "node_modules"));
  await symlink(ROOT, join(project, "node_modules/contractbus"));
  const file = join(project, `${name}.mts`);
  await writeFile(file, edit(await readFile(join(ROOT, "examples", name, `${name}.ts`), "utf8")));
  return startProgram(process.execPath, ["--import", "tsx", file, ...args], { cwd: ROOT, ...options });
}

/** Where a requester submits. `answer` gives the HTTP status, or nothing to leave the request hanging. */
export async function submitEndpoint(
  answer: (name: string, attempt: number) => number | undefined | Promise<number> = () => 200,
) {
  const received: { name: string; url: string; record: { uri: string } }[] = [];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    received.push({ ...body, url: request.url });
    const status = await answer(body.name, received.filter(({ name }) => name === body.name).length);
    if (status) response.writeHead(status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, received };
}
