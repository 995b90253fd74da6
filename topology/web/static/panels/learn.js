// A learn job or report: the served model first, then the gate, and then the tree that follows the stream.
"use strict";

const OPEN_LEVELS = 3;
const MATRIX_CLASSES = 10;

function Verdicts({ verdicts }) {
  const loss = verdicts.at(-1)?.measure ?? "log_loss";
  const verdict = {
    key: "version",
    title: "Verdict",
    numeric: false,
    draw: (row) => (row.passed ? chip(`version ${row.version}`, "good") : chip("held back", "bad")),
  };
  const columns = [
    verdict,
    ...["time", "row"],
    { key: "loss", title: "New", about: `${caption(loss)} of the new model, on rows that it had not learned.` },
    { key: "serving_loss", title: "Served", about: "That of the model served then." },
    { key: "constant_loss", title: "Constant", about: "That of the best constant." },
    ...(loss === "rmse" ? [] : [{ key: "accuracy", about: "The new model's share of right answers." }]),
    "reason",
  ];
  const about = `The gate's latest ${counted(verdicts.length, "verdict")} on new models.`;
  return html`<${Panel} title="Model versions" about=${verdicts.length > 0 && about} size="full">
    <${Table} rows=${newestFirst(verdicts)} columns=${columns} unit="verdicts" first=${20} />
  <//>`;
}

function Drifts({ drifts = [], live }) {
  const about = live
    ? "Changes in what the columns say of the label: the latest, up to 300. Rows count those learned."
    : "Changes in what the columns say of the label. Rows are the file's, from 1, without the header.";
  const columns = [...(live ? ["time"] : []), "row", "onset", "kind", { key: "attributes", title: "Columns" }];
  return html`<${Panel} title="Drifts" about=${about} size="half">
    <${Table} rows=${live ? newestFirst(drifts) : drifts} columns=${columns} unit="drifts" first=${12} />
  <//>`;
}

function Branch({ node, total, depth = 0 }) {
  const line = html`<span class="name">${depth ? node.name : node.name.replace(/^all rows/, "the window's rows")}</span>
    <small>${whole(node.rows)}</small>${bar(node.rows / (total || 1))}`;
  if (!node.children.length) return html`<div class="node leaf">${line}</div>`;
  return html`<details open=${depth < OPEN_LEVELS}>
    <summary class="node">${line}</summary>
    ${node.children.map((child) => html`<${Branch} node=${child} total=${total} depth=${depth + 1} />`)}
  </details>`;
}

function Trees({ figures: { tree, trees = tree ? [tree] : [], settings, tree_count: given } }) {
  const count = given ?? Math.max(settings?.trees ?? 1, trees.length);
  const forest = count > 1 ? `${trees.length < count ? `The first ${trees.length} of` : "All"} ${count} trees. ` : "";
  const about = `${forest}The top levels of the served model's adaptive tree, with each branch's rows in its window.`;
  const one = (tree, at) =>
    html`${count > 1 && html`<h3>Tree ${at + 1}</h3>`}<${Branch} node=${tree} total=${tree.rows} depth=${0} />`;
  return html`<${Panel} title=${count > 1 ? "Forest" : "Tree"} about=${about} size=${trees.length > 1 ? "full" : "half"}>
    <div class="trees">${trees.length ? trees.map((tree, at) => html`<div>${one(tree, at)}</div>`) : none()}</div>
  <//>`;
}

function TreeAlone({ figures, live }) {
  const { history: points = [], drifts, majority_accuracy, previous_label_accuracy } = figures;
  const scores = { majority: majority_accuracy, previous_label: previous_label_accuracy, ...figures };
  const tile = (name) =>
    html`<${Tile}
      name="lifetime_${name}"
      value=${scores[name]}
      title="${caption(name)}, lifetime"
      about=${explanation(name)}
    />`;
  const size = ["window", "Window", "good", { fill: "tozeroy" }];
  const lines = [
    ["accuracy", "Tree", "accent"],
    ["majority", "Majority class", "muted"],
    ["previous_label", "Previous label", "warm"],
  ];
  const about = `The tree that finds the drifts, tested on each row before it learns it. This is not what consumers get.
    Lifetime figures are averages since the first row, and the chart has ${live ? "the latest points" : "the whole file"}.`;
  return html`<${Panel} title="The tree alone" about=${about} size="full">
    <dl class="tiles">
      ${["accuracy", "kappa", "macro_f1", "majority", "previous_label"].map(tile)}${tiles(figures, ["window"])}
    </dl>
    ${
      points.length > 0 &&
      html`<${Timeline}
      label="The tree's accuracy and window over time"
      ...${{ points, drifts, live }}
      upper=${{ title: "Accuracy", axis: AS_SHARE, lines }}
      lower=${{ title: "Window", axis: { rangemode: "tozero" }, lines: [size] }}
    />`
    }
  <//>`;
}

function Confusion({ classes, confusion }) {
  const sum = (counts) => counts.reduce((total, count) => total + count, 0);
  const names = classes.map(String);
  const scores = names.map((name, at) => ({
    class: name,
    rows: sum(confusion[at]),
    recall: confusion[at][at] / sum(confusion[at]) || 0,
    precision: confusion[at][at] / sum(confusion.map((counts) => counts[at])) || 0,
  }));
  const columns = [
    "class",
    { key: "rows", about: null },
    { key: "recall", about: "The share of the class's rows that were found." },
    { key: "precision", about: "The share of answers with this class that were right." },
  ];
  const heat = (at) => (count) =>
    html`<td class="number heat" style=${{ "--share": count / (scores[at].rows || 1) }}>${whole(count)}</td>`;
  const matrix = () => html`<${Grid}>
    <thead><tr><th>True ╲ predicted</th>${names.map((name) => html`<th class="number">${name}</th>`)}</tr></thead>
    <tbody>${names.map((name, at) => html`<tr><th scope="row">${name}</th>${confusion[at].map(heat(at))}</tr>`)}</tbody>
  <//>`;
  function mistakes() {
    const rows = confusion.flatMap((counts, at) =>
      counts.flatMap((rows, said) => (rows && said !== at ? [{ true: names[at], predicted: names[said], rows }] : [])),
    );
    rows.sort((a, b) => b.rows - a.rows);
    return html`<${Table} rows=${rows} columns=${["true", "predicted", columns[1]]} unit="mistakes" />`;
  }
  return html`
    <${Panel} title="Classes" about="The tree alone, over the whole file." size="half">
      <${Table} rows=${scores} columns=${columns} unit="classes" />
    <//>
    <${Panel} title="Confusion" about="What the tree alone took each class for, over the whole file." size="half">
      ${names.length > MATRIX_CLASSES ? mistakes() : matrix()}
    <//>
  `;
}

function delayText({ column, seconds, rows }) {
  if (column) return `until ${column}`;
  return seconds == null ? counted(rows, "row") : duration(seconds);
}

function Setup({ figures }) {
  const facts = { ...figures, delay: figures.delay && delayText(figures.delay) };
  const settings = Object.entries(figures.settings ?? {}).map(([name, value]) => chip(`${name} = ${spell("", value)}`));
  return html`<${Panel} title="What was learned" size="full">
    <dl class="tiles">${tiles(facts, ["label", "task", "rows", "unlabelled", "delay"])}</dl>
    <p>Settings: ${settings.length ? html`${settings} and the defaults for the rest.` : "the defaults."}</p>
  <//>`;
}

function Learn({ figures, live }) {
  const classifies = figures.task !== "regression";
  const watchers = live && Object.entries(live.jobs).filter(([, job]) => job.model_job === live.name);
  return html`
    ${!live && html`<${Setup} figures=${figures} />`}
    <${live ? ServedNow : ServedInFile} figures=${figures} />
    <${QualityOverTime} figures=${figures} live=${live} />
    ${classifies && html`<${Calibration} figures=${figures} />`}
    <${Importance} importance=${figures.importance} />
    ${live && html`<${InputDrift} jobs=${watchers} /><${Verdicts} verdicts=${figures.verdicts ?? []} />`}
    <${Drifts} drifts=${figures.drifts} live=${live} />
    ${classifies && html`<${Trees} figures=${figures} /><${TreeAlone} figures=${figures} live=${live} />`}
    ${figures.confusion && html`<${Confusion} classes=${figures.classes} confusion=${figures.confusion} />`}
  `;
}

function learnHeadline({ model, served }) {
  if (!model || !served) return model ? `Version ${versionText(model)}` : "No model";
  const loss = lossOf(served);
  const against = `${spell(loss, served[loss])} against the constant's ${spell(loss, served.constant[loss])}`;
  return `Version ${versionText(model)}. ${caption(loss)} ${against}`;
}

KINDS.set("learn", {
  View: Learn,
  shows: `model no_model held_back served served_overall served_history calibration importance verdicts drifts
    last_drift_row tree trees tree_count history accuracy kappa macro_f1 majority majority_accuracy previous_label
    previous_label_accuracy classes confusion settings delay window label task rows unlabelled`.split(/\s+/),
  headline: learnHeadline,
  doubt: ({ served }) => served && isPoor(served) && "the served model does worse than a constant answer",
});
