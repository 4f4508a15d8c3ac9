// Unpack the data and fill the page.

async function unpack() {
  const text = atob(find("#data").textContent), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// The time that a series covers. A silence that is still open lies past its last value.
function measure(series) {
  const times = series.incidents.map(({ start }) => start);
  for (const { values: { steps } } of series.panels) {
    if (steps.length) times.push(steps[0], steps.reduce((time, step) => time + step));
  }
  [series.start, series.end] = [Math.min(...times), Math.max(...times)];
}

function showTotals() {
  const [run] = report.runs;
  const troubled = report.series.filter((series) => series.incidents.length).length;
  const total = (name, count, note) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, html("b", {}, count), html("span", { class: "note" }, note)));
  find("#totals").append(
    total("Events", whole(run.events), `${whole(run.scored)} scored`),
    total("Series", whole(report.series.length) + (report.complete ? "" : "+"), `${whole(troubled)} with incidents`),
    total("Flagged", whole(run.flagged), run.by_chance != null && `chance allows ${number(run.by_chance, 2)}`),
    total("Incidents", whole(report.incident_count), counted(report.pages, "page")),
  );
  const skipped = Object.entries(report.skipped).map(([reason, count]) => `${whole(count)} ${reason}`);
  const times = sorted(report.series.flatMap(({ start, end }) => [start, end]));
  const period = times.length && `${moment(times[0])} to ${moment(times.at(-1))} ${report.timezone}`;
  const facts = [period, ...report.settings, skipped.length && `not scored: ${skipped.join(", ")}`];
  find("#about").textContent = facts.filter(Boolean).join(" · ");
}

function showIncidents() {
  const listed = report.incidents.length;
  find("#incidents .note").textContent =
    listed < report.incident_count
      ? `The worst ${whole(listed)} of ${whole(report.incident_count)}.`
      : listed ? "Worst first. Click one to see it." : "";
  const show = sortable(find("#incidents .sheet"), INCIDENT_COLUMNS, {
    choose: (incident) => incident.series != null && (() => reveal(incident)),
    empty: "No incidents.",
  });
  show(report.incidents);
  find("#filter").oninput = ({ target }) => {
    const matches = ({ key }) => key.toLowerCase().includes(target.value.toLowerCase());
    show(report.incidents.filter(matches));
    for (const series of report.series) series.card.hidden = !matches(series);
  };
}

async function main() {
  report = await unpack();
  document.title = `${report.title} · streamer`;
  find("#title").textContent = report.title;
  for (const series of report.series) series.incidents = [];
  for (const incident of report.incidents) report.series[incident.series]?.incidents.push(incident);
  report.series.forEach(measure);
  showTotals();
  showIncidents();
  if (report.runs.length > 1) {
    find("#comparison").hidden = false;
    sortable(find("#comparison .sheet"), RUN_COLUMNS, {})(report.runs);
  }
  find("#series .note").textContent = ["Drag across a chart to zoom.", ...report.limits].join(" ");
  showCards();
}

main();
