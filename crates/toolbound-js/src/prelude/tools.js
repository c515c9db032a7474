// `tools`, and the host's functions.

/**
 * @typedef {object} ToolCall
 * @property {string} name
 * @property {string} json `[name, arguments]`, until the call has been started.
 * @property {Error} error Made at the call, so that a refusal has the script's line.
 * @property {PromiseWithResolvers<object>} result
 */

/**
 * The calls that have not ended, by id. Ids count up from 0, and calls start in that order.
 * @type {Map<number, ToolCall>}
 */
const openCalls = new Map();

const toolCounts = { made: 0, started: 0, running: 0, mostMade: 0, mostRunning: 0 };

/**
 * The tool and the kind of refusal behind each error of a call that did not run.
 * @type {WeakMap<object, [string, string]>}
 */
const refusals = new WeakMap();

/** @type {Set<string | symbol> | undefined} */
let knownToolNames;

/** @returns {Set<string | symbol>} */
function toolNames() {
  return (knownToolNames ??= new Set(native.toolNames()));
}

/**
 * Any name gives a function, so that the pipeline explains and records a wrong one. The exceptions
 * are the names that the language itself looks for, as in `await tools`.
 * @param {string | symbol} name
 */
function toolNamed(name) {
  if (typeof name === "symbol") return undefined;
  if (["then", "toJSON"].includes(name) && !toolNames().has(name)) return undefined;
  return (/** @type {unknown[]} */ ...values) => callTool(name, values);
}

const scriptTools = new Proxy(Object.create(null), {
  get: (_, name) => toolNamed(name),
  set: () => false,
  has: (_, name) => toolNames().has(name),
  ownKeys: () => [...toolNames()],
  getOwnPropertyDescriptor: (_, name) =>
    toolNames().has(name) ? { value: toolNamed(name), enumerable: true, configurable: true } : undefined,
});

/**
 * @param {string} name
 * @param {unknown[]} values
 * @returns {Promise<object>}
 */
function callTool(name, values) {
  if (toolCounts.made === toolCounts.mostMade) native.end("out_of_tool_calls", "");
  /** @type {ToolCall} */
  const call = { name, json: "", error: new Error(), result: Promise.withResolvers() };
  // Making an error counts as a throw, and would hide the place of the next real one.
  native.takeThrowStack();
  try {
    call.json = `[${jsonOf(name)},${jsonOfArguments(values[0] ?? {})}]`;
  } catch (cause) {
    refuse(call, { kind: "invalid_arguments", message: cause instanceof Error ? cause.message : textOf(cause) });
    return call.result.promise;
  }
  openCalls.set(toolCounts.made++, call);
  startWaitingCalls();
  return call.result.promise;
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function jsonOfArguments(value) {
  const json = jsonOf(value);
  if (!json.startsWith("{")) throw new TypeError("a tool takes one object of named arguments, as in `{name: value}`");
  return json;
}

/**
 * Plain JSON would turn what it has no form for into `null` or `{}`, which a tool would take as given.
 * @param {unknown} value
 * @returns {string}
 */
function jsonOf(value) {
  return JSON.stringify(value, (key, item) => {
    if (typeof item === "string") return item.toWellFormed();
    if (typeof item === "bigint") return JSON.rawJSON(String(item));
    if (item instanceof Set || isTypedArray(item)) return [...item];
    if (item instanceof Map) return Object.fromEntries(item);
    const isOddNumber = typeof item === "number" && !Number.isFinite(item);
    if (isOddNumber || typeof item === "function" || typeof item === "symbol" || item instanceof RegExp) {
      throw new TypeError(`${key ? `\`${key}\`` : "the argument"} is ${textOf(item)}; pass text, numbers, lists or objects`);
    }
    if (!key.isWellFormed()) throw new TypeError("a key has half of a surrogate pair");
    return item;
  });
}

function startWaitingCalls() {
  let call;
  while (toolCounts.running < toolCounts.mostRunning && (call = openCalls.get(toolCounts.started))) {
    native.giveBackMemory();
    native.startTool(toolCounts.started, call.json);
    call.json = "";
    toolCounts.started += 1;
    toolCounts.running += 1;
  }
}

/**
 * @param {number} id
 * @param {string} json
 * @param {Stream} stdout
 * @param {Stream} stderr
 */
function finishCall(id, json, stdout, stderr) {
  const call = openCalls.get(id);
  if (!call) return;
  openCalls.delete(id);
  toolCounts.running -= 1;
  const { Ok: result, Err: refusal } = JSON.parse(json);
  if (refusal) {
    refuse(call, refusal);
  } else {
    for (const [name, stream] of Object.entries({ stdout, stderr })) {
      if (typeof stream === "string") {
        result[name] = stream;
      } else {
        result[name] = new TextDecoder("utf-8", { ignoreBOM: true }).decode(stream);
        result[`${name}_bytes`] = stream;
        result.binary = true;
      }
    }
    call.result.resolve(result);
  }
}

/**
 * @param {ToolCall} call
 * @param {{kind: string, message: string}} refusal
 */
function refuse(call, { message, ...fields }) {
  Object.defineProperty(call.error, "message", { value: message, writable: true, configurable: true });
  refusals.set(call.error, [call.name, fields.kind]);
  call.result.reject(Object.assign(call.error, fields));
}

/**
 * @param {string} name
 * @param {unknown[]} values
 * @returns {unknown}
 */
function callFunction(name, values) {
  const result = JSON.parse(native.callFunction(jsonOf([name, values])), keepLargeIntegers);
  if ("Err" in result) throw new Error(result.Err);
  return result.Ok;
}

/**
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 * @returns {unknown}
 */
function keepLargeIntegers(_key, value, context) {
  const digits = context?.source ?? "";
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(digits) ? BigInt(digits) : value;
}
