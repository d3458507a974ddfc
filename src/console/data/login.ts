// The token outlives a reload, and ends with the tab.
import * as z from "zod";
import { readJson } from "../../../api/check.ts";
import { orUndefined } from "../../../api/errors.ts";

const loginSchema = z.object({ token: z.string(), cluster: z.string().optional() });
export type Login = z.infer<typeof loginSchema>;

/** Gateways behind one proxy share an origin, and none may be sent the token of another. */
const KEY = `contractbus login ${new URL(".", location.href).pathname}`;

export function storedLogin(): Login | undefined {
  return orUndefined(() => readJson(loginSchema, sessionStorage.getItem(KEY) ?? ""));
}

/** Where the browser allows no storage, the login lasts until the next reload. */
export function storeLogin(login: Login | undefined): void {
  orUndefined(() => (login ? sessionStorage.setItem(KEY, JSON.stringify(login)) : sessionStorage.removeItem(KEY)));
}
