// Options as the server spells them. It judges their names and values, so unknown ones pass through.

import { isAbsolute } from "node:path";

import { badOption } from "./error.js";

const DURATIONS = ["timeout", "deadline", "lockTimeout", "idleTimeout", "commandTimeout", "retryDelays", "olderThan"];
export const STREAMS = ["stdin", "stdout", "stderr"] as const;
const HOST_PATHS = ["workspace", "events", "archive", "bundle", "file", "exported", "to", "writable", ...STREAMS];

export function wireName(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

export function wire(options: object): Record<string, unknown> {
  const entries = Object.entries(options).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries.map(([name, value]) => [wireName(name), wireValue(name, value)]));
}

function wireValue(name: string, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => wireValue(name, item));
  if (DURATIONS.includes(name) && typeof value === "number") return `${value}ms`;
  if (HOST_PATHS.includes(name) && typeof value === "string") return absolute(value);
  if (name === "limit" && typeof value === "object" && value?.constructor === Object) return wire(value);
  return value;
}

/** The server does not follow `process.chdir`. `path.resolve` would drop a `..` that follows a link. */
export function absolute(path: string): string {
  if (path === "") throw badOption("A path is empty. Give `.` for the current folder.");
  return isAbsolute(path) ? path : `${process.cwd()}/${path}`;
}

/** A misspelt option must not pass unnoticed where no flags go to the server. */
export function refuseOthers(method: string, options: object): void {
  const [name] = Object.keys(options);
  if (name !== undefined) throw badOption(`\`${method}\` has no option \`${name}\`.`);
}

/** Splits options into those with one of `names`, and the others. */
export function split<Options extends object, Name extends keyof Options>(
  options: Options,
  names: readonly Name[],
): [Pick<Options, Name>, Omit<Options, Name>] {
  if (Object(options) !== options || Array.isArray(options)) throw badOption("The options must be an object.");
  const entries = Object.entries(options).filter(([, value]) => value !== undefined);
  const named = entries.filter(([name]) => names.includes(name as Name));
  const others = entries.filter((entry) => !named.includes(entry));
  return [Object.fromEntries(named) as Pick<Options, Name>, Object.fromEntries(others) as Omit<Options, Name>];
}
