// One series over time: the band, the values and the flags.

function timeline(panel, x, y, zoom) {
  const span = [x.low, x.high];
  const values = within(panel.values, span);
  const flags = panel.flags.filter((flag) => flag.time >= x.low && flag.time <= x.high);
  const stripe = (start, end, kind) =>
    svg("rect", { ...frame(x, y), x: x(start) - 1, width: x(end) - x(start) + 2, class: kind });
  const afterGap = (point, index) => index > 0 && point.time - values[index - 1].time > panel.gap;
  const dots = !panel.thinned && leaps(values);
  const line = values.map(
    (point, index) => `${dots || !index || afterGap(point, index) ? "h0M" : "L"}${x(point.time)},${y(point.value)}`,
  );
  const gaps = values.flatMap((point, index) =>
    afterGap(point, index) ? stripe(values[index - 1].time, point.time, "gap") : [],
  );
  const incidents = panel.incidents
    .filter(({ start, end }) => start <= x.high && (end ?? Infinity) >= x.low)
    .map(({ start, end, view }) => stripe(start, end ?? x.high, `incident ${view === "silence" ? view : ""}`));
  const room = (x.to - x.from) / values.length;
  const weight = (dots ? 2.4 : 1) * Math.min(1.5, Math.max(0.45, 1.2 * room ** 0.4));
  const ticks = timeTicks(x, Math.max(3, (x.to - x.from) / 80)).filter(([time]) => x(time) < x.to - 12);
  return svg(
    "g",
    {},
    clipped(
      x,
      y,
      band(within(panel.band, span), x, y),
      gaps,
      incidents,
      svg("path", { d: line.join("").slice(2) + (line.length ? "h0" : ""), class: "values", "stroke-width": weight }),
    ),
    ticks.flatMap(([time, text]) => [
      svg("line", { x1: x(time), x2: x(time), y1: y.from, y2: y.from + 4, class: "grid" }),
      label(x(time), y.from + 16, text, "middle"),
    ]),
    flags.map((flag) => marker(x(flag.time), flag.value, y)),
    farthest(flags, x, y),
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

// Where points are closer than pixels, the band is drawn at its widest.
function band(points, x, y) {
  const columns = [];
  for (const { time, expected, lower, upper } of points) {
    const [left, top, bottom] = [x(time), y(upper ?? Infinity), y(lower ?? -Infinity)];
    if (!(left - columns.at(-1)?.left < 2)) columns.push({ left, top, bottom, sum: 0, count: 0 });
    const column = columns.at(-1);
    [column.top, column.bottom] = [Math.min(column.top, top), Math.max(column.bottom, bottom)];
    column.sum += y(expected);
    column.count += 1;
  }
  const edge = (side) => columns.map((column) => [column.left, column[side]]);
  const middle = columns.map(({ left, sum, count }) => [left, (sum / count).toFixed(1)]);
  return [
    svg("path", { d: polyline([...edge("top"), ...edge("bottom").reverse()]), class: "band" }),
    svg("path", { d: polyline(middle), class: "expected" }),
  ];
}

const onScale = (value, y) => y(Math.max(y.low, Math.min(y.high, value)));

// A dot, or an arrowhead at the edge for a value off the scale.
function marker(left, value, y) {
  const top = onScale(value, y);
  if (top === y(value)) return svg("circle", { cx: left, cy: top, r: 3.3, class: "flag" });
  return svg("path", { d: `M${left},${top}l5,${value > y.high ? 9 : -9}h-10z`, class: "flag" });
}

function farthest(flags, x, y) {
  return [1, -1].map((side) => {
    const flag = flags[nearest(flags, (flag) => -side * flag.value)];
    if (!flag || side * flag.value <= side * (side > 0 ? y.high : y.low)) return null;
    const left = x(flag.time), room = left < x.to - 70;
    const top = side > 0 ? y.to + 9 : y.from - 1;
    return label(left + (room ? 8 : -8), top, number(flag.value), room ? "start" : "end", "beyond halo");
  });
}

// A layer that handles the pointer: hovering reads a point, and dragging zooms.
function surface(panel, values, flags, x, y, zoom) {
  const cursor = svg("circle", { r: 4, class: "mode", display: "none" });
  const selection = svg("rect", { ...frame(x, y), width: 0, class: "selection" });
  let pressed = null;
  const hover = (event) => {
    const distance = (point) =>
      Math.hypot(x(point.time) - event.offsetX, (onScale(point.value, y) - event.offsetY) / 4);
    const flag = flags[nearest(flags, distance)];
    const point = flag && distance(flag) < 8 ? flag : values[nearest(values, distance)];
    if (!point) return;
    fill(cursor, { cx: x(point.time), cy: onScale(point.value, y), display: "inline" }, []);
    showTip(event, reading(point, panel));
  };
  const handlers = {
    onpointerdown(event) {
      pressed = event.offsetX;
      event.target.setPointerCapture(event.pointerId);
    },
    onpointermove(event) {
      if (pressed === null) return hover(event);
      fill(selection, { x: Math.min(pressed, event.offsetX), width: Math.abs(pressed - event.offsetX) }, []);
    },
    onpointerup(event) {
      const [left, right] = [pressed ?? event.offsetX, event.offsetX].sort((a, b) => a - b);
      pressed = null;
      selection.setAttribute("width", 0);
      if (right - left > 6) zoom([x.invert(Math.max(left, x.from)), x.invert(Math.min(right, x.to))]);
    },
    onpointerleave() {
      pressed = null;
      cursor.setAttribute("display", "none");
      hideTip();
    },
    ondblclick: () => zoom(null),
  };
  return [selection, cursor, svg("rect", { ...frame(x, y), class: "surface", ...handlers })];
}

function reading(point, panel) {
  const flagged = "view" in point, view = report.views[point.view];
  const bounds = flagged ? point : panel.band.find(({ time, held }) => time === point.time && !held);
  return [
    moment(point.time),
    `value ${number(point.value, 7)}`,
    point.observed != null && `${view} ${number(point.observed)}`,
    bounds && `expected ${number(bounds.expected)} (${number(bounds.lower)} to ${number(bounds.upper)})`,
    flagged && `flagged by the ${view} view, p ${chance(point.p_value)}`,
  ];
}
