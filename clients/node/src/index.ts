export { Engine } from "./engine.js";
export { CopybackError, type ErrorDetails } from "./error.js";
export { type Provider, providerSignal } from "./provider.js";
export { Run, type Turn } from "./run.js";
export type { Event, Phase } from "./generated/event.js";
export type * from "./generated/report.js";
export type {
  CallOptions,
  DiffOptions,
  DiscardOptions,
  Duration,
  EngineOptions,
  Env,
  EventListener,
  ExecOptions,
  FindOptions,
  GcOptions,
  Hook,
  HookContext,
  ImportOptions,
  LogOptions,
  ReachOptions,
  RecoverOptions,
  RefreshOptions,
  RepairOptions,
  RescuedOptions,
  RestoreOptions,
  ReviseOptions,
  RunOptions,
  StageOptions,
  StatusOptions,
  Words,
} from "./options.js";
export type * from "./results.js";
