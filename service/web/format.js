// Numbers, times and codes, as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const NONE = "–";
const DIGITS = 4;
const MOST_DIGITS = 9;
const NOISE = 1e-9; // of floating-point arithmetic
const byDecimals = [];
const fixed = (value, decimals) => (byDecimals[decimals] ??= formatter({ maximumFractionDigits: decimals }))(value);

export const count = formatter({ maximumFractionDigits: 0 });
/** Rounds down, so that a run seems to reach its limit only when it does. */
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3, roundingMode: "trunc" });
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const words = (code) => code.replaceAll("_", " ");

/** The decimal place of the first digit of `gap`: 2 for 0.05. */
const placeOf = (gap) => (gap > NOISE ? -Math.floor(Math.log10(gap)) : 0);

/** Has at least `digits` significant digits, and more just below 1, as for a discount of 0.9995. */
export function number(value, digits = DIGITS) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size >= 1e9 || (size && size < 1e-3)) return Number(value.toPrecision(digits)).toExponential();
  return fixed(value, digits + Math.max(-3, placeOf(size) - 1, placeOf(1 - size) - 3));
}

/** Is 0% or 100% only if the share is. */
export function percent(share, digits = DIGITS) {
  if (share == null) return NONE;
  return `${fixed(100 * share, Math.max(digits - 3, placeOf(Math.min(share, 1 - share)) - 2))}%`;
}

/** `number` or `percent`, with enough digits to tell these values apart. */
export function tellingApart(values, format = number) {
  const distinct = (digits) => new Set(values.map((value) => format(value, digits))).size;
  const most = distinct(MOST_DIGITS);
  let digits = DIGITS;
  while (digits < MOST_DIGITS && distinct(digits) < most) digits++;
  return (value) => format(value, digits);
}

/** A value of a spec, in full. */
export function setting(value) {
  if (value === undefined) return NONE;
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function duration(seconds) {
  const s = Math.round(seconds);
  if (s < 60) return `${s} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 86400) return `${Math.floor(s / 3600)} h ${Math.floor((s % 3600) / 60)} min`;
  return `${Math.floor(s / 86400)} d ${Math.floor((s % 86400) / 3600)} h`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return `${number(size / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const date = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
export const moment = (time) => dateAndTime.format(new Date(time));

export function ago(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : date.format(new Date(time));
}

/** Gives a message a full stop, and a capital unless it starts with a field or a name. */
export function sentence(text) {
  const isPlain = /^(the|this|there|an?|no|not|several) /.test(text);
  return (isPlain ? text[0].toUpperCase() + text.slice(1) : text) + (/[.?]$/.test(text) ? "" : ".");
}
