// The text of a value. Plain data comes out as JSON, whole, so that nothing is hidden from the reader.

/**
 * @param {unknown} value
 * @returns {string}
 */
function textOf(value) {
  return typeof value === "string" ? value : show(value, []);
}

/**
 * @param {unknown} value
 * @param {object[]} parents The objects that `value` is inside of.
 * @returns {string}
 */
function show(value, parents) {
  switch (typeof value) {
    case "string":
      return JSON.stringify(value);
    case "bigint":
      return `${value}n`;
    case "function":
      return `[Function ${value.name || "(anonymous)"}]`;
    case "object":
      break;
    default:
      return String(value);
  }
  if (value === null) return "null";
  if (parents.includes(value)) return "[Circular]";
  if (parents.length >= native.SHOWN_DEPTH) return "[Nested too deeply]";
  parents.push(value);
  const text = showObject(value, parents);
  parents.pop();
  return text;
}

/**
 * @param {object} value
 * @param {object[]} parents
 * @returns {string}
 */
function showObject(value, parents) {
  /** @type {(items: Iterable<unknown>) => string} */
  const list = (items) => `[${Array.from(items, (item) => show(item, parents)).join(",")}]`;
  /** @type {(entries: Iterable<[unknown, unknown]>) => string} */
  const map = (entries) => {
    const pairs = Array.from(entries, ([key, item]) => `${show(key, parents)}:${show(item, parents)}`);
    return `{${pairs.join(",")}}`;
  };

  if (Array.isArray(value)) return list(value);
  if (value instanceof Promise) return "[Promise: `await` it to get its value]";
  if (value instanceof Map) return `Map ${map(value)}`;
  if (value instanceof Set) return `Set ${list(value)}`;
  if (value instanceof RegExp) return String(value);
  if (value instanceof ArrayBuffer) return `ArrayBuffer ${list(new Uint8Array(value))}`;
  if (isTypedArray(value)) return `${value.constructor.name} ${list(value)}`;
  if (value instanceof Iterator) return "[Iterator: `[...it]` gives its items]";
  if (value instanceof Date) {
    const text = value.toJSON() ?? "Invalid Date";
    return parents.length > 1 ? `"${text}"` : text;
  }
  if ("toJSON" in value && typeof value.toJSON === "function") return show(value.toJSON(), parents);
  const entries = Object.entries(value);
  if (!(value instanceof Error)) return map(entries);
  return `${value.name}: ${value.message}${entries.length > 0 ? ` ${map(entries)}` : ""}${causesOf(value, parents)}`;
}

/**
 * @param {Error} error
 * @param {object[]} parents
 * @returns {string}
 */
function causesOf(error, parents) {
  const causes = error instanceof AggregateError ? error.errors : error.cause;
  return causes === undefined ? "" : ` (caused by ${show(causes, parents)})`;
}

/**
 * @param {unknown} value
 * @returns {value is Uint8Array}
 */
function isTypedArray(value) {
  return ArrayBuffer.isView(value) && !(value instanceof DataView);
}
