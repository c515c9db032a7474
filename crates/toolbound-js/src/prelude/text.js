// `TextEncoder` and `TextDecoder`.

class TextEncoder {
  get encoding() {
    return "utf-8";
  }

  /** @param {unknown} text */
  encode(text = "") {
    return native.encode(String(text).toWellFormed());
  }
}

class TextDecoder {
  /** @type {NativeDecoder} */
  #decoder;

  /** @param {{fatal?: boolean, ignoreBOM?: boolean}} options */
  constructor(label = "utf-8", options = {}) {
    this.fatal = Boolean(options.fatal);
    this.ignoreBOM = Boolean(options.ignoreBOM);
    const decoder = native.decoder(String(label), this.ignoreBOM);
    if (!decoder) throw new RangeError(`there is no encoding "${label}"`);
    this.#decoder = decoder;
    this.encoding = decoder.encoding;
  }

  /**
   * @param {unknown} input
   * @param {{stream?: boolean}} options
   * @returns {string}
   */
  decode(input = new Uint8Array(), options = {}) {
    const bytes = bytesOf(input);
    const pieces = [];
    let start = 0;
    do {
      const piece = bytes.subarray(start, (start += native.DECODED_AT_ONCE));
      const decoded = this.#decoder.decode(piece, start >= bytes.length && !options.stream, this.fatal);
      if (decoded === undefined) throw new TypeError(`the bytes are not valid ${this.encoding}`);
      pieces.push(decoded);
    } while (start < bytes.length);
    return pieces.join("");
  }
}

/**
 * @param {unknown} input
 * @returns {Uint8Array}
 */
function bytesOf(input) {
  if (input instanceof ArrayBuffer) return new Uint8Array(input);
  if (ArrayBuffer.isView(input)) return new Uint8Array(input.buffer, input.byteOffset, input.byteLength);
  throw new TypeError("`decode` takes bytes, such as a Uint8Array; a tool's `stdout` is text already");
}
