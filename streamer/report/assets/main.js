// Unpack the data and fill the page.

async function unpack() {
  const text = atob(find("#data").textContent), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// The time that a series covers. A silence that is still open lies past its last value.
function measure(series) {
  const times = series.incidents.map(({ start }) => start);
  for (const { steps } of series.panels.flatMap(({ values, band }) => [values, band])) {
    if (steps.length) times.push(steps[0], steps.reduce((time, step) => time + step));
  }
  [series.start, series.end] = [Math.min(...times), Math.max(...times)];
}

function showTotals() {
  const [run] = report.runs;
  const troubled = report.series.filter((series) => series.incidents.length).length;
  const total = (name, count, remark) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, html("b", {}, count), note(remark)));
  // The page of `streamer explain` is no backtest, so it has facts in place of totals and incidents.
  if (report.facts) {
    for (const part of ["#incidents", 'nav [href="#incidents"]']) find(part).style.display = "none";
    const fact = ([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text));
    return fill(find("#totals"), { class: "facts" }, Object.entries(report.facts).map(fact));
  }
  find("#totals").append(
    total("Events", whole(run.events), `${whole(run.scored)} scored`),
    total("Series", whole(report.series.length) + (report.complete ? "" : "+"), `${whole(troubled)} with incidents`),
    total("Flagged", whole(run.flagged), run.by_chance != null && `chance allows ${number(run.by_chance, 2)}`),
    total("Incidents", whole(report.incident_count), `would send ${counted(report.pages, "page")}`),
  );
  const skipped = Object.entries(report.skipped).map(([reason, count]) => `${whole(count)} ${reason}`);
  const times = sorted(report.series.flatMap(({ start, end }) => [start, end]));
  const period = times.length && `${moment(times[0])} to ${moment(times.at(-1))} ${report.timezone}`;
  const facts = [period, ...report.settings, skipped.length && `not scored: ${skipped.join(", ")}`];
  find("#about").textContent = facts.filter(Boolean).join(" · ");
}

// Join incidents to their series and outages, which the data gives by number.
function link() {
  for (const series of report.series) series.incidents = [];
  for (const outage of report.outages) outage.members = [];
  for (const incident of report.incidents) {
    report.series[incident.series]?.incidents.push(incident);
    incident.outage = report.outages[incident.outage];
    incident.outage?.members.push(incident);
  }
  for (const outage of report.outages) {
    outage.name = `Outage of ${counted(new Set(outage.members.map(({ key }) => key)).size, "series")}`;
    outage.p_value = sorted(outage.members.map(({ p_value }) => p_value))[0];
  }
  report.series.forEach(measure);
}

// Paper cannot be scrolled, so it gets all the rows and charts at once.
function setPrinting(on) {
  printing = on;
  incidentTable.refresh();
  fitCards();
}

async function main() {
  report = await unpack();
  document.title = `${report.title} · streamer`;
  find("#title").textContent = report.title;
  link();
  showTotals();
  if (report.runs.length > 1) {
    find("#comparison").hidden = false;
    sortable(find("#comparison .sheet"), RUN_COLUMNS, { first: Infinity }).show(report.runs);
  }
  find("#series .note").append(report.limits.join(" "));
  showCards();
  showIncidents();
  followAddress();
  addEventListener("hashchange", followAddress);
  addEventListener("beforeprint", () => setPrinting(true));
  matchMedia("print").onchange = ({ matches }) => matches === printing || setPrinting(matches);
  addEventListener("afterprint", () => setPrinting(false));
  for (const name of ["pointerdown", "scroll"]) addEventListener(name, hideTip);
}

// Programs that print or photograph a page wait for its `load` event, which an unfinished frame holds back.
const unfinished = document.body.appendChild(html("iframe", { hidden: "" }));
unfinished.contentDocument.open();
main().finally(() => unfinished.remove());
