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

function DrawingTab() {
  const { verdicts, reconstructions, swaps, traversals, sliders } = report.drawing;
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
    ${verdicts.length > 0 &&
    html`<section>
      <h2>How well it draws</h2>
      ${verdicts.map(([isGood, text]) => html`<p class=${isGood ? "lead" : "notice"}>${text}</p>`)}
    </section>`}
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
    ${traversals.length > 0 &&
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
