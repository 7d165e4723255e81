// What sets each group apart: words, or the columns in which it is high or low.

const FULL_EFFECT = 3; // the colours end at groups that hardly overlap
const tableOf = (view) => report.tables.find((table) => table.view === view);
const signed = (value) => `${value <= -0.05 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;

/** An unnamed group with its suggestion, for lists from which to choose. */
function hintedTitle(group) {
  const suggested = !givenName(group) && groups.suggested[group];
  return suggested ? `${titleOf(group)}: ${suggested}?` : titleOf(group);
}

/** The strongest of all views, each view's best first. */
function ColumnMarkers({ group, most }) {
  const found = report.tables
    .flatMap(({ view, markers }) => (markers[group] ?? []).map(([column, effect], rank) => ({ view, column, effect, rank })))
    .sort((a, b) => a.rank - b.rank || Math.abs(b.effect) - Math.abs(a.effect));
  const marker = ({ view, column, effect }) =>
    html`<li>
      <span>${effect > 0 ? "High" : "Low"} <b><bdi>${column}</bdi></b></span>
      <small><bdi>${report.tables.length > 1 && view}</bdi> ${signed(effect)}</small>
    </li>`;
  return found.length > 0 && html`<ul class="markers">${found.slice(0, most).map(marker)}</ul>`;
}

function Suggestions({ group }) {
  const words = givenName(group) ? [] : (groups.words[group] ?? []);
  const take = (word) =>
    html`<button class="chip" aria-label=${`Name group ${group} “${word}”`} onClick=${() => rename(group, word)}>
      <bdi>${word}</bdi>
    </button>`;
  return words.length > 0 && html`<div class="suggestions"><small>Perhaps</small>${words.map(take)}</div>`;
}

function HeatMap({ table: { view, marked, effects } }) {
  const shown = filledGroups.filter((group) => effects[group]);
  const cell = (effect) => {
    const strength = Math.min(1, Math.abs(effect) / FULL_EFFECT);
    const background = `color-mix(in srgb, var(${effect > 0 ? "--high" : "--low"}) ${100 * strength}%, var(--card))`;
    return html`<td style=${{ background }}>${signed(effect)}</td>`;
  };
  const row = (column, place) =>
    html`<tr>
      <th scope="row"><bdi>${column}</bdi></th>
      ${shown.map((group) => cell(effects[group][place]))}
    </tr>`;
  const heading = (group) =>
    html`<th scope="col"><a href=${addressOf({ tab: "items", group })}><bdi>${titleOf(group)}</bdi></a></th>`;
  return html`<section>
    <h3><bdi>${view}</bdi></h3>
    <div class="card wide" tabindex="0" role="group" aria-label=${`Heat map of ${view}`}>
      <table class="plain heat">
        <thead><tr><th scope="col">Column</th>${shown.map(heading)}</tr></thead>
        <tbody>${marked.map(row)}</tbody>
      </table>
    </div>
  </section>`;
}

function MarkersTab() {
  return html`
    <h2>What sets the groups apart</h2>
    <p class="lead">
      How far each group's mean lies above or below that of the other items, in standard deviations.
      The groups were found in these same columns, so this describes them and is no test of significance.
    </p>
    ${edits.moves.length > 0 && html`<p class="notice">These are the groups as they were before your moves.</p>`}
    <div class="heat-maps">
      ${report.tables.map((table) => table.marked.length > 0 && html`<${HeatMap} table=${table} />`)}
    </div>
  `;
}

/** An item's values in one view, with its group's markers first. */
function Values({ item, table: { columns, values, width, markers } }) {
  const [showsAll, setShowsAll] = useState(false);
  const marked = new Set((markers[items.group[item]] ?? []).map(([column]) => column));
  const places = range(columns.length).sort((a, b) => marked.has(columns[b]) - marked.has(columns[a]));
  const shown = showsAll ? places : places.slice(0, 8);
  const value = (place) =>
    html`<div class=${marked.has(columns[place]) ? "marked" : ""}>
      <dt><bdi>${columns[place]}</bdi></dt>
      <dd>${values[item][place] ?? "missing"}</dd>
    </div>`;
  return html`
    <dl class="values">${shown.map(value)}</dl>
    ${shown.length < places.length
      ? html`<button class="link" onClick=${() => setShowsAll(true)}>Show ${count(places.length, "column")}</button>`
      : columns.length < width && html`<small>This page holds ${columns.length} of ${count(width, "column")}.</small>`}
  `;
}
