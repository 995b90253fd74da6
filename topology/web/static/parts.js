// Building blocks. Preact puts values into the page as text only, so users' markup is shown and never run.
"use strict";

const html = htm.bind(preact.h);
const { useEffect, useLayoutEffect, useMemo, useRef, useState } = preactHooks;

// Each kind of job's own part of the page: `{ View, shows }`. Figures that `shows` does not name get plain panels.
const KINDS = new Map();

function useEvent(target, name, listener) {
  useLayoutEffect(() => {
    target.addEventListener(name, listener);
    return () => target.removeEventListener(name, listener);
  }, []);
}

const newestFirst = (rows = []) => rows.toReversed();
const chip = (text, tone = "") => html`<span class="chip ${tone}">${text}</span>`;
const hint = (text) => html`<p class="hint">${text}</p>`;
const none = (why) => html`<p class="none">${why ? `None: ${why}.` : "None."}</p>`;
const bar = (share) => html`<span class="bar" style=${{ "--share": share }}></span>`;
const notice = (text, tone = "") => text && html`<p class="notice ${tone}">${sentence(text)}</p>`;

function Panel({ title, about, size = "", children }) {
  return html`<section class=${size} aria-label=${title}><h2>${title}</h2>${about && hint(about)}${children}</section>`;
}

// `beside` is what the figure is to be compared with.
function Tile({ name, value, title = caption(name), about = explanation(name), beside, tone = "" }) {
  return html`<div data-figure=${name}>
    <dt>${title}</dt>
    <dd class="value ${tone}">${spell(name, value)}</dd>
    ${beside && html`<dd class="beside">${beside}</dd>`}${about && html`<dd class="hint">${about}</dd>`}
  </div>`;
}

const tiles = (figures, names) =>
  names.map((name) => figures[name] != null && html`<${Tile} key=${name} name=${name} value=${figures[name]} />`);

function Tiles({ children, size = "full", ...panel }) {
  return html`<${Panel} size=${size} ...${panel}><dl class="tiles">${children}</dl><//>`;
}
