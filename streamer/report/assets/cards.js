// A card for each series. Only the cards near the screen have charts, to keep the page light.

const PRINTED_CHARTS = 200, PRINTED_WIDTH = 700; // Charts on paper are scaled to its real width.
const nearScreen = new Set();
let layout; // The number of charts in a row, and the width of each.

function showCards() {
  const owners = new Map();
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        nearScreen[isIntersecting ? "add" : "delete"](owners.get(target));
        if (!printing) draw(owners.get(target), isIntersecting);
      }
    },
    { rootMargin: "400px" },
  );
  for (const series of report.series) {
    series.card = find("#cards").appendChild(html("article", { class: "card", tabindex: -1 }));
    owners.set(series.card, series);
    observer.observe(series.card);
  }
  fitCards();
  // A phone resizes the window whenever its address bar slides away, which changes no width.
  addEventListener("resize", () => printing || measureLayout().width === layout.width || fitCards());
}

function measureLayout() {
  const room = printing ? PRINTED_WIDTH : find("#cards").clientWidth - (innerWidth > 760 ? 30 : 18);
  const columns = report.runs.length > 1 && room > 900 ? 2 : 1;
  return { columns, width: Math.floor((room - 16 * (columns - 1)) / columns) };
}

// Draw every card afresh, for the width of the screen or of paper.
function fitCards() {
  layout = measureLayout();
  find("#cards").style.setProperty("--columns", layout.columns);
  const listed = report.series.filter(({ card }) => !card.hidden);
  const printed = listed.slice(0, Math.ceil(PRINTED_CHARTS / report.runs.length));
  const drawn = printing ? new Set(printed) : nearScreen;
  for (const series of report.series) draw(series, drawn.has(series));
  const left = `The first ${whole(printed.length)} of ${whole(listed.length)} are printed. Use the filter to choose others.`;
  find("#series .on-paper").textContent = printed.length < listed.length ? left : "";
}

const update = (series, changes) => draw(Object.assign(series, changes), true);

// A card keeps its height while it has no charts, so that the page never jumps.
function draw(series, withCharts) {
  const height = chartHeight(series, layout.width) * Math.ceil(report.runs.length / layout.columns);
  const panels = html("div", { class: "panels", style: `height: ${height}px` }, withCharts && charts(series, layout.width));
  hideTip();
  series.card.replaceChildren(cardHeader(series), ...series.incidents.filter(isChosen).map(story), panels);
}

function cardHeader(series) {
  const [{ events, flagged, thinned, density }] = series.panels, { incidents, span } = series;
  const facts = [series.meaning, counted(events, "event"), flagged && `${whole(flagged)} flagged`, thinned && "thinned"];
  const options = (density?.maps ?? []).map(
    ({ feature }, index) => new Option(feature, index, false, index === series.feature),
  );
  const onchange = (event) => update(series, { feature: event.target.selectedIndex });
  const button = (text, span) => html("button", { onclick: () => update(series, { span }) }, text);
  return html(
    "header",
    {},
    html("h3", { title: series.key }, wrappable(incidents.some(isChosen) ? series.key : series.name)),
    incidents.length > 0 && badge(worstSeverity(incidents), counted(incidents.length, "incident")),
    note(facts.filter(Boolean).join(" · ")),
    html(
      "span",
      { class: "controls" },
      span && [button("Zoom out", around(series, ...span, 1.5 * (span[1] - span[0]))), button("Show all", null)],
      options.length > 1 && html("select", { "aria-label": "Feature of the heat map", onchange }, options),
    ),
  );
}

// A period with a margin on either side, as far as the series goes.
const around = (series, start, end, margin) => [Math.max(series.start, start - margin), Math.min(series.end, end + margin)];

// What the list says of a chosen incident, repeated above its chart.
function story(incident) {
  const facts = [`Opened ${moment(incident.start)}.`, worstWords(incident), endingWords(incident)];
  const outage = incident === chosen && incident.outage;
  return html(
    "p",
    { class: "story" },
    capitalised(incident.sentence),
    note(facts.filter(Boolean).join(" "), " ", outage && html("a", { href: addressOf(outage) }, "See the whole outage")),
  );
}
