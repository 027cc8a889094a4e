// An SVG chart of lines or dots, whose values can be read with the pointer or the arrow keys.
//
// A series is `{label, points, color, kind}`. A point is `[x, y, note]`, and `kind` is "line",
// "faint" (a thin line), "dots" or "rings". `x` is `{label, range, isLog, labels}`.

import { h, patch, svg } from "../dom.js";
import { count, number } from "../format.js";
import { extent, labelScale, linearScale, logScale, thinned } from "./scale.js";

const MARGIN = { left: 48, right: 18, top: 10, bottom: 40 };
const READ_DIGITS = 6;
const MOST_MARKED = 40; // a line with more points has no dots

export const swatch = (color, kind) => h("span.swatch", { class: `color-${color} ${kind ?? ""}` });

export function chart(label, series, x, size = "small") {
  const drawn = series.filter(({ points }) => points.length);
  if (!drawn.length) return h("div.chart.blank", { class: size }, "No points yet");
  const legend = drawn.map((one) => h("span", swatch(one.color, one.kind), one.label));
  const options = { class: size, data: { series: drawn, x }, tabindex: 0, role: "group", "aria-label": `Chart of ${label}` };
  return [h("xy-chart.chart", options), series.length > 1 && h("div.legend", legend)];
}

const isLine = ({ kind }) => kind === "line" || kind === "faint";

customElements.define("xy-chart", class extends HTMLElement {
  #data; #frame; #at; // #at is the point that is being read: `[series, index]`
  #resizes = new ResizeObserver(() => this.#draw());

  set data(data) {
    this.#data = data;
    if (this.#frame) this.#draw();
  }

  connectedCallback() {
    this.#resizes.observe(this);
    this.onpointermove = this.onpointerdown = (event) => this.#read(this.#nearest(event));
    this.onpointerleave = (event) => event.pointerType === "touch" || this.#read(null);
    this.onblur = () => this.#read(null);
    this.onkeydown = (event) => this.#step(event);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  #draw() {
    const { series, x } = this.#data;
    const { clientWidth: width, clientHeight: height } = this;
    if (!width) return;
    const [across, up] = [width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
    const range = (axis) => extent(series.flatMap(({ points }) => extent(points.map((point) => point[axis]))));
    const ticks = Math.max(2, across / 90);
    const xs = x.labels ? labelScale(x.labels, across)
      : x.isLog ? logScale(x.range, ticks)
      : linearScale(x.range ?? [0, Math.max(1, range(0)[1])], ticks, Boolean(x.range));
    const ys = linearScale(range(1), Math.max(3, up / 50), true);
    const px = (value) => MARGIN.left + across * xs.share(value);
    const py = (value) => MARGIN.top + up * (1 - ys.share(value));
    this.#frame = { px, py, width };
    patch(this,
      svg("svg", { width, height, "aria-hidden": "true" },
        svg("g", ys.ticks.map(([value, label]) => [
          svg("line.grid", { x1: MARGIN.left, x2: width - MARGIN.right, y1: py(value), y2: py(value) }),
          svg("text", { x: MARGIN.left - 8, y: py(value) + 4, "text-anchor": "end" }, label)])),
        svg("g", xs.ticks.map(([value, label]) => svg("text", { x: px(value), y: height - 22 }, label))),
        svg("text", { x: MARGIN.left + across / 2, y: height - 4 }, x.label),
        series.map((one) => marks(one, px, py))),
      h("div.reading", { "aria-live": "polite" }));
    this.#read(this.#at);
  }

  #nearest(event) {
    const { left, top } = this.getBoundingClientRect();
    const { px, py } = this.#frame;
    let [best, least] = [null, Infinity];
    this.#data.series.forEach((one, which) => one.points.forEach(([x, y], index) => {
      const distance = Math.hypot(px(x) - event.clientX + left, (py(y) - event.clientY + top) / (isLine(one) ? 4 : 1));
      if (distance < least) [best, least] = [[which, index], distance];
    }));
    return best;
  }

  #step(event) {
    const { series } = this.#data;
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], Home: [0, -Infinity], End: [0, Infinity] }[event.key];
    if (!move) return;
    event.preventDefault();
    const within = (index, list) => Math.max(0, Math.min(list.length - 1, index));
    const [which, index] = this.#at ?? [series.length - 1, series.at(-1).points.length];
    const next = within(which + move[0], series);
    this.#read([next, within(index + move[1], series[next].points)]);
  }

  #read(at) {
    const one = this.#data.series[at?.[0]];
    const point = one?.points[at[1]];
    this.#at = point && at;
    if (!this.lastChild) return;
    if (!point) return patch(this.lastChild);
    const [x, y, note] = point;
    const { px, py, width } = this.#frame;
    const axis = this.#data.x;
    const place = isLine(one) ? `${count(x)} ${axis.label}` : `${axis.label} = ${axis.labels?.[x] ?? number(x, READ_DIGITS)}`;
    const side = px(x) > width / 2 ? `right: ${width - px(x) + 12}px` : `left: ${px(x) + 12}px`;
    patch(this.lastChild,
      h("span.cursor", { class: `color-${one.color}`, style: `left: ${px(x)}px; top: ${py(y)}px` }),
      h("div.tip", { style: `${side}; top: ${Math.max(0, py(y) - 56)}px` }, h("div", h("b", number(y, READ_DIGITS)), " ", note ?? one.label), h("small", place)));
  }
});

function marks(one, px, py) {
  const points = isLine(one) ? thinned(one.points, (x) => Math.round(px(x))) : one.points;
  const path = points.map(([x, y]) => `${px(x).toFixed(1)},${py(y).toFixed(1)}`).join("L");
  const hasDots = !isLine(one) || points.length <= (one.kind === "line" ? MOST_MARKED : 1);
  return svg("g.series", { class: `color-${one.color} ${one.kind}` },
    isLine(one) && svg("path", { d: `M${path}` }),
    hasDots && points.map(([x, y]) => svg("circle", { cx: px(x), cy: py(y), r: isLine(one) ? 2.5 : 4.5 })));
}
