// The served model: how good its answers were, beside those of the best constant.
"use strict";

const MEASURES = ["log_loss", "rmse", "mae", "coverage", "accuracy", "auc", "average_precision", "calibration_error"];
const SOURCES = {
  predictions: "as a classify job sent them",
  job: "each by the version served when its event came",
  trial: "by this version, to rows that it has not learned",
};

const lossOf = (served) => ("rmse" in served ? "rmse" : "log_loss");
const isPoor = (served) => served[lossOf(served)] > served.constant[lossOf(served)];
const versionText = ({ version, pinned }) => (pinned ? `${version} (pinned)` : String(version));

function qualityTiles(served) {
  function tile(name) {
    const constant = name === "calibration_error" ? null : served.constant[name];
    const tone = name === lossOf(served) && isPoor(served) ? "bad" : "";
    const beside = constant != null && `constant: ${spell(name, constant)}`;
    return html`<${Tile} key=${name} name=${name} value=${served[name]} beside=${beside} tone=${tone} />`;
  }
  return MEASURES.filter((name) => served[name] != null).map(tile);
}

function qualityNote(served) {
  const positive = served.positive_class == null ? "" : ` The positive class is “${served.positive_class}”.`;
  return `The constant is the best answer that ignores the inputs.${positive}`;
}

function ServedNow({ figures: { model, served, no_model: reason, held_back: held } }) {
  if (!model) return html`<${Panel} title="Served model" size="full">${none(reason)}<//>`;
  const about = served
    ? `The last ${counted(served.rows, "answer")} up to ${clock(served.time)}, ${SOURCES[served.source]}.
      ${qualityNote(served)}`
    : "None of its answers has met a label yet.";
  const newer = model.latest > model.version && `newest: ${model.latest}`;
  const published = model.published_at ? `Published ${clock(model.published_at)}.` : undefined;
  return html`<${Panel} title="Served model" about=${about} size="full">
    <dl class="tiles">
      <${Tile} name="model" value=${versionText(model)} beside=${newer} about=${published} />
      ${served && qualityTiles(served)}
    </dl>
    ${notice(held && `The newest model was held back: ${held}`, "warn")}
  <//>`;
}

function ServedInFile({ figures: { served, served_overall: overall } }) {
  if (!served) return html`<${Panel} title="Served model" size="full">${none("the file is too short to test one")}<//>`;
  const about = `What a consumer would have got: the last ${counted(served.rows, "answer")},
    each given before its label was learned.`;
  return html`
    <${Tiles} title="Served model" about="${about} ${qualityNote(served)}">${qualityTiles(served)}<//>
    ${
      overall &&
      html`<${Tiles} title="Served over the whole file" about="Averages of ${counted(overall.rows, "answer")}.">
      ${qualityTiles(overall)}
    <//>`
    }
  `;
}

// Two charts, one above the other, with the drifts marked across both. `lines` are [key, name, tone, more].
function Timeline({ label, points, drifts = [], live, upper, lower }) {
  const place = (each) => (live ? each.time && localTime(each.time) : (each.at ?? each.row));
  const x = points.map(place);
  const marks = drifts.map(place).filter((at) => at >= x[0]);
  const line =
    (yaxis) =>
    ([key, name, tone, more]) => ({
      x,
      y: points.map((point) => point[key]),
      yaxis,
      name,
      showlegend: yaxis === "y",
      mode: x.length > 20 ? "lines" : "lines+markers",
      line: { color: colour(tone), width: tone === "accent" ? 2.25 : 1.25 },
      ...more,
    });
  const figure = () => ({
    traces: [
      ...upper.lines.map(line("y")),
      ...lower.lines.map(line("y2")),
      {
        x: marks.flatMap((at) => [at, at, null]),
        y: marks.flatMap(() => [0, 1, null]),
        yaxis: "y3",
        name: "Drift",
        mode: "lines",
        hoverinfo: "skip",
        opacity: marks.length > 30 ? 0.25 : 0.8,
        line: { color: colour("bad"), width: 1, dash: "dash" },
      },
    ],
    layout: {
      hovermode: "x unified",
      xaxis: axis(live ? "Time" : "Row", { anchor: "y2", showgrid: false, ...(live ? {} : { hoverformat: ",d" }) }),
      yaxis: axis(upper.title, { domain: [0.42, 1], fixedrange: true, ...upper.axis }),
      yaxis2: axis(lower.title, { domain: [0, 0.34], nticks: 4, fixedrange: true, ...lower.axis }),
      yaxis3: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    },
  });
  return html`<${Chart} label=${label} figure=${figure} />`;
}

const AS_SHARE = { tickformat: ".1~%", hoverformat: ".1%" };

function QualityOverTime({ figures: { served_history: points = [], served_overall: overall, drifts }, live }) {
  const title = "Quality over time";
  if (!points.length) return html`<${Panel} title=${title} size="wide">${none("too few answers have met a label")}<//>`;
  const pair = (key, axis) => ({
    title: caption(key),
    axis,
    lines: [
      [key, "Served model", "accent", live && { text: points.map(({ version }) => `version ${version}`) }],
      [`constant_${key}`, "Constant", "muted"],
    ].filter(([key]) => key in points.at(-1)),
  });
  const loss = lossOf(points.at(-1));
  const span = live
    ? `The latest ${counted(points.length, "point")}, whichever version was served.`
    : !overall && `At most the last 10,000 rows were replayed, and the first point is at row ${whole(points[0].row)}.`;
  const about = `Each point scores the answers since the one before. ${span || ""}`;
  return html`<${Panel} title=${title} about=${about} size="wide">
    <${Timeline}
      label="The served model's ${caption(loss)} over time, beside the constant's"
      ...${{ points, drifts, live }}
      upper=${pair(loss, { rangemode: "tozero", hoverformat: ".3r" })}
      lower=${pair(loss === "rmse" ? "coverage" : "accuracy", AS_SHARE)}
    />
  <//>`;
}

function Calibration({ figures: { calibration: bins = [], served } }) {
  const subject = served?.positive_class == null ? "the likeliest class" : `“${served.positive_class}”`;
  const figure = () => ({
    traces: [
      {
        x: [0, 1],
        y: [0, 1],
        mode: "lines",
        hoverinfo: "skip",
        line: { color: colour("muted"), width: 1, dash: "dot" },
      },
      {
        x: bins.map((bin) => bin.said),
        y: bins.map((bin) => bin.happened),
        customdata: bins.map((bin) => bin.share),
        mode: "markers",
        marker: { color: colour("accent"), size: bins.map((bin) => 6 + 22 * Math.sqrt(bin.share)) },
        hovertemplate: "said %{x:.1%}, happened %{y:.1%}<br>%{customdata:.1%} of the answers<extra></extra>",
      },
    ],
    layout: { showlegend: false, xaxis: axis("The model said", AS_SHARE), yaxis: axis("It happened", AS_SHARE) },
  });
  const about = `Probabilities of ${subject} are honest on the diagonal. Larger dots hold more answers.`;
  return html`<${Panel} title="Calibration" about=${about}>
    ${bins.length ? html`<${Chart} label="Probabilities against what happened" figure=${figure} />` : none()}
  <//>`;
}

function Importance({ importance = [] }) {
  const largest = importance[0]?.share || 1;
  const rest = 1 - importance.reduce((sum, { share }) => sum + share, 0);
  const cut =
    importance.length && rest > 0.001
      ? ` These are the top ${importance.length}; the others have ${percent(rest)}.`
      : "";
  const share = {
    key: "share",
    draw: (row) => html`<span class="measured">${bar(row.share / largest)}${percent(row.share)}</span>`,
  };
  const about = `Each column's share of what the served model has learned.${cut}`;
  return html`<${Panel} title="Importance" about=${about} size="half">
    <${Table} rows=${importance} columns=${["column", share]} unit="columns" first=${12} identity=${(row) => row.column} />
  <//>`;
}

// `jobs` are [name, figures] of the classify jobs that watch the inputs.
function InputDrift({ jobs }) {
  const rows = jobs.flatMap(([job, { input_drift: now = {}, input_drifts: events = [] }]) => {
    const since = (column) => events.findLast((event) => event.column === column);
    const lasting = Object.entries(now).map(([column, cause]) => ({ time: since(column)?.time, column, cause }));
    const past = events.filter((event) => !Object.hasOwn(now, event.column) || event !== since(event.column));
    return [
      ...lasting.map((row) => ({ ...row, job, lasts: true })),
      ...newestFirst(past).map((row) => ({ ...row, job })),
    ];
  });
  const state = { key: "lasts", title: "State", draw: (row) => (row.lasts ? chip("now", "warn") : chip("earlier")) };
  const about = "Columns of served events that are unlike those learned from: up to 10 now, and the latest 20 changes.";
  return html`<${Panel} title="Input drift" about=${about} size="half">
    <${Table}
      rows=${rows}
      columns=${["column", "cause", state, "time", ...(jobs.length > 1 ? ["job"] : [])]}
      empty=${!jobs.length && "a classify job watches the inputs, and this worker runs none for this model"}
    />
  <//>`;
}

function Classify({ figures, live }) {
  const { model_version: version, model_job: job, no_model: reason } = figures;
  return html`
    <${Panel} title="Served model" size="half">
      ${reason ? none(reason) : html`<dl class="tiles">${tiles(figures, ["model_version", "model_job"])}</dl>`}
      ${version && Object.hasOwn(live.jobs, job) && html`<p><a href=${link(job)}>See how good its answers are</a></p>`}
    <//>
    <${InputDrift} jobs=${[[live.name, figures]]} />
  `;
}

KINDS.set("classify", {
  View: Classify,
  shows: ["model_version", "model_job", "no_model", "input_drift", "input_drifts"],
  headline: ({ model_version: version }) => (version ? `Answers with version ${version}` : "No model"),
});
