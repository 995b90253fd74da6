// A k-anonymous release: who is in it, and how much detail it cost.
"use strict";

const PRIVACY_TILES = [
  "k",
  "method",
  "sequences",
  "released",
  "held",
  "repeats",
  "groups",
  "smallest_group",
  "largest_group",
];
const LOSS_TILES = ["loss_per_pair", "ambiguous_share", "worst_ambiguous_share"];

function Anonymize({ figures }) {
  const { crowds, ambiguity } = figures;
  const about = "Where a group's people differ, the release has a symbol that covers them all.";
  const losses = html`<dl class="tiles">${tiles(figures, LOSS_TILES)}</dl>`;
  return html`
    <${Tiles} title="Release">${tiles(figures, PRIVACY_TILES)}<//>
    <${Panel} title="Detail lost" about=${about} size="full">
      ${figures.loss_per_pair == null ? none("nothing has been released") : losses}
    <//>
    ${
      crowds &&
      html`<${Panel} title="Crowds" about="People, by how many have the very same released sequence." size="half">
        <${Histogram} bars=${crowds} across="People with one sequence" up="People" />
      <//>
      <${Panel} title="Ambiguity" about="People, by the share of their symbols that are no plain base." size="half">
        <${Histogram} bars=${ambiguity} across="Ambiguous symbols" up="People" />
      <//>`
    }
  `;
}

KINDS.set("anonymize", {
  View: Anonymize,
  shows: [...PRIVACY_TILES, ...LOSS_TILES, "crowds", "ambiguity"],
  headline: ({ released = 0, held = 0 }) => `${counted(released, "person", "people")} released, ${whole(held)} held`,
});
