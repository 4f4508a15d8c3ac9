// One series over time: its incidents, values and flags, and how they answer a mouse or a finger.

function timeline(panel, x, y, zoom) {
  const values = within(panel.values, [x.low, x.high]);
  const isShown = ({ time }) => time >= x.low && time <= x.high;
  const flags = panel.flags.filter(isShown);
  const stripe = (start, end, kind) =>
    svg("rect", { ...frame(x, y), x: x(start) - 1, width: Math.max(0, x(end) - x(start)) + 2, class: kind });
  const afterGap = (point, index) => index > 0 && point.time - values[index - 1].time > panel.gap;
  const dots = !panel.thinned && leaps(values);
  const line = values.map(
    (point, index) => `${dots || !index || afterGap(point, index) ? "h0M" : "L"}${x(point.time)},${y(point.value)}`,
  );
  const gaps = values.flatMap((point, index) =>
    afterGap(point, index) ? stripe(values[index - 1].time, point.time, "gap") : [],
  );
  const incidents = panel.incidents.filter(({ start, end }) => start <= x.high && (end ?? Infinity) >= x.low);
  const shade = (incident, kind) => stripe(incident.start, incident.end ?? x.high, kind);
  const room = (x.to - x.from) / values.length;
  const weight = (dots ? 2.4 : 1) * Math.min(1.5, Math.max(0.45, 1.2 * room ** 0.4));
  const ticks = timeTicks(x, Math.max(3, (x.to - x.from) / 80)).filter(([time]) => x(time) < x.to - 12);
  return svg(
    "g",
    {},
    clipped(
      x,
      y,
      band(panel, values, flags, x, y),
      gaps,
      incidents.map((incident) => shade(incident, incident.p_value == null ? "incident silence" : "incident")),
      svg("path", { d: line.join("").slice(2) + (line.length ? "h0" : ""), class: "values", "stroke-width": weight }),
      incidents.filter(isChosen).map((incident) => shade(incident, "chosen")),
    ),
    ticks.flatMap(([time, text]) => [
      svg("line", { x1: x(time), x2: x(time), y1: y.from, y2: y.from + 4, class: "grid" }),
      label(x(time), y.from + 19, text, "middle"),
    ]),
    strays(values.filter(isShown), flags, x, y),
    flags.map((flag) => marker(x(flag.time), judged(flag), y, flag.observed == null ? "flag" : "flag run")),
    farthest(values.filter(isShown), flags, x, y),
    surface(panel, values, flags, x, y, zoom),
  );
}

// Whether values keep leaping between modes, so that a line would paint over the valley.
function leaps(points) {
  const values = sorted(points.map(({ value }) => value));
  const far = 0.7 * (quantile(values, 0.99) - quantile(values, 0.01));
  const long = points.filter(({ value }, index) => index && Math.abs(value - points[index - 1].value) > far);
  return long.length > Math.max(10, 0.15 * points.length);
}

const onScale = (value, y) => y(Math.max(y.low, Math.min(y.high, value)));
// 1 for a value above the scale, -1 for one below it, and otherwise 0.
const offScale = (value, y) => (value > y.high) - (value < y.low);

// A dot, a diamond for a run, or an arrowhead just outside the frame for a value off the scale.
function marker(left, value, y, kind) {
  const top = onScale(value, y), side = offScale(value, y);
  if (side) return svg("path", { d: `M${left},${top - 8 * side}l4.5,${8 * side}h-9z`, class: kind });
  if (kind.includes("run")) return svg("path", { d: `M${left},${top - 4}l4,4l-4,4l-4,-4z`, class: kind });
  return svg("circle", { cx: left, cy: top, r: 3.3, class: kind });
}

// Arrowheads for the values off the scale that have no red one, at most one to every three pixels.
function strays(values, flags, x, y) {
  const marked = new Set(flags.filter((flag) => judged(flag) === flag.value).map(({ time }) => time));
  const lost = values.filter(({ time, value }) => offScale(value, y) && !marked.has(time));
  const apart = new Map(lost.map((point) => [offScale(point.value, y) * Math.ceil(x(point.time) / 3), point]));
  return Array.from(apart.values(), ({ time, value }) => marker(x(time), value, y, "stray"));
}

// The highest and the lowest value are written out if they are off the scale.
function farthest(values, flags, x, y) {
  return [1, -1].map((side) => {
    const points = [...flags, ...values], point = points[nearest(points, ({ value }) => -side * value)];
    if (!point || offScale(point.value, y) !== side) return null;
    const left = x(point.time), room = left < x.to - 80, top = side > 0 ? y.to + 11 : y.from - 3;
    const kind = "view" in point ? "beyond halo" : "halo";
    return label(left + (room ? 6 : -6), top, number(point.value), room ? "start" : "end", kind);
  });
}

// Where an event of the pointer happened, in the coordinates of its chart.
function pointer({ target, clientX, clientY }) {
  return new DOMPoint(clientX, clientY).matrixTransform(target.getScreenCTM().inverse());
}

// A layer that handles the pointer. Hovering or tapping reads a point, and dragging sideways zooms.
function surface(panel, values, flags, x, y, zoom) {
  const cursor = svg("circle", { r: 4, class: "mode", display: "none" });
  const selection = svg("rect", { ...frame(x, y), width: 0, class: "selection" });
  let pressed = null;
  const read = (event) => {
    const at = pointer(event), height = (point) => onScale(judged(point), y);
    const distance = (point) => Math.hypot(x(point.time) - at.x, (height(point) - at.y) / 4);
    const flag = flags[nearest(flags, distance)], reach = event.pointerType === "touch" ? 16 : 8;
    const point = flag && distance(flag) < reach ? flag : values[nearest(values, distance)];
    if (!point) return;
    fill(cursor, { cx: x(point.time), cy: height(point), display: "inline" }, []);
    showTip(event, reading(point === flag ? flag : (flags.find(({ time }) => time === point.time) ?? point), panel));
  };
  const release = () => {
    pressed = null;
    selection.setAttribute("width", 0);
  };
  const leave = () => {
    release();
    cursor.setAttribute("display", "none");
    hideTip();
  };
  const handlers = {
    onpointerdown(event) {
      pressed = pointer(event).x;
      event.target.setPointerCapture(event.pointerId);
    },
    onpointermove(event) {
      if (pressed === null) return read(event);
      const place = pointer(event).x;
      fill(selection, { x: Math.min(pressed, place), width: Math.abs(pressed - place) }, []);
    },
    onpointerup(event) {
      const [left, right] = [pressed ?? pointer(event).x, pointer(event).x].sort((a, b) => a - b);
      release();
      if (right - left > 10) zoom([x.invert(Math.max(left, x.from)), x.invert(Math.min(right, x.to))]);
      else read(event);
    },
    // A finger leaves as soon as it is lifted, and its reading must stay until the next touch.
    onpointerleave: (event) => event.pointerType === "touch" || leave(),
    onpointercancel: leave,
    oncontextmenu: (event) => event.pointerType !== "touch", // A finger may rest before it drags.
    ondblclick: () => zoom(null),
  };
  const box = frame(x, y); // The surface is higher, so that it takes in the arrowheads.
  const layer = svg("rect", { ...box, y: box.y - 8, height: box.height + 16, class: "surface", ...handlers });
  return [selection, cursor, layer];
}

const VIEW_WORDS = {
  value: "outside its usual range",
  valley: "between the values that it usually takes",
  rhythm: "unusual for this time",
  change: "a sudden change",
  level: "the level has shifted",
  drift: "the level is drifting",
  volatility: "stuck at one value",
};

function reading(point, panel) {
  const flagged = "view" in point, amount = (value, digits) => number(value, digits) + panel.unit;
  const bounds = flagged ? point : panel.band.find(({ time, held }) => time === point.time && !held);
  const range = ({ lower, upper }) => {
    if (lower != null && upper != null) return `, usual range ${number(lower)} to ${number(upper)}`;
    return upper != null ? `, usually below ${number(upper)}` : lower != null ? `, usually above ${number(lower)}` : "";
  };
  return [
    moment(point.time),
    `value ${amount(point.value, 7)}`,
    point.observed != null && !isStuck(point) && `recent level ${amount(point.observed)}`,
    bounds && !isStuck(point) && `expected ${amount(bounds.expected)}${range(bounds)}`,
    flagged && `flagged: ${VIEW_WORDS[report.views[point.view]] ?? report.views[point.view]}`,
    flagged && `p-value ${chance(point.p_value)}`,
  ];
}
