// The learned density, on the value axis of its timeline. Heights are percents of a slice's peak.

function profile(density, map, column, x, y) {
  const outline = density.values.map((value, index) => [x(map.slices[column][index]), y(value)]);
  const mode = map.modes[column], seen = mode >= y.low && mode <= y.high;
  const ends = [density.values.at(-1), density.values[0]].map((value) => [x.from, y(value)]);
  const width = x(Math.max(...map.slices[column]));
  return svg(
    "g",
    {},
    clipped(x, y, svg("path", { d: polyline([...outline, ...ends]), class: "density" })),
    seen && svg("line", { x1: x.from, x2: width, y1: y(mode), y2: y(mode), class: "slice" }),
    seen && svg("circle", { cx: width, cy: y(mode), r: 3, class: "mode" }),
    label(x.from, y.to - 8, map.feature ? `slice at ${number(map.at[column], 3)}` : densityCaption(density)),
    label(x.from, y.from + 19, `mode ${number(mode)}`, "start", "caption"),
    svg("title", {}, `Kernel density of the last ${counted(density.size, "learned value")}`),
  );
}

const densityCaption = ({ transform }) => (transform === "none" ? "density" : `density of ${transform}`);

// The borders of cells lie halfway between their centres, and as far beyond the outer ones.
function borders(centres) {
  if (centres.length === 1) return [-1, 1].map((side) => centres[0] + side * (Math.abs(centres[0]) || 1));
  const inner = centres.slice(1).map((centre, index) => (centre + centres[index]) / 2);
  return [2 * centres[0] - inner[0], ...inner, 2 * centres.at(-1) - inner.at(-1)];
}

function paint(density, map, x, y) {
  const box = frame(x, y), sharpness = 2;
  const canvas = html("canvas", { width: box.width * sharpness, height: box.height * sharpness });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const lefts = borders(map.at).map((at) => Math.round((x(at) - box.x) * sharpness));
  const tops = borders(density.values).map((value) => Math.round((y(value) - box.y) * sharpness));
  map.slices.forEach((slice, column) =>
    slice.forEach((height, row) => {
      if (!height) return;
      const heat = Math.sqrt((map.weights[column] * height) / 100);
      context.fillStyle = `hsl(${200 + 26 * heat} 82% ${68 - 30 * heat}% / ${Math.min(1, 1.25 * heat)})`;
      context.fillRect(lefts[column], tops[row + 1], lefts[column + 1] - lefts[column], tops[row] - tops[row + 1]);
    }),
  );
  return svg("image", { ...box, href: canvas.toDataURL(), class: "heat" });
}

// The joint density of the value and one feature. The slice follows the pointer.
function heatMap(density, map, [left, right], profileScale, y) {
  const edges = borders(map.at), x = scale([edges[0], edges.at(-1)], [left, right]);
  const slice = svg("g", { class: "cut" });
  const cut = (column) => {
    const at = x(map.at[column]);
    slice.replaceChildren(
      svg("line", { x1: at, x2: at, y1: y.from, y2: y.to, class: "slice" }),
      clipped(x, y, svg("circle", { cx: at, cy: y(map.modes[column]), r: 3.5, class: "mode" })),
      profile(density, map, column, profileScale, y),
    );
  };
  cut(map.chosen);
  const follow = (event) => cut(nearest(map.at, (at) => Math.abs(x(at) - pointer(event).x)));
  const handlers = {
    onpointerdown: follow,
    onpointermove: follow,
    onpointerleave: (event) => event.pointerType === "touch" || cut(map.chosen),
  };
  const caption = `${densityCaption(density)} by ${map.feature}${map.held && ` (${map.held})`}`;
  const ridge = map.at.map((at, column) => [x(at), y(map.modes[column])]);
  return svg(
    "g",
    {},
    paint(density, map, x, y),
    clipped(x, y, svg("path", { d: polyline(ridge), class: "ridge" })),
    valueTicks(x, Math.max(2, (right - left) / 40)).map(([at, text]) => label(x(at), y.from + 19, text, "middle")),
    label(left, y.to - 8, shorten(caption, Math.floor((right - left) / 6))),
    slice,
    density.flagged != null && marker(x(map.at[map.chosen]), density.flagged, y, "flag"),
    svg("rect", { ...frame(x, y), class: "surface", ...handlers }, svg("title", {}, caption)),
  );
}
