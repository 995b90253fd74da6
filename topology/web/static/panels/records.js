// Records that were merged into entities, or linked across two tables, and why.
"use strict";

const FIRST_GROUPS = 20;
const DEDUPE_TILES = ["rows", "stored", "entities", "duplicates", "largest_entity", "precision", "recall", "f1"];
const LINK_TILES = ["links", "expected_wrong", "left_rows", "right_rows"];

const cellOf = (record, column) => (Object.hasOwn(record, column) ? (record[column] ?? "") : "");

// For each of an entity's values in one column: "odd" if another is commoner, and "tied" if another is as common.
function marks(values) {
  const counts = new Map();
  for (const value of values.filter(Boolean)) counts.set(value, (counts.get(value) ?? 0) + 1);
  const most = Math.max(...counts.values());
  const tied = [...counts.values()].filter((count) => count === most).length > 1;
  return values.map((value) => (!value ? "" : counts.get(value) < most ? "odd" : tied ? "tied" : ""));
}

function WeakestLink({ link: { record_ids: ids, probability, similarity, rule, evidence = [] } }) {
  const strength =
    rule ?? (probability == null ? `similarity ${precise(similarity)}` : `probability ${percent(probability)}`);
  const weight = (bits) => (bits == null ? "" : ` ${bits > 0 ? "+" : ""}${bits.toFixed(1)}`);
  const piece = ({ column, level, bits }) =>
    chip(`${column}: ${level}${weight(bits)}`, bits > 0 ? "good" : bits < 0 ? "bad" : "");
  return html`<p class="link">Weakest link: ${ids.join(" and ")}, ${strength}. ${evidence.map(piece)}</p>`;
}

function Entity({
  merge: { entity_id: id, size, record_ids: ids, records, weakest_link: link },
  idTitle,
  columns,
  keys,
}) {
  const marked = columns.map((column) =>
    keys.includes(column) ? [] : marks(records.map((record) => cellOf(record, column))),
  );
  const cell = (record, at) => (column, place) =>
    html`<td class=${marked[place][at]} data-title=${column}>${cellOf(record, column)}</td>`;
  const row = (record, at) => html`<tr key=${ids[at]}>
    <th scope="row" data-title=${idTitle}>${ids[at]}</th>
    ${columns.map(cell(record, at))}
  </tr>`;
  const cut = records.length < size ? `, of which ${records.length} are shown` : "";
  return html`<tbody>
    <tr class="group">
      <td colspan=${columns.length + 1}>
        <strong>Entity ${id}</strong>: ${counted(size, "record")}${cut}. ${link && html`<${WeakestLink} link=${link} />`}
      </td>
    </tr>
    ${records.map(row)}
  </tbody>`;
}

function Merges({
  figures: { merges = [], merges_total: total, merge_columns: order = [], set_aside: aside = {} },
  live,
}) {
  const present = new Set(keysOf(merges.flatMap((merge) => merge.records)));
  const keys = order.filter((column) => aside[column] === "row key");
  const columns = [...new Set([...keys, ...order, ...present])].filter((column) => present.has(column));
  const idTitle = live ? "Id" : "Row";
  const which = merges.length < total ? `${whole(merges.length)} of the ${whole(total)}` : "All";
  const first = live ? "the latest first." : "the least certain first. Rows count from 0.";
  const about = `${which} entities with several records: ${first}`;
  const draw = (listed) => html`
    <dl class="legend">
      <div><dt>Weakest link</dt><dd>The least likely pair that holds the entity together.</dd></div>
      <div><dt>+ and −</dt><dd>How much a column speaks for or against that pair, in bits.</dd></div>
      <div><dt class="odd">Shaded</dt><dd>Another value is commoner in this entity.</dd></div>
      <div><dt class="tied">Underlined</dt><dd>The values differ, and none is the commonest.</dd></div>
    </dl>
    <${Grid} columns=${columns.length + 1} kind="records">
      <thead><tr>${[idTitle, ...columns].map((column) => html`<th>${column}</th>`)}</tr></thead>
      ${listed.map((merge) => html`<${Entity} key=${merge.entity_id} ...${{ merge, idTitle, columns, keys }} />`)}
    <//>
  `;
  const text = (merge) => [merge.entity_id, merge.record_ids, merge.records];
  return html`<${Panel} title="Merged records" about=${merges.length > 0 && about} size="full">
    <${Listing} rows=${merges} draw=${draw} text=${text} unit="entities" first=${FIRST_GROUPS} />
  <//>`;
}

function SetAside({ rows }) {
  return html`<${Panel} title="Columns set aside" about="Columns that were no evidence, and why.">
    <${Table} rows=${rows} unit="columns" />
  <//>`;
}

const reasons = (columns = {}, more = {}) =>
  Object.entries(columns).map(([column, reason]) => ({ ...more, column, reason }));

function Dedupe({ figures, live }) {
  const sizes = (figures.entity_sizes ?? []).map(({ size, entities }) => [size, entities]);
  return html`
    <${Tiles} title="Summary">${tiles(figures, DEDUPE_TILES)}<//>
    <${Merges} figures=${figures} live=${live} />
    <${Panel} title="Entity sizes" about="How many entities have each number of records." size="wide">
      <${Histogram} bars=${sizes} across="Records in an entity" up="Entities" />
    <//>
    <${SetAside} rows=${reasons(figures.set_aside)} />
  `;
}

function LinkedRow({ title, side: { row, values, found = {} } }) {
  const cell = ([column, value]) =>
    value && html`<div><dt>${column}</dt><dd class=${found[column] < 50 ? "odd" : ""}>${value}</dd></div>`;
  return html`<dl class="linked"><div><dt>${title}</dt><dd>${row}</dd></div>${Object.entries(values).map(cell)}</dl>`;
}

function Pairs({ title, what, pairs = [], total }) {
  const pair = ({ probability, left, right }) => html`<div class="pair" key="${left.row} ${right.row}">
    <strong>${percent(probability)}</strong>
    <${LinkedRow} title="Left row" side=${left} /><${LinkedRow} title="Right row" side=${right} />
  </div>`;
  const about = `${pairs.length < total ? `${whole(pairs.length)} of the ${whole(total)}` : "All"} ${what}, each with the
    probability that it is right. Rows count from 0. A cell is shaded if the other row has under half of it.`;
  const text = ({ left, right }) => [left.row, left.values, right.row, right.values];
  return html`<${Panel} title=${title} about=${pairs.length > 0 && about} size="full">
    <${Listing} rows=${pairs} draw=${(listed) => listed.map(pair)} text=${text} unit="pairs" first=${FIRST_GROUPS / 2} />
  <//>`;
}

function Link({ figures }) {
  const { probabilities = [], set_aside: aside = {} } = figures;
  const bars = probabilities.map(({ from, to, pairs }) => [`${whole(100 * from)}–${whole(100 * to)}%`, pairs]);
  return html`
    <${Tiles} title="Summary">${tiles(figures, LINK_TILES)}<//>
    <${Pairs}
      title="Least certain links"
      what="links, the least certain first"
      pairs=${figures.least_certain}
      total=${figures.links}
    />
    <${Pairs}
      title="Near misses"
      what="pairs that stayed under the threshold, the likeliest first"
      pairs=${figures.near_misses}
      total=${figures.near_misses_total}
    />
    <${Panel} title="Probabilities" about="Each row's best choice, linked or not. Those under 2% are left out." size="wide">
      <${Histogram} bars=${bars} across="Probability" up="Pairs" />
    <//>
    <${SetAside} rows=${Object.entries(aside).flatMap(([table, columns]) => reasons(columns, { table }))} />
  `;
}

KINDS.set("dedupe", {
  View: Dedupe,
  shows: [...DEDUPE_TILES, "merges", "merges_total", "merge_columns", "entity_sizes", "set_aside"],
  headline: ({ entities = 0, stored = 0 }) =>
    `${counted(entities, "entity", "entities")} of ${counted(stored, "record")}`,
});
KINDS.set("link", {
  View: Link,
  shows: [...LINK_TILES, "least_certain", "near_misses", "near_misses_total", "probabilities", "set_aside"],
});
