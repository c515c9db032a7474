// Sets up the globals, and drives the script. The engine calls `driver` and nothing else.

Object.assign(globalThis, {
  tools: scriptTools,
  console: scriptConsole,
  TextEncoder,
  TextDecoder,
  structuredClone: (/** @type {unknown} */ value) => clone(value, new Map()),
  /** @type {(callback: unknown, delay: unknown, ...values: unknown[]) => number} */
  setTimeout: (callback, delay, ...values) => addTimer(callback, delay, values, false),
  /** @type {(callback: unknown, delay: unknown, ...values: unknown[]) => number} */
  setInterval: (callback, delay, ...values) => addTimer(callback, delay, values, true),
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
});
// The engine's own clock and random numbers were started before this process was forked.
Object.defineProperty(globalThis, "performance", { value: { now: native.now } });
Math.random = native.random;
String.prototype.localeCompare = localeCompare;
Number.prototype.toLocaleString = numberToLocaleString;
for (const name of /** @type {const} */ (["toLocaleString", "toLocaleDateString", "toLocaleTimeString"])) {
  Date.prototype[name] = withoutOptions(Date.prototype[name]);
}
Error.stackTraceLimit = native.STACK_FRAMES;

// The engine's `stack` has no message, and has the prelude's own calls.
const engineStack = Object.getOwnPropertyDescriptor(Error.prototype, "stack") ?? {};
Object.defineProperty(Error.prototype, "stack", {
  get() {
    return [`${this.name}: ${this.message}`, ...framesOf(this)].join("\n");
  },
});

/**
 * @param {Error} error
 * @returns {string[]}
 */
function framesOf(error) {
  const lines = String(engineStack.get?.call(error)).split("\n");
  return lines.filter((line) => /[ (]script:\d+:\d+\)?$/.test(line));
}

// Without `await`, these would read as `undefined`, `{}` or `[object Promise]`, and the script would go on with that.
for (const key of ["ok", "status", "exit_code", "stdout", "stderr", "toJSON", Symbol.iterator, Symbol.toPrimitive]) {
  const use = typeof key === "string" && key !== "toJSON" ? `\`${key}\` was read from` : "a value is still";
  Object.defineProperty(Promise.prototype, key, {
    configurable: true,
    get() {
      throw new TypeError(`${use} a promise; \`await\` is missing`);
    },
    set(value) {
      setOwnProperty(this, key, value);
    },
  });
}

/**
 * The reason of each rejected promise that has no handler yet, with where it was thrown.
 * @type {Map<object, {reason: unknown, stack: unknown}>}
 */
const unhandled = new Map();

/**
 * The latest of those. An `await` throws the same value again, from another place.
 * @type {{reason: unknown, stack: unknown} | undefined}
 */
let lastRejection;

let hasReturned = false;

/**
 * @param {unknown} reason
 * @returns {{reason: unknown, stack: unknown}}
 */
function rejectionOf(reason) {
  const stack = native.takeThrowStack();
  if (!lastRejection || lastRejection.reason !== reason) lastRejection = { reason, stack };
  return lastRejection;
}

/**
 * @param {{reason: unknown, stack: unknown}} rejection
 * @param {string} when
 * @returns {never}
 */
function reportThrown({ reason, stack }, when) {
  /** @type {(value: unknown) => string} */
  const cut = (value) => String(value).slice(0, native.REPORTED_CHARS).toWellFormed();
  let thrown;
  try {
    if (reason instanceof Error) {
      const refusal = refusals.get(reason)?.map(cut);
      const frames = framesOf(reason).join("\n") || stack;
      const message = `${reason.message}${causesOf(reason, [reason])}`;
      thrown = { name: cut(reason.name), message: cut(message), stack: cut(frames), refusal };
    } else {
      thrown = { message: cut(textOf(reason)), stack: cut(stack) };
    }
  } catch {
    thrown = { message: "a value that cannot be shown", stack: "" };
  }
  return native.end("threw", JSON.stringify(Object.assign(Object.create(null), thrown, { when })));
}

const driver = {
  /**
   * @param {() => Promise<unknown>} script
   * @param {string[]} functions
   * @param {number} mostCalls
   * @param {number} mostAtOnce
   */
  async begin(script, functions, mostCalls, mostAtOnce) {
    Object.assign(toolCounts, { mostMade: mostCalls, mostRunning: mostAtOnce });
    for (const name of functions) {
      setOwnProperty(globalThis, name, (/** @type {unknown[]} */ ...values) => callFunction(name, values));
    }
    try {
      // A `catch` block would clear the engine's record of where a value was thrown.
      const value = await script().catch((reason) => driver.fail(reason, "running"));
      if (value !== undefined) printLine(value);
      hasReturned = true;
    } catch (error) {
      driver.fail(error, "running");
    }
  },

  /** Waits for one tool or timer. The engine calls it whenever no promise job is left. */
  takeTurn() {
    native.takeThrowStack();
    startWaitingCalls();
    const timer = nextTimer();
    // Once the script has returned, a timer that is left must not hide its error.
    if (openCalls.size === 0 && (!timer || hasReturned)) {
      for (const rejection of unhandled.values()) reportThrown(rejection, "unhandled");
      if (!timer) native.end(hasReturned ? "completed" : "deadlock", "");
    }
    const untilTimer = timer ? timer.due - native.now() : Infinity;
    if (untilTimer > 0 || openCalls.size > 0) {
      native.giveBackMemory();
      const reply = native.wait(untilTimer, hasReturned);
      if (reply) return finishCall(...reply);
    }
    if (timer && timer.due <= native.now()) runNextTimer();
  },

  /**
   * @param {object} promise
   * @param {unknown} reason
   * @param {boolean} isHandled
   */
  trackRejection(promise, reason, isHandled) {
    if (isHandled) {
      unhandled.delete(promise);
    } else {
      unhandled.set(promise, rejectionOf(reason));
    }
  },

  /**
   * @param {unknown} reason
   * @param {string} when
   * @returns {never}
   */
  fail(reason, when) {
    return reportThrown(rejectionOf(reason), when);
  },
};
