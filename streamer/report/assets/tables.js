// Sortable tables, which show their first rows and the others on request.

const FIRST_ROWS = 10, MORE_ROWS = 100, PRINTED_ROWS = 500;
const NAMES = new Intl.Collator("en", { numeric: true });

// A column is a title, a function that gives what it sorts by, and one that gives what it shows.
const column = (title, value, show = value, kind = "") => ({ title, value, show, kind });
const numeric = (title, value, format = number) => column(title, value, (row) => format(value(row)), "numeric");

const cells = (columns, row) => columns.map(({ show, kind }) => html("td", { class: kind }, show(row)));

// `lines` makes the elements of one row. The table that is returned takes its rows through `show`.
function sortable(sheet, columns, { lines = (row) => html("tr", {}, cells(columns, row)), first = FIRST_ROWS, empty }) {
  const body = html("tbody"), more = html("button", { class: "more", onclick: () => extend(limit + MORE_ROWS) });
  const left = html("p", { class: "note on-paper" });
  let rows = [], order = () => 0, limit = first;
  function refresh() {
    const shown = rows.slice(0, printing ? PRINTED_ROWS : limit), rest = rows.length - shown.length;
    const nothing = html("tr", {}, html("td", { class: "empty", colspan: columns.length }, empty));
    body.replaceChildren(...(rows.length ? shown.flatMap(lines) : [nothing]));
    more.hidden = left.hidden = !rest;
    more.textContent = rest > MORE_ROWS ? `Show ${MORE_ROWS} more of ${whole(rest)}` : `Show ${whole(rest)} more`;
    left.textContent = `${whole(rest)} more are not printed.`;
  }
  function extend(least) {
    limit = Math.max(limit, least);
    refresh();
  }
  function show(given) {
    rows = given.toSorted(order);
    refresh();
  }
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
    const header = html("th", { class: kind, scope: "col" }, value ? html("button", { onclick }, title) : title);
    return header;
  });
  sheet.firstElementChild.append(html("thead", {}, html("tr", {}, headers)), body);
  sheet.append(more, left);
  return { show, refresh, reach: (row) => extend(rows.indexOf(row) + 1) };
}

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
