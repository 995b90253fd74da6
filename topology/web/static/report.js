// Draws the figures that a report holds.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);

preact.render(
  html`
    <header><div class="bar-of-links"><b>driftmill</b></div></header>
    <main>
      <h1><span>${report.title}</span>${chip(report.kind)}</h1>
      <${Figures} kind=${report.kind} figures=${report.figures} />
    </main>
  `,
  document.getElementById("page"),
);
