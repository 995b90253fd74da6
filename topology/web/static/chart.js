// Charts, by plotly.js.
"use strict";

const DARK = matchMedia("(prefers-color-scheme: dark)");
const TOUCH = matchMedia("(any-pointer: coarse)");

// Plotly reads markup in its labels, so users' text must pass through this.
const inert = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const axis = (title, more) => ({
  title: { text: title, standoff: 8 },
  gridcolor: colour("chart-grid"),
  zeroline: false,
  automargin: true,
  ...more,
});

function plot(node, { traces, layout }) {
  const common = {
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: getComputedStyle(node).fontFamily, color: colour("muted"), size: 12 },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("muted"), font: { color: colour("text") } },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
    dragmode: TOUCH.matches ? false : "zoom", // A swipe is for scrolling the page.
    uirevision: "kept", // A zoom survives updates.
  };
  Plotly.react(node, traces, { ...common, ...layout }, { displayModeBar: false, showTips: false });
}

// `figure()` gives plotly's `{ traces, layout }`. The chart is drawn again only when they change.
function Chart({ label, figure, size = "" }) {
  const node = useRef();
  const [, setDark] = useState();
  useEvent(DARK, "change", () => setDark(DARK.matches));
  const drawn = figure();
  useEffect(() => plot(node.current, drawn), [JSON.stringify(drawn)]);
  useLayoutEffect(() => {
    const chart = node.current;
    const observer = new ResizeObserver(() => chart.data && Plotly.Plots.resize(chart));
    observer.observe(chart);
    return () => (observer.disconnect(), Plotly.purge(chart));
  }, []);
  // Plotly cannot lay a chart out again in time for printing, so it is scaled to the paper.
  useEvent(window, "beforeprint", () => {
    for (const layer of node.current.querySelectorAll(".main-svg")) {
      layer.setAttribute("viewBox", `0 0 ${layer.getAttribute("width")} ${layer.getAttribute("height")}`);
    }
  });
  return html`<div class="chart ${size}" role="img" aria-label=${label} ref=${node}></div>`;
}

// `bars` are [name, count] pairs, whose names are our own words or numbers.
function Histogram({ bars, across, up }) {
  if (!bars.length) return none();
  const counts = bars.map(([, count]) => count);
  const steep = Math.max(...counts) > 100 * Math.min(...counts.filter(Boolean));
  const trace = {
    type: "bar",
    x: bars.map(([name]) => name),
    y: counts,
    texttemplate: "%{y:,}",
    textposition: "outside",
    cliponaxis: false,
    hovertemplate: "%{x}: %{y:,}<extra></extra>",
  };
  const figure = () => ({
    traces: [{ ...trace, marker: { color: colour("accent") } }],
    layout: {
      margin: { l: 8, r: 8, t: 20, b: 8 },
      xaxis: axis(across, { type: "category" }),
      yaxis: steep ? axis(`${up} (log scale)`, { type: "log", dtick: 1 }) : axis(up),
    },
  });
  return html`<${Chart} label="${up} by ${across.toLowerCase()}" figure=${figure} size="low" />`;
}
