// The list of incidents and outages, and the address that each has. Only an outage has `members`.

let incidentTable;
let marked; // The row that was chosen last. It stays marked after Back, to show where the reader was.

const addressOf = (row) => `#${row.members ? "outage" : "incident"}=${row.id}`;
const isChosen = (incident) => chosen != null && (incident === chosen || incident.outage === chosen);
const worstSeverity = (incidents) => (incidents.some(({ severity }) => severity === "page") ? "page" : "notice");
const matches = ({ key }) => key.toLowerCase().includes(find("#filter").value.toLowerCase());

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

// A sentence has only the time of day, so the date is added if it is not that of the opening.
function worstWords({ worst, start }) {
  if (!worst) return "";
  const day = (time) => moment(time).slice(0, 10);
  return `Most unusual${day(worst.time) === day(start) ? "" : `, on ${day(worst.time)}`}: ${worst.sentence}.`;
}

const outcomeWords = ({ outcome, new_level }) => (new_level == null ? outcome : `${outcome} at ${number(new_level)}`);
const lasted = ({ start, end }) => (end == null ? null : end - start);

function endingWords(row) {
  const words = row.end == null ? "still open at the end" : `${outcomeWords(row)} after ${duration(lasted(row))}`;
  return `${capitalised(words)}.`;
}

function nameCell(row) {
  const isDrawn = (row.members ?? [row]).some(({ series }) => series != null);
  return html(isDrawn ? "a" : "span", { title: row.key ?? "", ...(isDrawn && { href: addressOf(row) }) }, wrappable(row.name));
}

function storyCell(row) {
  if (!row.members) return [capitalised(row.sentence), worstWords(row) && note(worstWords(row))];
  const onclick = () => {
    row.unfolded = !row.unfolded;
    incidentTable.refresh();
    find(`tr:has(a[href="${addressOf(row)}"]) button`)?.focus();
  };
  const text = `${row.unfolded ? "Hide" : "List"} its ${counted(row.members.filter(matches).length, "incident")}`;
  return [row.sentence, html("button", { onclick, "aria-expanded": Boolean(row.unfolded) }, text)];
}

function endingCell(row) {
  if (row.end == null) return html("span", { class: "open" }, "still open");
  return [duration(lasted(row)), note(html("span", { class: row.outcome }, outcomeWords(row)))];
}

const INCIDENT_COLUMNS = [
  column("Severity", (row) => row.severity !== "page", (row) => badge(row.severity)),
  column("Series", (row) => row.key ?? row.name, nameCell, "name"),
  column("Opened", (row) => row.start, (row) => moment(row.start), "time"),
  column("What happened", null, storyCell, "story"),
  column("Lowest p", (row) => row.p_value, (row) => chance(row.p_value), "numeric chance"),
  column("Lasted", (row) => lasted(row) ?? Number.MAX_VALUE, endingCell, "ending"),
];

function incidentLines(row) {
  const onclick = ({ target, currentTarget }) => {
    if (!target.closest("a, button") && getSelection().isCollapsed) currentTarget.querySelector("a")?.click();
  };
  const kind = row.members ? "outage" : row.outage ? "member" : "";
  const line = html("tr", { class: kind, onclick, ...(row === marked && { "aria-current": true }) }, cells(INCIDENT_COLUMNS, row));
  return [line, ...(row.unfolded ? row.members.filter(matches).flatMap(incidentLines) : [])];
}

function showIncidents() {
  const listed = report.incidents.length, total = report.incident_count;
  find("#incidents .note").append(
    listed < total ? `The worst ${whole(listed)} of ${whole(total)}. ` : listed ? "Worst first. " : "",
    html("span", { class: "on-screen" }, listed ? "Choose one to see its chart." : ""),
  );
  incidentTable = sortable(find("#incidents .sheet"), INCIDENT_COLUMNS, { lines: incidentLines, empty: "No incidents." });
  find("#filter").oninput = applyFilter;
  applyFilter();
}

// An outage takes the place of its worst incident. While one is chosen, only its series are shown.
function applyFilter() {
  incidentTable.show([...new Set(report.incidents.filter(matches).map((incident) => incident.outage ?? incident))]);
  for (const series of report.series) {
    series.card.hidden = !matches(series) || (Boolean(chosen?.members) && !series.incidents.some(isChosen));
  }
  const banner = find("#outage");
  banner.hidden = !chosen?.members;
  if (!banner.hidden) {
    const all = html("a", { href: "#series" }, "Show all series");
    banner.replaceChildren(chosen.sentence, note(`${endingWords(chosen)} Only its series are shown. `, all));
  }
}

const seriesOf = (row) => [...new Set((row ? (row.members ?? [row]) : []).flatMap(({ series }) => report.series[series] ?? []))];

// Show what the address names. Back, Forward and a pasted link all arrive here, as a click does.
function followAddress() {
  const before = seriesOf(chosen);
  chosen = [...report.incidents, ...report.outages].find((row) => addressOf(row) === location.hash);
  const after = seriesOf(chosen);
  for (const series of before) series.span = null;
  for (const series of after) {
    const end = chosen.end ?? series.end; // The margin shows what was normal.
    series.span = around(series, chosen.start, end, Math.max(end - chosen.start, 50 * series.panels[0].interval));
  }
  if (!after.every(matches)) find("#filter").value = "";
  marked = chosen ?? marked;
  if (chosen?.outage) chosen.outage.unfolded = true;
  applyFilter();
  incidentTable.reach(chosen?.outage ?? chosen);
  for (const series of new Set([...before, ...after])) draw(series, nearScreen.has(series));
  const target = chosen?.members ? find("#series") : after[0]?.card;
  target?.scrollIntoView({ block: "start" });
  after[0]?.card.focus({ preventScroll: true });
}
