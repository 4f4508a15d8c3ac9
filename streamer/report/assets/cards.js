// A card for each series. Only the cards near the screen are drawn, to keep the page light.

const CHART_HEIGHT = 200;
const shown = new Set();

// Turn columns into a list of points. Each time is stored as milliseconds since the one before.
function points({ steps, ...columns }) {
  let time = 0;
  return steps.map((step, index) => {
    const point = { time: (time += step) };
    for (const name in columns) point[name] = columns[name][index];
    return point;
  });
}

// The band is not worked out for every event, so it may stop short of the last.
function heldToEnd(band, { steps }) {
  const time = steps.reduce((time, step) => time + step, 0);
  return band.at(-1)?.time < time ? [...band, { ...band.at(-1), time, held: true }] : band;
}

function chart(panel, series, span, range, width) {
  const y = scale(range, [CHART_HEIGHT - 24, 22]);
  const ticks = valueTicks(y, 6);
  const left = Math.max(44, 10 + 6.5 * Math.max(...ticks.map(([, text]) => text.length)));
  const map = panel.density?.maps[series.feature ?? 0] ?? panel.density?.maps[0];
  const side = scale([0, 106], [width - 96, width]);
  const heat = [side.from - 14 - Math.round(width / 5), side.from - 14];
  const x = scale(span, [left, (map?.feature ? heat[0] : side.from) - 18]);
  const zoom = (span) => draw(Object.assign(series, { span }));
  const found = `${whole(panel.flagged)} flagged`;
  return svg(
    "svg",
    { class: "chart", width, height: CHART_HEIGHT, role: "img", "aria-label": `${series.key}: ${found}` },
    report.runs.length > 1 && label(left, 14, `${panel.label}: ${found}`, "start", "caption"),
    timeline(panel, x, y, zoom),
    ticks.flatMap(([value, text]) => [
      label(left - 8, y(value) + 4, text, "end"),
      svg("line", { x1: left - 4, x2: left, y1: y(value), y2: y(value), class: "grid" }),
    ]),
    svg("path", { d: `M${left},${y.to}V${y.from}H${x.to}`, class: "grid" }),
    map && (map.feature ? heatMap(panel.density, map, heat, side, y) : profile(panel.density, map, 0, side, y)),
    !panel.values.length && label(left + 12, 100, "No value was in this model's domain."),
  );
}

function draw(series) {
  const panels = series.panels.map((panel, run) => ({
    ...panel,
    label: report.runs[run].label,
    incidents: run ? [] : series.incidents,
    values: points(panel.values),
    band: heldToEnd(points(panel.band), panel.values),
    flags: points(panel.flags),
  }));
  const [start, end] = series.span ?? [series.start, series.end];
  const span = end - start >= 1 ? [start, end] : [start - SECOND, end + SECOND];
  const range = valueRange(panels, span);
  const { columns, width } = layout();
  const each = Math.floor((width - 16 * (columns - 1)) / columns);
  const charts = panels.map((panel) => chart(panel, series, span, range, each));
  hideTip();
  series.card.replaceChildren(cardHeader(series), html("div", { class: "panels" }, charts));
}

function cardHeader(series) {
  const [{ events, flagged, thinned, density }] = series.panels, { incidents, key } = series;
  const change = (changes) => draw(Object.assign(series, changes));
  const severity = incidents.some(({ severity }) => severity === "page") ? "page" : "notice";
  const facts = [counted(events, "event"), flagged && `${whole(flagged)} flagged`, thinned && "thinned"];
  const options = (density?.maps ?? []).map(
    ({ feature }, index) => new Option(feature, index, false, index === series.feature),
  );
  const onchange = (event) => change({ feature: event.target.selectedIndex });
  return html(
    "header",
    {},
    html("h3", { title: key }, key),
    incidents.length > 0 && html("span", { class: `badge ${severity}` }, counted(incidents.length, "incident")),
    html("span", { class: "note" }, facts.filter(Boolean).join(" · ")),
    series.span && html("button", { onclick: () => change({ span: null }) }, "Show all"),
    options.length > 1 && html("select", { "aria-label": "Feature of the heat map", onchange }, options),
  );
}

function layout() {
  const width = find("#cards").clientWidth - 30;
  const columns = report.runs.length > 1 && width > 900 ? 2 : 1;
  return { width, columns, rows: Math.ceil(report.runs.length / columns) };
}

function showCards() {
  const cards = find("#cards"), owners = new Map();
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        const series = owners.get(target);
        shown[isIntersecting ? "add" : "delete"](series);
        if (isIntersecting) draw(series);
        else target.replaceChildren(html("header", {}, html("h3", {}, series.key)));
      }
    },
    { rootMargin: "400px" },
  );
  const fit = () => {
    const { columns, rows } = layout();
    cards.style.cssText = `--columns: ${columns}; --rows: ${rows}; --height: ${CHART_HEIGHT}px`;
    shown.forEach(draw);
  };
  fit();
  addEventListener("resize", fit);
  for (const series of report.series) {
    series.card = cards.appendChild(html("article", { class: "card", tabindex: -1 }));
    owners.set(series.card, series);
    observer.observe(series.card);
  }
}

// Scroll to an incident, with enough on either side to show what was normal.
function reveal(incident) {
  const series = report.series[incident.series];
  const end = incident.end ?? series.end;
  const margin = Math.max(end - incident.start, 50 * series.panels[0].interval);
  series.span = [Math.max(series.start, incident.start - margin), Math.min(series.end, end + margin)];
  draw(series);
  series.card.scrollIntoView({ block: "start" });
  series.card.focus({ preventScroll: true });
}
