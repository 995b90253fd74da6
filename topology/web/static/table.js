// Lists that can be searched and sorted, and that say so whenever they are cut.
"use strict";

const FIRST_LISTED = 50;
const SEARCHED_FROM = 13;
const PRINTED = 10_000;

const searchTexts = new WeakMap();
const flatText = (value) =>
  value && typeof value === "object" ? Object.values(value).map(flatText).join("\n") : String(value ?? "");

function matching(rows, query, text) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  function matches(row) {
    if (!searchTexts.has(row)) searchTexts.set(row, flatText(text(row)).toLowerCase());
    return words.every((word) => searchTexts.get(row).includes(word));
  }
  return words.length ? rows.filter(matches) : rows;
}

function usePrinting() {
  const [printing, setPrinting] = useState(false);
  useEvent(window, "beforeprint", () => setPrinting(true));
  useEvent(window, "afterprint", () => setPrinting(false));
  return printing;
}

function Field({ label, value, set, ...input }) {
  const typed = (event) => set(event.target.value);
  return html`<label>${label}<input placeholder=" " value=${value} onInput=${typed} ...${input} /></label>`;
}

// `draw(listed, found)` gives the list itself. `filter` is the owner's own `{ fields, keep }`, beside the search.
function Listing({ rows, draw, unit = "rows", text = (row) => row, filter, first = FIRST_LISTED, empty }) {
  const [query, setQuery] = useState("");
  const [limit, setLimit] = useState(first);
  const printing = usePrinting();
  const found = useMemo(
    () => matching(filter ? rows.filter(filter.keep) : rows, query, text),
    [rows, query, filter?.keep],
  );
  if (!rows.length) return none(empty);
  const listed = found.slice(0, printing ? Math.max(limit, PRINTED) : limit);
  const more = Math.min(found.length - listed.length, 4 * limit);
  const among = found.length < rows.length ? `found in ${whole(rows.length)} ${unit}` : unit;
  const count = `${more ? `The first ${whole(listed.length)} of ` : ""}${whole(found.length)} ${among}.`;
  return html`
    ${
      (rows.length >= SEARCHED_FROM || query || filter) &&
      html`<div class="filters">
      <${Field} label="Search" type="search" value=${query} set=${setQuery} />${filter?.fields}
      <p class="count" role="status">${count}</p>
    </div>`
    }
    ${draw(listed, found)}
    ${more > 0 && html`<button class="more" onClick=${() => setLimit(limit + more)}>Show ${whole(more)} more</button>`}
  `;
}

// It may scroll sideways, so a keyboard must be able to reach it. On a phone, a row of many cells becomes a block.
function Grid({ columns, kind = "", children }) {
  return html`<div class="scroll" tabindex="0">
    <table class="${kind} ${columns > 3 ? "stacked" : ""}">${children}</table>
  </div>`;
}

function sorted(rows, column, falling) {
  const rank = (value) => (typeof value === "number" ? value : flatText(value).toLowerCase());
  const ranked = rows.map((row) => [rank(column.value(row) ?? (column.numeric ? -Infinity : "")), row]);
  ranked.sort(([a], [b]) => (a === b ? 0 : a < b === falling ? 1 : -1));
  return ranked.map(([, row]) => row);
}

// A column is a key of the rows, or `{ key, title, about, value(row), draw(row) }`, of which only the key is needed.
function completed(column, rows) {
  const { key, value = (row) => row[key], ...given } = typeof column === "string" ? { key: column } : column;
  const draw = (row) =>
    Array.isArray(value(row)) && value(row).length
      ? value(row).map((item) => chip(spell("", item)))
      : spell(key, value(row));
  const numeric = rows.slice(0, FIRST_LISTED).some((row) => typeof value(row) === "number");
  return { key, value, draw, numeric, title: caption(key), about: explanation(key), ...given };
}

const keysOf = (rows) => [...new Set(rows.flatMap(Object.keys))];

// `identity` keeps a row's place in the page, and any text selected in it, while other rows come and go.
function Table({ rows, columns: wanted = keysOf(rows), identity = JSON.stringify, above, ...listing }) {
  const [order, setOrder] = useState(null);
  const columns = wanted.map((column) => completed(column, rows));
  const by = columns.find(({ key }) => key === order?.key);
  const ordered = useMemo(() => (by ? sorted(rows, by, order.falling) : rows), [rows, order]);

  function head({ key, title, numeric }) {
    const direction = order?.key === key ? (order.falling ? "descending" : "ascending") : null;
    const turn = () => setOrder({ key, falling: direction ? !order.falling : numeric });
    return html`<th class=${numeric ? "number" : ""} aria-sort=${direction}>
      <button onClick=${turn}>${title}</button>
    </th>`;
  }
  const cell = (row) => (column) =>
    html`<td class=${column.numeric ? "number" : "text"} data-title=${column.title}>${column.draw(row)}</td>`;
  const term = ({ title, about }) => html`<div><dt>${title}</dt><dd>${about}</dd></div>`;
  const explained = columns.filter(({ about }) => about);
  const draw = (listed, found) => html`
    ${above?.(found)}
    ${explained.length > 0 && html`<dl class="legend">${explained.map(term)}</dl>`}
    <${Grid} columns=${columns.length}>
      <thead><tr>${columns.map(head)}</tr></thead>
      <tbody>${listed.map((row) => html`<tr key=${identity(row)}>${columns.map(cell(row))}</tr>`)}</tbody>
    <//>
  `;
  const text = (row) => columns.map(({ key, value }) => spell(key, value(row)));
  return html`<${Listing} rows=${ordered} draw=${draw} text=${text} ...${listing} />`;
}
