import { inspect } from "node:util";

import type { Code, Reason, Report } from "./generated/report.js";

/** The fields of a {@link CopybackError}. */
export interface ErrorDetails {
  code: Code;
  reason: Reason;
  report?: Report | null;
  cause?: unknown;
}

/** A failed operation. Its `cause` is what a hook or provider threw, or the reason of an aborted signal. */
export class CopybackError extends Error {
  override readonly name = "CopybackError";
  /** The kind of failure. This package adds `engine_failed` to the schema's codes. */
  readonly code: Code;
  /** The failure more exactly. */
  readonly reason: Reason;
  /** Where the run stands, if there is a readable one. */
  readonly report: Report | null;

  constructor(message: string, details: ErrorDetails) {
    super(message, "cause" in details ? { cause: details.cause } : {});
    this.code = details.code;
    this.reason = details.reason;
    this.report = details.report ?? null;
  }
}

/** @internal */
export function badOption(message: string): CopybackError {
  return new CopybackError(message, { code: "usage", reason: "bad_option" });
}

/** @internal The text of anything that can be thrown. */
export function describe(thrown: unknown): string {
  if (thrown instanceof Error) return thrown.message || thrown.name;
  return typeof thrown === "string" ? thrown : inspect(thrown);
}
