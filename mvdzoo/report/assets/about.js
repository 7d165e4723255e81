// The data and the model in plain words, with the technical part folded away.

function Curve({ stage, values }) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const point = (value, i) =>
    `${4 + (192 * i) / (values.length - 1 || 1)},${4 + (92 * (high - value)) / (high - low || 1)}`;
  const ends = `from ${values[0].toPrecision(3)} to ${values.at(-1).toPrecision(3)}`;
  return html`<figure class="card curve">
    <svg viewBox="0 0 200 100" role="img" aria-label=${`The loss of ${stage}, ${ends}`}>
      <polyline points=${[point(values[0], 0), ...values.map(point)].join(" ")} />
    </svg>
    <figcaption><b>${stage}</b> <small>${ends}</small></figcaption>
  </figure>`;
}

function ViewsTable() {
  const weights = report.view_weights;
  const row = (name, view) =>
    html`<tr>
      <th scope="row">${name}</th>
      <td>
        ${number(viewCounts[view])}${" "}
        ${patchyViews.includes(view) &&
        html`<a href=${addressOf({ tab: "items", show: `without-${view}` })}>
          (${number(allItems.length - viewCounts[view])} lack it)
        </a>`}
      </td>
      ${weights &&
      html`<td>
        <meter value=${weights[name]} aria-hidden="true" />${" "}
        ${weights[name] ? `${Math.round(100 * weights[name])}%` : "Not at all: it looks like noise"}
      </td>`}
    </tr>`;
  return html`<table class="card plain" id="views">
    <thead>
      <tr>
        <th scope="col">View</th>
        <th scope="col">Items</th>
        ${weights && html`<th scope="col">How much it counts</th>`}
      </tr>
    </thead>
    <tbody>${report.views.map(row)}</tbody>
  </table>`;
}

function AboutTab() {
  const { scores, curves, technical } = report;
  const thumbnailCount = thumbnails.filter(Boolean).length;
  return html`
    <section>
      <h2>About this report</h2>
      <p class="lead">
        An item is one thing, and its views are the ${viewWord === "picture" ? "pictures" : "records"} of it.
        ${groups.fixed
          ? " The model put each item into one of the groups that it learnt."
          : ` These items were grouped among themselves${groups.guided ? ", with your names or hints" : ""}. Other items would give other groups.`}
        ${scores && html` <b id="agreement">The groups match your labels for ${percent(scores.acc / 100)} of the labelled items.</b>`}
      </p>
      ${report.pairs && html`<p class="lead" id="pairs">${report.pairs}</p>`}
      <p class="lead">
        This file works offline. It holds your items' names${entries.text && ", their text"}${report.tables.length > 0 &&
        ", their values"}${hasThumbnails &&
        ` and thumbnails of ${thumbnailCount < report.pictures ? `${number(thumbnailCount)} of ` : ""}your pictures`},
        so share it as you would the data.
      </p>
      ${!report.poses && html`<${ViewsTable} />`}
    </section>
    <details>
      <summary>Technical details</summary>
      <dl class="technical">
        ${technical.map(([term, value]) => html`<dt>${term}</dt><dd>${value}</dd>`)}
      </dl>
      ${curves.length > 0 &&
      html`<h3>Training curves</h3>
        <div class="grid">${curves.map(([stage, values]) => html`<${Curve} stage=${stage} values=${values} />`)}</div>`}
    </details>
  `;
}
