// One job's figures, live or in a report. Those with no panel of their own become tiles and plain tables.
"use strict";

const NAME = { key: "name", about: null };

function Plain({ name, value }) {
  if (Array.isArray(value)) {
    if (value.length && value.every(isObject)) return html`<${Table} rows=${value} />`;
    return value.length ? html`<p>${value.map((item) => chip(spell(name, item)))}</p>` : none();
  }
  const entries = Object.entries(value);
  if (entries.length && entries.every(([, inner]) => isObject(inner))) {
    const rows = entries.map(([name, inner]) => ({ name, ...inner }));
    return html`<${Table} rows=${rows} identity=${(row) => row.name} />`;
  }
  const rows = entries.map(([name, value]) => ({ name, value }));
  const columns = [NAME, { key: "value", draw: (row) => spell(row.name, row.value) }];
  return html`<${Table} rows=${rows} columns=${columns} identity=${(row) => row.name} />`;
}

// `live` is absent in a report. On the dashboard it holds the job's name and all the worker's jobs.
function Figures({ kind, figures, live, children }) {
  const { View, shows = [] } = KINDS.get(kind) ?? {};
  const { note, warning, ...others } = figures;
  const rest = Object.entries(others).filter(([name, value]) => value != null && !shows.includes(name));
  const scalars = rest.filter(([, value]) => typeof value !== "object").map(([name]) => name);
  const plain = ([name, value]) =>
    html`<${Panel} key=${name} title=${caption(name)} about=${explanation(name)} size="half">
      <${Plain} name=${name} value=${value} />
    <//>`;
  return html`
    ${notice(note, "warn")}${notice(warning, "warn")}
    <div class="board">
      ${View && html`<${View} figures=${figures} live=${live} />`}
      ${scalars.length > 0 && html`<${Tiles} title=${View ? "More figures" : "Figures"}>${tiles(figures, scalars)}<//>`}
      ${rest.filter(([, value]) => typeof value === "object").map(plain)} ${children}
    </div>
  `;
}
