// The topology: one agent a row, with its edges as arrows on the left and their rate and lag on the right.
"use strict";

const FLOW = { width: 360, left: 46, box: 112, height: 28, gap: 18, line: 15 };

// Each agent comes after those that feed it; an edge that closes a loop points back up.
function inFlowOrder(edges) {
  const seen = new Set();
  const order = [];
  function visit(name) {
    if (seen.has(name)) return;
    seen.add(name);
    edges
      .filter((edge) => edge.from === name)
      .reverse()
      .forEach((edge) => visit(edge.to));
    order.unshift(name);
  }
  const names = edges.map((edge) => edge.from);
  [...names.filter((name) => !edges.some((edge) => edge.to === name)).reverse(), ...names].forEach(visit);
  return order;
}

function Flow({ edges }) {
  if (!edges.length) return none("no row has come yet");
  const { width, left, box, height, gap, line } = FLOW;
  const agents = new Map();
  let bottom = 0;
  for (const name of inFlowOrder(edges)) {
    const inputs = edges.filter((edge) => edge.to === name);
    const room = Math.max(height + gap, 2.5 * inputs.length * line);
    agents.set(name, { name, inputs, at: agents.size, y: bottom + room / 2 });
    bottom += room;
  }

  function arrow(edge) {
    const [from, to] = [agents.get(edge.from), agents.get(edge.to)];
    const bend = Math.min(left + 6, 14 + 8 * Math.abs(to.at - from.at));
    const d =
      to.at === from.at + 1
        ? `M${left + box / 2} ${from.y + height / 2} V${to.y - height / 2 - 1}`
        : `M${left} ${from.y + 4} C${left - bend} ${from.y + 4} ${left - bend} ${to.y - 4} ${left - 1} ${to.y - 4}`;
    return html`<path d=${d} class=${edge.rate > 0 ? "edge busy" : "edge"} marker-end="url(#tip)" />`;
  }

  function agent({ name, inputs, y }) {
    const label = (edge, at) => {
      const place = { x: left + box + 12, y: y + (2.3 * (at - (inputs.length - 1) / 2) - 0.5) * line };
      const rate = edge.rate == null ? "–" : compact(Math.round(10 * edge.rate) / 10);
      return html`
        <text ...${place} class="rate">${`${rate} rows/s · ${compact(edge.waiting)} waiting`}</text>
        <text ...${place} dy=${line - 1} class="origin">${`${compact(edge.rows)} from ${edge.from}`}</text>
      `;
    };
    const fit = name.length > 16 ? { textLength: box - 8, lengthAdjust: "spacingAndGlyphs" } : {};
    return html`<g key=${name}>
      <rect x=${left} y=${y - height / 2} width=${box} height=${height} rx="6" />
      <text x=${left + box / 2} y=${y} class="agent" ...${fit}>${name}</text>
      ${inputs.map(label)}
    </g>`;
  }

  return html`<svg class="flow" viewBox="0 0 ${width} ${bottom}">
    <marker id="tip" viewBox="0 0 6 6" refX="5" refY="3" markerWidth="4.5" markerHeight="4.5" orient="auto">
      <path d="M0 0 6 3 0 6z" />
    </marker>
    ${edges.map(arrow)}${[...agents.values()].map(agent)}
  </svg>`;
}
