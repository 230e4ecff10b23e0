// Options as the server spells them. It judges their names and values, so unknown ones pass through.

import { isAbsolute } from "node:path";

import { badOption } from "./error.js";

const DURATIONS = ["timeout", "deadline", "lockTimeout", "idleTimeout", "commandTimeout", "retryDelays", "olderThan"];
const HOST_PATHS = ["workspace", "events", "archive", "bundle", "stdin", "stdout", "stderr", "file", "exported", "to"];

export function wireName(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

export function wire(options: object): Record<string, unknown> {
  const entries = Object.entries(options).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries.map(([name, value]) => [wireName(name), wireValue(name, value)]));
}

function wireValue(name: string, value: unknown): unknown {
  if (DURATIONS.includes(name)) return Array.isArray(value) ? value.map(duration) : duration(value);
  if (HOST_PATHS.includes(name) && typeof value === "string") return absolute(value);
  if (name === "limit" && typeof value === "object" && value?.constructor === Object) return wire(value);
  return value;
}

function duration(value: unknown): unknown {
  return typeof value === "number" ? `${value}ms` : value;
}

/** The server does not follow `process.chdir`. `path.resolve` would drop a `..` that follows a link. */
export function absolute(path: string): string {
  if (path === "") throw badOption("A path is empty. Give `.` for the current folder.");
  return isAbsolute(path) ? path : `${process.cwd()}/${path}`;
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
