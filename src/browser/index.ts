import "./error-names.ts";

export * from "../client/common.ts";
export { type ConnectOptions, connect } from "./connect.ts";
