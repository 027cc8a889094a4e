// Maps values to pixels, and picks round ticks.

import { number } from "../format.js";

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 }).format;

function tickLabel(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-3)) return number(value, 6);
  return size >= 1000 ? short(value) : String(Number(value.toPrecision(6)));
}

export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return [low, high];
}

/** Has about `count` ticks. With `isRounded` it grows to the ticks around the values. */
export function linearScale([low, high], count, isRounded) {
  if (high - low <= 1e-6 * Math.abs(high)) {
    const margin = Math.abs(high) / 10 || 1;
    [low, high] = [low - margin, high + margin];
  }
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough * 0.8);
  const [down, up] = isRounded ? [Math.floor, Math.ceil] : [Math.ceil, Math.floor];
  const [first, last] = [down(low / step), up(high / step)];
  if (isRounded) [low, high] = [first * step, last * step];
  const values = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step || 0);
  return { share: (value) => (value - low) / (high - low), ticks: values.map((x) => [x, tickLabel(x)]) };
}

export function logScale([low, high], count) {
  const first = Math.floor(Math.log10(low));
  const last = Math.max(first + 1, Math.ceil(Math.log10(high)));
  const stride = Math.ceil((last - first) / count);
  const ticks = [];
  for (let power = first; power <= last; power += stride) ticks.push([10 ** power, tickLabel(10 ** power)]);
  return { share: (value) => (Math.log10(value) - first) / (last - first), ticks };
}

/** For the values 0, 1, 2 and so on, which stand for the labels. */
export function labelScale(labels, width) {
  const most = Math.max(3, Math.floor(width / labels.length / 6.5));
  const cut = (text) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  return { share: (index) => (index + 0.5) / labels.length, ticks: labels.map((x, index) => [index, cut(x)]) };
}

/** Keeps the lowest and the highest point of each pixel column, so that no spike is lost. */
export function thinned(points, columnOf) {
  const kept = [];
  for (let start = 0, end = 0; start < points.length; start = end) {
    const column = columnOf(points[start][0]);
    let [low, high] = [start, start];
    for (end = start + 1; end < points.length && columnOf(points[end][0]) === column; end++) {
      if (points[end][1] < points[low][1]) low = end;
      if (points[end][1] > points[high][1]) high = end;
    }
    kept.push(points[Math.min(low, high)]);
    if (low !== high) kept.push(points[Math.max(low, high)]);
  }
  return kept;
}
