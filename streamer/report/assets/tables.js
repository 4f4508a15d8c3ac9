// Sortable tables. Rows are added as they are scrolled to.

const ROWS_AT_ONCE = 100;

// A column is a title, a function that gives what it sorts by, and one that gives what it shows.
const column = (title, value, show = value, kind = "") => ({ title, value, show, kind });
const numeric = (title, value, format = number) => column(title, value, (row) => format(value(row)), "numeric");

// Returns the function that sets the rows.
function sortable(sheet, columns, { choose, empty }) {
  const body = html("tbody");
  let rows = [], order = () => 0;
  const line = (row) => {
    const act = choose?.(row);
    const handlers = act && { tabindex: 0, onclick: act, onkeydown: (event) => event.key === "Enter" && act() };
    return html("tr", handlers || {}, columns.map(({ show, kind }) => html("td", { class: kind }, show(row))));
  };
  const extend = () => body.append(...rows.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(line));
  const show = (given) => {
    rows = given.toSorted(order);
    body.replaceChildren();
    extend();
    if (!rows.length) body.append(html("tr", {}, html("td", { class: "empty", colspan: columns.length }, empty)));
    sheet.scrollTop = 0;
  };
  const headers = columns.map(({ title, value, kind }) => {
    const onclick = () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      order = (a, b) => {
        [a, b] = [value(a), value(b)];
        if (a == null || b == null) return (a == null) - (b == null);
        return sign * (typeof a === "string" ? NAMES.compare(a, b) : a - b);
      };
      show(rows);
    };
    const header = html("th", { class: kind, scope: "col" }, html("button", { onclick }, title));
    return header;
  });
  sheet.onscroll = () => sheet.scrollHeight - sheet.scrollTop < 3 * sheet.clientHeight && extend();
  sheet.firstElementChild.append(html("thead", {}, html("tr", {}, headers)), body);
  return show;
}

const NAMES = new Intl.Collator("en", { numeric: true });
const ARROWS = { up: " ↑", down: " ↓" };

const INCIDENT_COLUMNS = [
  column("Severity", (row) => row.severity, (row) => html("span", { class: `badge ${row.severity}` }, row.severity)),
  column("Series", (row) => row.key, (row) => html("span", { title: row.key }, row.key), "name"),
  column("Opened", (row) => row.start, (row) => moment(row.start)),
  column("View", (row) => row.view, (row) => row.view + (ARROWS[row.direction] ?? "")),
  numeric("Observed", (row) => row.observed),
  numeric("Expected", (row) => row.expected),
  numeric("Score", (row) => row.score, (score) => number(score, 3)),
  numeric("p-value", (row) => row.p_value, chance),
  numeric("Open for", (row) => row.end && row.end - row.start, (length) => (length == null ? "–" : duration(length))),
  column("Outcome", (row) => row.outcome, (row) => html("span", { class: row.outcome }, outcome(row))),
];

const outcome = ({ outcome, new_level }) => (new_level == null ? outcome : `${outcome} at ${number(new_level)}`);
const percent = (share) => (share == null ? "–" : `${number(100 * share, 2)}%`);

const RUN_COLUMNS = [
  column("Model", (run) => run.label, undefined, "name"),
  numeric("Scored", (run) => run.scored, whole),
  numeric("Rejected", (run) => run.rejected, whole),
  numeric("Flagged", (run) => run.flagged, whole),
  numeric("Share flagged", (run) => (run.scored ? run.flagged / run.scored : null), percent),
  numeric("Chance allows", (run) => run.by_chance, (count) => number(count, 2)),
  numeric("Incidents", (run) => run.incidents, whole),
];
