// The functions and bounds that `engine/natives.rs` gives to the prelude.

/** A stream is a string if it is UTF-8. */
type Stream = string | Uint8Array;

interface NativeDecoder {
  encoding: string;
  /** Gives nothing if `isFatal` and the bytes are not valid. */
  decode(bytes: Uint8Array, isLast: boolean, isFatal: boolean): string | undefined;
}

declare const native: {
  COLLATED_CHARS: number;
  DECODED_AT_ONCE: number;
  REPORTED_CHARS: number;
  SHOWN_DEPTH: number;
  STACK_FRAMES: number;

  print(text: string): void;
  /** `call` is `[name, arguments]` as JSON. */
  startTool(id: number, call: string): void;
  /** The next tool to end, with its fields as JSON. It may give nothing before the time is up. */
  wait(milliseconds: number, hasReturned: boolean): [id: number, fields: string, stdout: Stream, stderr: Stream] | undefined;
  /** Takes `[name, arguments]` and gives `{Ok: value}` or `{Err: message}`, both as JSON. */
  callFunction(call: string): string;
  toolNames(): string[];
  giveBackMemory(): void;
  /** Ends the process. `thrown` is the protocol's `Thrown` as JSON, or empty. */
  end(how: "completed" | "threw" | "deadlock" | "out_of_tool_calls", thrown: string): never;

  /** Milliseconds since the script began. */
  now(): number;
  random(): number;
  /** Where the first throw since the last `catch`, or the last call of this, took place. */
  takeThrowStack(): unknown;
  encode(text: string): Uint8Array;
  /** Gives nothing for an unknown label. */
  decoder(label: string, keepsByteOrderMark: boolean): NativeDecoder | undefined;
  collate(a: string, b: string, numeric: boolean, accents: boolean, letterCase: boolean): number;
};

// What QuickJS has and TypeScript's library does not describe.
interface JSON {
  rawJSON(text: string): unknown;
}
interface ErrorConstructor {
  stackTraceLimit: number;
}
