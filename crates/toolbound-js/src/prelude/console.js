// `console`. Every level prints to the script's one output.

/** @param {unknown[]} values */
function printLine(...values) {
  const [first] = values;
  if (typeof first === "string" && values.length > 1 && first.includes("%")) {
    const rest = values.slice(1);
    const filled = first.replace(/%[sdifjoOc%]/g, (mark) => fillMark(mark, rest));
    values = [filled, ...rest];
  }
  native.print(`${values.map(textOf).join(" ")}\n`.toWellFormed());
}

/**
 * The text for a mark such as `%d`. Its value is taken out of `values`.
 * @param {string} mark
 * @param {unknown[]} values
 * @returns {string}
 */
function fillMark(mark, values) {
  if (mark === "%%") return "%";
  if (values.length === 0) return mark;
  const value = values.shift();
  switch (mark) {
    case "%s":
      return textOf(value);
    case "%d":
    case "%f":
      return typeof value === "bigint" ? textOf(value) : String(Number(value));
    case "%i":
      return String(Math.trunc(Number(value)));
    case "%c":
      return "";
    default:
      return show(value, []);
  }
}

/**
 * Prints each row on a line of its own.
 * @param {unknown} rows
 */
function printTable(rows) {
  if (Array.isArray(rows) || rows instanceof Set) {
    for (const row of rows) printLine(row);
  } else if (typeof rows === "object" && rows !== null) {
    for (const [key, row] of rows instanceof Map ? rows : Object.entries(rows)) {
      printLine(`${textOf(key)}: ${textOf(row)}`);
    }
  } else {
    printLine(rows);
  }
}

/** @type {Map<string, number>} */
const stopwatches = new Map();

const scriptConsole = {
  log: printLine,
  info: printLine,
  warn: printLine,
  error: printLine,
  debug: printLine,
  trace: printLine,
  table: printTable,
  dir: (/** @type {unknown} */ value) => printLine(value),
  group(/** @type {unknown[]} */ ...title) {
    if (title.length > 0) printLine(...title);
  },
  groupEnd() {},
  assert(/** @type {unknown} */ condition, /** @type {unknown[]} */ ...values) {
    if (!condition) printLine(values.length > 0 ? "Assertion failed:" : "Assertion failed", ...values);
  },
  time(label = "default") {
    stopwatches.set(label, native.now());
  },
  timeEnd(label = "default") {
    printLine(`${label}: ${(native.now() - (stopwatches.get(label) ?? 0)).toFixed(3)}ms`);
    stopwatches.delete(label);
  },
};
