// What a model with decoders draws.

/** A group's traversal is one picture, with a row per slider and a column per position. */
function Slider({ row, traversal }) {
  const { sliders, steps } = report.drawing;
  const position = state.sliders[row] ?? Math.floor(steps / 2);
  const style = {
    backgroundImage: `url(${imageAddress(traversal)})`,
    backgroundSize: `${100 * steps}% ${100 * sliders}%`,
    backgroundPosition: `${(100 * position) / (steps - 1)}% ${(100 * row) / (sliders - 1)}%`,
  };
  const move = (event) => update({ sliders: { ...state.sliders, [row]: +event.target.value } });
  // Without autocomplete="off", a browser that comes back restores the slider but not the picture.
  return html`<label class="card slider">
    <span class="frame" style=${style} />
    <input type="range" autocomplete="off" min="0" max=${steps - 1} value=${position} onInput=${move} />
    <small>Style ${row + 1}</small>
  </label>`;
}

const VERDICTS = {
  reconstruct: {
    passed: (views) => `It redraws ${views} better than a group's average picture would.`,
    failed: (views) =>
      `It redraws ${views} no better than a group's average picture, so those drawings are left out.`,
  },
  complete: {
    passed: (views) => `It draws missing ${views} better than a simple guess would.`,
    failed: (views) => `It draws missing ${views} no better than a simple guess. Do not rely on them.`,
  },
};

function Verdicts({ checks }) {
  const verdict = (job, outcome) => {
    const ofJob = checks.filter((check) => check.job === job);
    const some = ofJob.filter((check) => check.passed === (outcome === "passed"));
    const named = some.length < ofJob.length ? `${some.map(({ view }) => `“${view}”`).join(", ")} ` : "";
    return (
      some.length > 0 &&
      html`<p class=${outcome === "passed" ? "lead" : "notice"}>${VERDICTS[job][outcome](`${named}pictures`)}</p>`
    );
  };
  return html`<section id="verdicts">
    <h2>How well the model draws</h2>
    ${Object.keys(VERDICTS).map((job) => [verdict(job, "passed"), verdict(job, "failed")])}
    ${checks.length
      ? html`<details>
          <summary>How this was measured</summary>
          ${checks.map(({ summary }) => html`<p class="lead">${summary}</p>`)}
        </details>`
      : html`<p class="lead">This was not measured for this model, so judge by eye.</p>`}
  </section>`;
}

function DrawingTab() {
  const { checks, reconstructions, swaps, traversals, sliders } = report.drawing;
  const figure = (title, lead, image) =>
    image &&
    html`<section>
      <h2>${title}</h2>
      <p class="lead">${lead}</p>
      <div class="card wide" tabindex="0" role="group" aria-label=${title}>
        <img src=${imageAddress(image)} alt=${lead} />
      </div>
    </section>`;
  return html`
    <${Verdicts} checks=${checks} />
    ${figure(
      "Real and redrawn",
      "Your pictures, and under each the model's drawing of it. Grey marks a missing view.",
      reconstructions,
    )}
    ${figure(
      "One style in other groups",
      "Each row starts with a real picture. The rest keep its style and change its group.",
      swaps,
    )}
    ${traversals &&
    html`<section id="sliders">
      <h2>Change the style</h2>
      <p class="lead">Each slider changes one thing in a drawn picture, and keeps its group.</p>
      <div class="controls">
        <${Choice} label="Group" value=${state.sliderGroup}
          options=${traversals.map(([group], place) => [place, titleOf(group)])}
          onChange=${(place) => update({ sliderGroup: +place })} />
      </div>
      <div class="grid">
        ${range(sliders).map((row) => html`<${Slider} row=${row} traversal=${traversals[state.sliderGroup][1]} />`)}
      </div>
    </section>`}
  `;
}
