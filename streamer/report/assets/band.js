// The band of usual values, drawn so that it never contradicts a flag.

const CLEARANCE = 4; // Within this many pixels of a flag, the band keeps to that flag's own bound.

// A stuck series is judged by its spread, so its flag's bounds have no place on the value axis.
const isStuck = (flag) => report.views[flag.view] === "volatility";

// Where a flag is drawn. That of a run goes to the run's level if its own value is not as far out.
function judged(flag) {
  const { value, observed, expected } = flag;
  if (observed == null || isStuck(flag)) return value;
  return observed > expected ? Math.max(value, observed) : Math.min(value, observed);
}

// Where events are closer than pixels, a column of the chart gets the widest of their bounds.
function bandColumns(points, x, y) {
  const columns = [];
  for (const { time, expected, lower, upper } of points) {
    const [left, top, bottom] = [x(time), y(upper ?? Infinity), y(lower ?? -Infinity)];
    if (!(left - columns.at(-1)?.left < 2)) columns.push({ left, top, bottom, sum: 0, count: 0 });
    const column = columns.at(-1);
    [column.top, column.bottom] = [Math.min(column.top, top), Math.max(column.bottom, bottom)];
    column.sum += y(expected);
    column.count += 1;
  }
  return columns;
}

// The band's top and bottom at each whole pixel, on straight lines between the columns.
function bandEdges(columns, x) {
  const edges = new Map(), end = Math.ceil(Math.min(x.to, columns.at(-1).left));
  for (let left = Math.floor(Math.max(x.from, columns[0].left)), next = 0; left <= end; left++) {
    while (next < columns.length - 1 && columns[next].left < left) next++;
    const [before, after] = [columns[Math.max(0, next - 1)], columns[next]];
    const share = Math.min(1, (left - before.left) / (after.left - before.left || Infinity));
    const between = (side) => before[side] + share * (after[side] - before[side]);
    edges.set(left, { top: between("top"), bottom: between("bottom") });
  }
  return edges;
}

// The edges from `reach` pixels before this place to as many after it.
const edgesNear = (edges, place, reach) =>
  multiples(Math.floor(place) - reach, Math.ceil(place) + reach, 1).flatMap((left) => edges.get(left) ?? []);

function band(panel, values, flags, x, y) {
  const columns = bandColumns(within(panel.band, [x.low, x.high]), x, y);
  if (!columns.length) return [];
  const edges = bandEdges(columns, x);
  // A long input has bounds for only some events. The others were within theirs, unless they were flagged.
  const known = new Set([...panel.band, ...panel.flags].map(({ time }) => time));
  for (const { time, value } of panel.flags.length === panel.flagged ? values : []) {
    for (const edge of known.has(time) ? [] : edgesNear(edges, x(time), 0)) {
      [edge.top, edge.bottom] = [Math.min(edge.top, y(value)), Math.max(edge.bottom, y(value))];
    }
  }
  for (const flag of flags) {
    for (const edge of edgesNear(edges, x(flag.time), CLEARANCE)) narrow(edge, flag, y);
  }
  const side = (name) => Array.from(edges, ([left, edge]) => [left, edge[name].toFixed(1)]);
  const middle = columns.map(({ left, sum, count }) => [left, (sum / count).toFixed(1)]);
  return [
    svg("path", { d: polyline([...side("top"), ...side("bottom").reverse()]), class: "band" }),
    svg("path", { d: polyline(middle), class: "expected" }),
  ];
}

// Pull the edge in to the bound that the flag broke. Pixels count downwards, so the top is the smaller number.
function narrow(edge, flag, y) {
  const place = y(judged(flag));
  if (isStuck(flag)) edge.top = edge.bottom = place;
  else if (judged(flag) > flag.expected) {
    edge.top = Math.max(edge.top, place, y(flag.upper ?? Infinity));
    edge.bottom = Math.max(edge.bottom, edge.top);
  } else {
    edge.bottom = Math.min(edge.bottom, place, y(flag.lower ?? -Infinity));
    edge.top = Math.min(edge.top, edge.bottom);
  }
}
