// The locale methods, for English. QuickJS has no `Intl`, and its own ignore their options in silence.

/**
 * @this {unknown}
 * @param {unknown} other
 * @param {unknown} [_locales]
 * @param {{numeric?: boolean, sensitivity?: string}} [options]
 * @returns {number}
 */
function localeCompare(other, _locales, options) {
  const a = String(this);
  const b = String(other);
  const sensitivity = options?.sensitivity ?? "variant";
  const order = native.collate(
    a.slice(0, native.COLLATED_CHARS).toWellFormed().normalize("NFD"),
    b.slice(0, native.COLLATED_CHARS).toWellFormed().normalize("NFD"),
    Boolean(options?.numeric),
    sensitivity === "variant" || sensitivity === "accent",
    sensitivity === "variant" || sensitivity === "case",
  );
  if (order !== 0) return order;
  const restOfA = a.slice(native.COLLATED_CHARS);
  const restOfB = b.slice(native.COLLATED_CHARS);
  return Number(restOfA > restOfB) - Number(restOfA < restOfB);
}

/**
 * @this {number}
 * @param {unknown} [_locales]
 * @param {Intl.NumberFormatOptions} [options]
 * @returns {string}
 */
function numberToLocaleString(_locales, options = {}) {
  const { style = "decimal", minimumFractionDigits: least = 0, maximumFractionDigits, ...others } = options;
  if (!["decimal", "percent"].includes(style) || Object.keys(others).length > 0) {
    throw new RangeError("`toLocaleString` takes only the fraction digits and the style `percent` here; use `toFixed`");
  }
  const isPercent = style === "percent";
  const most = maximumFractionDigits ?? Math.max(least, isPercent ? 0 : 3);
  const [whole, fraction = ""] = (Number(this) * (isPercent ? 100 : 1)).toFixed(most).split(".");
  const digits = fraction.replace(/0+$/, "").padEnd(least, "0");
  return `${whole.replace(/\B(?=(\d{3})+$)/g, ",")}${digits && "."}${digits}${isPercent ? "%" : ""}`;
}

/**
 * @param {() => string} method
 * @returns {(this: Date, locales?: unknown, options?: unknown) => string}
 */
function withoutOptions(method) {
  return function (_locales, options) {
    if (options) throw new RangeError("dates take no locale options here; use `toISOString` or the `getUTC` methods");
    return method.call(this);
  };
}
