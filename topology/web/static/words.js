// What each figure is called, what it means, and how its value is spelled.
"use strict";

// key: [explanation, caption if it is not the key's own words]
const GLOSSARY = new Map(
  Object.entries({
    rows_per_second: ["Rows read each second, just now.", "Rows/s"],
    rows: ["Rows that were used."],
    lag: ["Messages that wait to be read."],
    dead_letters: ["Rows refused so far, and sent to the dead-letter topic."],
    replayed: ["Dead letters that were given to the job again."],
    tasks: ["Pieces of work done for the job's owner."],
    line: ["The row's line within its message, from 0."],

    model: ["The version that consumers get.", "Served version"],
    model_version: ["The version that this job answers with.", "Served version"],
    model_job: ["The learn job that publishes the model.", "Model of"],
    label: ["The column that is predicted."],
    task: ["Whether the label is a class or a number."],
    log_loss: ["How surprised the model was by the truth. Lower is better."],
    accuracy: ["The share of answers that were right."],
    auc: ["The chance that a positive row outranks a negative one.", "AUC"],
    average_precision: ["The share of flagged rows that are positive, over all thresholds."],
    calibration_error: ["The mean gap between a probability and what happened."],
    rmse: ["The typical error, with large ones counting more.", "RMSE"],
    mae: ["The mean size of the error.", "MAE"],
    coverage: ["The share of true values inside the 80% interval."],
    positive: ["The class that the threshold flags."],
    threshold: ["The probability from which a row is flagged."],
    kappa: ["Accuracy beyond chance: 0 is guessing, 1 is perfect."],
    macro_f1: ["Precision and recall in one, with all classes counting alike.", "Macro F1"],
    majority: ["The accuracy of always giving the commonest class.", "Majority class"],
    previous_label: ["The accuracy of repeating the last label."],
    window: ["The latest rows, on which the tree rests."],
    onset: ["The row at which the change probably began."],
    unlabelled: ["Rows with no label, which were not learned."],
    waiting: ["Events that wait for their label."],
    expired: ["Events whose label did not come in time."],
    labels_waiting: ["Labels that wait for their event."],
    labels_expired: ["Labels whose event did not come in time."],
    served_rows: ["Predictions checked against a label since the start.", "Lifetime predictions"],
    served_accuracy: ["The share of those that were right, over all versions.", "Lifetime served accuracy"],
    keys: ["Keys, such as cards or users, whose history is held."],
    keys_forgotten: ["Keys whose history was dropped."],
    untimed: ["Rows with no time, which no history counts."],
    requests: ["Events answered over HTTP."],
    without_history: ["Answers given without their keys' history."],
    nominal: ["Columns that were read as categories.", "Categories"],
    suggested_keys: ["Columns whose history may help; name them with --key."],
    half_lives: ["How fast each key's history fades, in seconds."],
    amounts: ["The numbers that each key's history sums up."],
    delay: ["How long after its event each label was taken to arrive.", "Label delay"],

    rules: ["Rules that pass the thresholds."],
    layout: ["How the file holds its baskets."],
    baskets: ["Baskets read."],
    items: ["Different items among them."],
    not_purchased: ["Rows left out because their quantity is no purchase."],
    min_count: ["The fewest baskets in which a rule must hold."],
    max_consequent: ["The most items on a rule's Then side."],
    forms: ["The number of rules of each form."],
    windows: ["Windows closed so far."],
    window_baskets: ["Baskets in the last window."],
    p: ["The chance that a bought item is reported.", "p"],
    q: ["The chance that an item is reported but was not bought.", "q"],
    antecedent: [null, "If"],
    consequent: [null, "Then"],
    count: ["Baskets in which the whole rule holds."],
    count_error: ["The standard error of the count, from randomising."],
    support: ["The share of all baskets in which the whole rule holds."],
    confidence: ["The share of the baskets with If that also have Then."],
    lift: ["How many times likelier If makes Then; 1 is no link."],
    leverage: ["Support, less what chance would give."],
    conviction: ["How many times more often the rule would fail by chance; ∞ if it never fails."],

    entities: ["Different things that the records stand for."],
    duplicates: ["Records beyond the first of each entity."],
    largest_entity: ["The most records in one entity."],
    stored: ["Records in the index."],
    merge_events: ["Times that a record joined two entities into one."],
    memory_mb: ["An estimate of the index's size.", "Memory, MB"],
    precision: ["The share of merged pairs that are true."],
    recall: ["The share of true pairs that were merged."],
    f1: ["Precision and recall in one figure.", "F1"],
    review_pairs: ["Pairs written out for review."],
    labels: ["The answers that were given for pairs, and what became of them."],
    ids: ["What became of the earlier run's entity ids.", "Entity ids"],
    columns: ["The columns that records are matched on.", "Columns matched on"],
    paired_columns: ["Columns that hold the same thing under different headers."],
    share_agreeing: ["The share of matching pairs that agree in this column."],
    placeholders: ["Values that are read as blank."],
    overlap: ["How much more the two cells share among links than by chance, from 0 to 1."],
    left_rows: ["Rows of the first table."],
    right_rows: ["Rows of the second table."],
    links: ["Pairs of rows taken to be the same thing."],
    expected_wrong: ["How many links are wrong, going by their probabilities."],

    k: ["The fewest people who may share a released sequence.", "k"],
    method: ["The algorithm that was used."],
    sequences: ["People in the release."],
    released: ["People whose sequence was published."],
    held: ["People who wait for a group."],
    repeats: ["Records dropped because their person came before."],
    groups: ["Sets of people who were given one sequence."],
    smallest_group: ["People in the smallest group; never under k."],
    largest_group: ["People in the largest group."],
    loss_per_pair: ["Detail lost for two people: a mismatch costs 2, a gap 4."],
    ambiguous_share: ["The share of released symbols that are no plain base.", "Ambiguous symbols"],
    worst_ambiguous_share: ["The same share in the worst group.", "Ambiguous, at worst"],
  }),
);

const SHARE =
  /(^|_)(accuracy|majority|previous_label|support|confidence|probability|coverage|precision|recall|f1)$|(^|_)share(_|$)/;
const IDENTIFIER = /(^|_)(id|version|offset|partition)$/;
const MOMENT = /^(time|at)$|_at$/;

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const explanation = (key) => GLOSSARY.get(key)?.[0];
const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}`;
const caption = (key) => GLOSSARY.get(key)?.[1] ?? sentence(key.replace(/_s$/, "").replaceAll("_", " "));

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const precise = formatter({ maximumSignificantDigits: 3 });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

// Only a whole is called 100%.
function percent(share) {
  if (share < 0.01) return `${precise(100 * share)}%`;
  return share < 1 && share >= 0.9995 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

function duration(seconds) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${precise(Math.round((10 * seconds) / size) / 10)} ${unit}`;
}

// As 2030-01-31 17:05:09.250, in the viewer's time zone.
function localTime(seconds) {
  const shifted = new Date(1000 * seconds - 60000 * new Date(1000 * seconds).getTimezoneOffset());
  return shifted.toISOString().slice(0, -1).replace("T", " ");
}

const clock = (seconds) => localTime(seconds).slice(0, -4);

// A figure as text. Its key tells what kind of number it is.
function spell(key, value) {
  if (value == null) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map((item) => spell("", item)).join(", ") || "none";
  if (isObject(value))
    return Object.entries(value)
      .map(([name, inner]) => `${name}: ${spell(name, inner)}`)
      .join("; ");
  if (typeof value !== "number" || IDENTIFIER.test(key)) return String(value);
  if (MOMENT.test(key)) return clock(value);
  if (SHARE.test(key) && value <= 1) return percent(value);
  if (key.endsWith("_s")) return duration(value);
  return Math.abs(value) >= 100 ? whole(value) : precise(value);
}
