// Lays out a series' charts: one for each model, on shared axes.

const CHART_HEIGHT = 200;
const NARROW = 560; // A chart narrower than this has no room for a density beside it.

// Turn columns into a list of points. Each time is stored as milliseconds since the one before.
function points({ steps, ...columns }) {
  let time = 0;
  return steps.map((step, index) => {
    const point = { time: (time += step) };
    for (const name in columns) point[name] = columns[name][index];
    return point;
  });
}

// The bounds that values were held against. They are not worked out for every event, so the last are carried on.
function bandOf({ band, flags, values }) {
  const own = points(flags).filter((flag) => flag.observed == null);
  const known = [...points(band), ...own].sort((a, b) => a.time - b.time);
  const time = values.steps.reduce((time, step) => time + step, 0);
  return known.at(-1)?.time < time ? [...known, { ...known.at(-1), time, held: true }] : known;
}

const mapOf = ({ density }, series) => density?.maps[series.feature ?? 0] ?? density?.maps[0];

// In a narrow chart, a heat map gets a row of its own.
const chartHeight = (series, width) =>
  CHART_HEIGHT * (width < NARROW && series.panels.some((panel) => mapOf(panel, series)?.feature) ? 2 : 1);

function charts(series, width) {
  const panels = series.panels.map((panel, run) => ({
    ...panel,
    label: report.runs[run].label,
    unit: series.unit,
    incidents: run ? [] : series.incidents,
    values: points(panel.values),
    band: bandOf(panel),
    flags: points(panel.flags),
  }));
  const [start, end] = series.span ?? [series.start, series.end];
  const span = end - start >= 1 ? [start, end] : [start - SECOND, end + SECOND];
  const range = valueRange(panels, span);
  return panels.map((panel) => chart(panel, series, span, range, width));
}

function chart(panel, series, span, range, width) {
  const y = scale(range, [CHART_HEIGHT - 26, report.runs.length > 1 ? 28 : 20]);
  const ticks = valueTicks(y, 6), map = mapOf(panel, series), narrow = width < NARROW;
  const left = Math.max(narrow ? 28 : 44, 10 + 6.5 * Math.max(...ticks.map(([, text]) => text.length)));
  const side = scale([0, 106], [width - 96, width]);
  const heat = [narrow ? left : side.from - 14 - Math.round(width / 5), side.from - 14];
  const x = scale(span, [left, narrow ? width - 5 : (map?.feature ? heat[0] : side.from) - 18]);
  const axis = () =>
    ticks.flatMap(([value, text]) => [
      label(left - 8, y(value) + 4, text, "end"),
      svg("line", { x1: left - 4, x2: left, y1: y(value), y2: y(value), class: "grid" }),
    ]);
  const learned = map?.feature
    ? heatMap(panel.density, map, heat, side, y)
    : map && !narrow && profile(panel.density, map, 0, side, y);
  const found = `${whole(panel.flagged)} flagged`, height = chartHeight(series, width);
  const size = { width, height, viewBox: `0 0 ${width} ${height}` };
  return svg(
    "svg",
    { class: "chart", ...size, role: "img", "aria-label": `${series.key}: ${found}` },
    report.runs.length > 1 && label(left, 14, `${panel.label}: ${found}`, "start", "caption"),
    timeline(panel, x, y, (span) => update(series, { span })),
    axis(),
    svg("path", { d: `M${left},${y.to}V${y.from}H${x.to}`, class: "grid" }),
    learned && narrow ? svg("g", { transform: `translate(0 ${CHART_HEIGHT})` }, axis(), learned) : learned,
    !panel.values.length && label(left + 12, 100, "No value was in this model's domain."),
  );
}
