// Figures as the terminal prints them: see units.py.

const units = (() => {
  const TIMES = Object.entries({ s: 1e9, ms: 1e6, us: 1e3 });
  const PREFIXES = Object.entries({ E: 1e18, P: 1e15, T: 1e12, G: 1e9, M: 1e6, k: 1e3 });
  const SYMBOLS = {
    bytes: "B",
    "bytes/s": "B/s",
    flops: "FLOP",
    "flops/s": "FLOP/s",
    "count/s": "/s",
  };

  // toFixed rounds an exact half up, and Python rounds it to the even digit.
  function fixed(value, digits) {
    const isHalf = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
    const even = isHalf ? (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits : value;
    return even
      .toFixed(digits)
      .replace(/\d{4,}/, (whole, at, text) =>
        text[at - 1] === "." ? whole : whole.replace(/\B(?=(\d{3})+$)/g, ","),
      );
  }

  function threeDigits(value) {
    const rounded = Number(value.toPrecision(3));
    const plain = !rounded || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e3);
    return plain ? String(rounded) : rounded.toExponential().replace(/(e[+-])(\d)$/, "$10$2");
  }

  function duration(ns) {
    const [unit, size] = TIMES.find(([, size]) => Math.abs(ns) >= size) ?? [];
    return unit ? `${fixed(ns / size, 2)} ${unit}` : `${fixed(ns, 0).replace(",", "")} ns`;
  }

  function prefixed(value, symbol) {
    const [prefix, factor] = PREFIXES.find(([, factor]) => Math.abs(value) >= factor) ?? [];
    if (!prefix) return `${Number.isInteger(value) ? value : threeDigits(value)} ${symbol}`;
    const scaled = value / factor;
    return `${Math.abs(scaled) < 1e3 ? fixed(scaled, 2) : threeDigits(scaled)} ${prefix}${symbol}`;
  }

  // `unit` is that of a column: "ns", "bytes", "count" and so on. What is unknown is "-".
  function text(unit, value) {
    if (value == null) return "-";
    if (unit === "ns") return duration(value);
    if (unit === "bytes" && Math.abs(value) < 1e3)
      return prefixed(Number(fixed(value, 0).replace(",", "")), "B");
    if (unit in SYMBOLS) return prefixed(value, SYMBOLS[unit]);
    if (Number.isInteger(value) && Math.abs(value) < 2 ** 64) return fixed(value, 0);
    return Math.abs(value) >= 1 && Math.abs(value) < 1e15 ? fixed(value, 2) : threeDigits(value);
  }

  // 0.5 is "50.0%".
  function percent(part) {
    if (part == null) return "-";
    return part > 0 && part < 0.001 ? "<0.1%" : `${fixed(100 * part, 1)}%`;
  }

  // As in "1,024 rows".
  const count = (number, noun, plural = `${noun}s`) =>
    `${fixed(number, 0)} ${number === 1 ? noun : plural}`;

  return { text, percent, count };
})();
