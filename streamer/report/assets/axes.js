// Scales, ranges and ticks.

function scale([low, high], [from, to]) {
  // Coordinates are limited, because browsers drop shapes with huge ones.
  const place = (value) =>
    Math.round(10 * Math.max(-1e5, Math.min(1e5, from + ((value - low) / (high - low)) * (to - from)))) / 10;
  const invert = (pixel) => low + ((pixel - from) / (to - from)) * (high - low);
  return Object.assign(place, { invert, low, high, from, to });
}

const polyline = (points) => (points.length ? `M${points.join("L")}h0` : "");
const sorted = (values) => Float64Array.from(values.filter((value) => value != null)).sort();
const quantile = (values, share) => values[Math.round(share * (values.length - 1))];

function nearest(places, distance) {
  let best = 0;
  for (let index = 1; index < places.length; index++) {
    if (distance(places[index]) < distance(places[best])) best = index;
  }
  return best;
}

// The points in a span of time, and one more on either side so that lines reach the edges.
function within(points, [start, end]) {
  const first = points.findIndex((point) => point.time >= start);
  const last = points.findLastIndex((point) => point.time <= end);
  return first < 0 || last < 0 ? [] : points.slice(Math.max(0, first - 1), last + 2);
}

// The range of the value axis. It leaves out the few values that would flatten the rest.
function valueRange(panels, span) {
  const values = sorted(panels.flatMap((panel) => within(panel.values, span).map((point) => point.value)));
  if (!values.length) return [0, 1];
  const few = Math.min(12, Math.round(0.02 * values.length));
  let [low, high] = [values[few], values.at(-1 - few)];
  const bands = panels.map((panel) => within(panel.band, span));
  const bounds = (side, share) =>
    bands.map((band) => quantile(sorted(band.map((point) => point[side])), share) ?? low);
  const spread = high - low || Infinity;
  low = Math.max(low - spread, Math.min(low, ...bounds("lower", 0.3)));
  high = Math.min(high + spread, Math.max(high, ...bounds("upper", 0.7)));
  if (values[0] >= 0) low = Math.max(low, 0);
  // The extremes are shown if they are near. Otherwise the scale ends well before them, with the values near the band.
  const height = high - low || Infinity, near = values.filter((value) => value >= low - height && value <= high + height);
  low = Math.min(low, values[0] >= low - 4 * height ? values[0] : near[0]);
  high = Math.max(high, values.at(-1) <= high + 4 * height ? values.at(-1) : near.at(-1));
  const margin = Math.max(0.07 * (high - low), 1e-12 * Math.abs(high)) || 1;
  return [low - margin, high + margin];
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

// Pairs of a value and its label, with just the digits that tell neighbours apart.
function valueTicks({ low, high }, most) {
  const step = roundStep((high - low) / most), size = Math.max(-low, high);
  const digits = Math.min(15, Math.max(1, Math.floor(Math.log10(size)) - Math.floor(Math.log10(step)) + 1));
  const notation = size >= 1e15 || size < 1e-4 ? "scientific" : size >= 1e5 ? "compact" : "standard";
  const format = new Intl.NumberFormat("en-US", { notation, maximumSignificantDigits: digits });
  return multiples(low, high, step).map((value) => [value, format.format(value + 0)]);
}

const STEPS = [
  ...[1, 2, 5, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12, 24, 48, 96, 168, 336].map((count) => count * HOUR),
].sort((a, b) => a - b);
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

function timeTicks({ low, high }, most) {
  const least = (high - low) / most;
  const step = least < SECOND / 2 ? roundStep(Math.max(1, least)) : STEPS.find((step) => step >= least);
  const clocks = step
    ? multiples(low + offset(low), high + offset(high), step)
    : monthStarts(low, high, least / (30.4 * DAY));
  return clocks.map((clock) => {
    const date = new Date(clock), text = date.toISOString(), month = MONTHS[date.getUTCMonth()];
    let label = step < SECOND ? text.slice(17, 23) : text.slice(11, step < MINUTE ? 19 : 16);
    if (clock % DAY === 0) label = `${month} ${step ? date.getUTCDate() : date.getUTCFullYear()}`;
    return [clock - offset(clock - offset(clock)), label];
  });
}

function monthStarts(low, high, least) {
  const step = [1, 2, 3, 6].find((step) => step >= least) ?? 12 * Math.ceil(roundStep(least / 12));
  const count = (time) => (new Date(time).getUTCFullYear() - 2000) * 12 + new Date(time).getUTCMonth();
  return multiples(count(low) + 1, count(high), step).map((month) => Date.UTC(2000, month));
}

const label = (x, y, text, anchor = "start", kind = "") =>
  svg("text", { x, y, "text-anchor": anchor, class: kind }, text);

// Shapes cut off at the edges of the two scales.
function clipped(x, y, ...shapes) {
  const box = frame(x, y);
  return svg("svg", { ...box, viewBox: Object.values(box).join(" ") }, ...shapes);
}

const frame = (x, y) => ({ x: x.from, y: y.to, width: x.to - x.from, height: y.from - y.to });
