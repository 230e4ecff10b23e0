// The option `env`. The server stores no value, so a `Run` keeps them.

import { badOption } from "./error.js";
import type { Env } from "./options.js";

export type Variables = Readonly<Record<string, string | null | undefined>>;

/** A copy of `env` as a map, in which one call's variables can replace the run's. */
export function variables(env: Env | undefined): Variables {
  if (env === undefined) return {};
  if (typeof env === "string") return variables([env]);
  if (Array.isArray(env)) return Object.fromEntries(env.map(nameAndValue));
  if (Object(env) !== env || Symbol.iterator in env) throw badEnv();
  return Object.fromEntries(Object.entries(env).filter(([, value]) => value !== undefined));
}

function nameAndValue(setting: unknown): [string, string | null] {
  if (typeof setting !== "string") throw badEnv();
  const equals = setting.indexOf("=");
  return equals < 0 ? [setting, null] : [setting.slice(0, equals), setting.slice(equals + 1)];
}

function badEnv(): Error {
  return badOption('`env` takes an object, or a list such as ["TOKEN", "CI=1"].');
}
