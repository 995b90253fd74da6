// Association rules, of a file or of a job's last window.
"use strict";

const CHARTED_RULES = 1000;
const RULE_MEASURES = ["confidence", "lift", "support", "count", "count_error", "leverage"];
// JSON has no infinity, so it comes as null.
const CONVICTION = { key: "conviction", value: (rule) => rule.conviction ?? Infinity };

const sides = (rule) => [rule.antecedent, rule.consequent];

function RulesChart({ rules: all }) {
  const rules = all.slice(0, CHARTED_RULES).reverse(); // The first are drawn last, on top.
  const name = (rule) =>
    `If ${rule.antecedent.map(inert).join("<br>and ")}<br>then ${rule.consequent.map(inert).join("<br>and ")}`;
  const figure = () => ({
    traces: [
      {
        x: rules.map((rule) => rule.support),
        y: rules.map((rule) => rule.confidence),
        text: rules.map(name),
        mode: "markers",
        marker: {
          size: 8,
          opacity: 0.8,
          color: rules.map((rule) => rule.lift),
          colorscale: [
            [0, colour("accent")],
            [1, colour("warm")],
          ],
          colorbar: { title: { text: "Lift" }, thickness: 8, outlinewidth: 0 },
        },
        hovertemplate: "%{text}<br>support %{x:.2%}, confidence %{y:.1%}, lift %{marker.color:.2f}<extra></extra>",
      },
    ],
    layout: {
      xaxis: axis("Support", { tickformat: ".2~%", rangemode: "tozero" }),
      yaxis: axis("Confidence", { tickformat: ".1~%" }),
    },
  });
  const cut = all.length > rules.length ? `the first ${whole(rules.length)} rules` : "each rule";
  return html`<${Chart} label="The rules' support and confidence" figure=${figure} size="low" />
    ${hint(`A dot for ${cut} of the list. Point at one to see its rule.`)}`;
}

function useRuleFilter() {
  const [wanted, setWanted] = useState({ antecedent: "", consequent: "", confidence: "", lift: "", support: "" });
  const set = (key) => (text) => setWanted((old) => ({ ...old, [key]: text }));
  const field = (key, label, input) =>
    html`<${Field} label=${label} value=${wanted[key]} set=${set(key)} ...${input} />`;
  const number = { type: "number", min: 0, step: "any" };
  const keep = useMemo(() => {
    const has =
      (side, text = wanted[side].trim().toLowerCase()) =>
      (rule) =>
        !text || rule[side].some((item) => item.toLowerCase().includes(text));
    // Dividing a percentage by 100 can leave it a hair above the same share.
    const reaches =
      (key, unit, least = wanted[key] / unit - 1e-12) =>
      (rule) =>
        !wanted[key] || rule[key] >= least;
    const tests = [
      has("antecedent"),
      has("consequent"),
      reaches("confidence", 100),
      reaches("lift", 1),
      reaches("support", 100),
    ];
    return (rule) => tests.every((test) => test(rule));
  }, [wanted]);
  const fields = [
    field("antecedent", "If has", { type: "search" }),
    field("consequent", "Then has", { type: "search" }),
    field("confidence", "Least confidence, %", number),
    field("lift", "Least lift", number),
    field("support", "Least support, %", number),
  ];
  return { fields, keep };
}

function windowText({ window_start: start, window_end: end, window_start_at: from, window_end_at: until }) {
  if (end == null) return "No window has closed yet.";
  if (until != null) return `From ${clock(from)} to ${clock(until)}.`;
  return `Baskets ${whole(Math.max(start, 0) + 1)} to ${whole(end)} of the stream.`;
}

const isUnmined = (figures) => figures.window_end != null && figures.rules == null;

function Rules({ figures, live }) {
  const { top_rules: rules = [], rules: total, sort_by: measure } = figures;
  const filter = useRuleFilter();
  const rest = live ? "The job's hash “rules” in Redis" : "The output file";
  const about =
    total > rules.length
      ? `The best ${whole(rules.length)} of ${whole(total)} rules, by ${measure}. ${rest} has them all.`
      : `Best first, by ${measure}. Click a heading to sort.`;
  return html`
    <${Tiles} title=${live ? "Last window" : "Summary"} about=${live && windowText(figures)}>
      <${Tile} name="rules" value=${isUnmined(figures) ? "not mined" : total} tone=${isUnmined(figures) ? "warn" : ""} />
      ${tiles(figures, ["baskets", "items", "min_count", "window_baskets", "windows"])}
    <//>
    <${Panel} title="Rules" about=${rules.length > 0 && about} size="full">
      <${Table}
        rows=${rules}
        columns=${["antecedent", "consequent", ...RULE_MEASURES.filter((key) => key in (rules[0] ?? {})), CONVICTION]}
        unit="rules"
        text=${sides}
        identity=${(rule) => JSON.stringify(sides(rule))}
        filter=${filter}
        above=${(found) => html`<${RulesChart} rules=${found} />`}
        empty=${isUnmined(figures) && "the last window could not be mined"}
      />
    <//>
  `;
}

function rulesHeadline(job) {
  if (isUnmined(job)) return "The last window was not mined";
  return job.rules == null ? "No window has closed yet" : `${counted(job.rules, "rule")} in the last window`;
}

KINDS.set("rules", {
  View: Rules,
  shows: `rules top_rules sort_by baskets items min_count windows window_baskets window_start window_end
    window_start_at window_end_at`.split(/\s+/),
  headline: rulesHeadline,
});
