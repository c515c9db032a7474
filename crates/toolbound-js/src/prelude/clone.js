// `structuredClone`.

/**
 * @param {unknown} value
 * @param {Map<unknown, unknown>} copies The copy of each object so far, which keeps cycles as they are.
 * @returns {unknown}
 */
function clone(value, copies) {
  const isUnique = value instanceof Promise || value instanceof WeakMap || value instanceof WeakSet;
  if (typeof value === "function" || typeof value === "symbol" || isUnique) {
    throw Object.assign(new Error(`${textOf(value)} cannot be cloned`), { name: "DataCloneError" });
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);

  const copy = emptyCopyOf(value, copies);
  copies.set(value, copy);
  if (value instanceof Map && copy instanceof Map) {
    for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
  } else if (value instanceof Set && copy instanceof Set) {
    for (const item of value) copy.add(clone(item, copies));
  } else if (!ArrayBuffer.isView(value)) {
    for (const [key, item] of Object.entries(value)) setOwnProperty(copy, key, clone(item, copies));
  }
  return copy;
}

/**
 * A copy of `value` without its entries and properties.
 * @param {object} value
 * @param {Map<unknown, unknown>} copies
 * @returns {object}
 */
function emptyCopyOf(value, copies) {
  if (Array.isArray(value)) return new Array(value.length);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(value);
  if (value instanceof RegExp) return new RegExp(value);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (ArrayBuffer.isView(value)) {
    const length = isTypedArray(value) ? value.length : value.byteLength;
    return Reflect.construct(value.constructor, [clone(value.buffer, copies), value.byteOffset, length]);
  }
  if (value instanceof Error) {
    const kinds = [TypeError, RangeError, SyntaxError, ReferenceError, URIError, EvalError];
    const options = "cause" in value && value.cause !== value ? { cause: clone(value.cause, copies) } : undefined;
    return new (kinds.find((kind) => value instanceof kind) ?? Error)(value.message, options);
  }
  if (value instanceof Number || value instanceof Boolean) return Object(value.valueOf());
  return {};
}

/**
 * An assignment would run a setter, such as that of `__proto__`.
 * @param {object} object
 * @param {PropertyKey} key
 * @param {unknown} value
 */
function setOwnProperty(object, key, value) {
  Object.defineProperty(object, key, { value, writable: true, enumerable: true, configurable: true });
}
