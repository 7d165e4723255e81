// The controls that move items, and the bar with the selection and what there is to save.

/** Choosing does not move yet, because arrow keys choose each option in passing. */
function MoveTo({ list, label = "Move to", action = "Move", from }) {
  const [to, setTo] = useState("");
  const onSubmit = (event) => {
    event.preventDefault();
    move(list, +to);
    setTo("");
  };
  return html`<form class="move" onSubmit=${onSubmit}>
    <select aria-label=${label} autocomplete="off" value=${to} onChange=${(e) => setTo(e.target.value)}>
      <option value="">${label}…</option>
      ${filledGroups.map((group) => group !== from && html`<option value=${group}>${hintedTitle(group)}</option>`)}
      ${from === undefined && html`<option value=${members.length}>A new group</option>`}
    </select>
    <button disabled=${to === ""}>${action}</button>
  </form>`;
}

function Merge({ group }) {
  const [isOpen, setOpen] = useState(false);
  if (filledGroups.length < 2) return null;
  return isOpen
    ? html`<${MoveTo} list=${members[group]} from=${group} label="Merge into" action="Merge" />`
    : html`<button class="link" aria-label=${`Merge ${titleOf(group)}…`} onClick=${() => setOpen(true)}>
        Merge…
      </button>`;
}

function Selection() {
  const list = [...state.selected];
  const touched = [...new Set(list.map((item) => items.group[item]))];
  const areWhole = touched.length > 1 && touched.every((group) => isSelected(members[group]));
  return html`<div id="selection">
    <p role="status">${count(list.length, "item")} selected</p>
    ${areWhole && html`<button onClick=${() => merge(touched)}>Merge ${touched.length} groups</button>`}
    <${MoveTo} list=${list} />
    <${CsvButton} name="selected" list=${list} />
    <button onClick=${() => update({ selected: new Set() })}>Clear</button>
  </div>`;
}

function Saving({ isRenamed }) {
  const names = range(groups.names.length).map((group) => nameOf(group));
  const hasRepeats = new Set(names).size < names.length;
  const last = edits.moves.at(-1);
  const command = { names: groups.command, hints: groups.hints_command }[state.saved];
  let message = "Your names are not in the model yet.";
  if (command) {
    message = html`Saved. To use the ${state.saved}, run <code>${command}</code>
      ${/ (MODEL|DATA) /.test(command) && " with your own paths for the words in capitals."}`;
  } else if (last) message = html`Moved ${count(last.list.length, "item")} to <bdi>${titleOf(last.to)}</bdi>.`;
  else if (hasRepeats) message = "Give each group a name of its own, or merge those that share one.";
  const save = (saved, write) => () => {
    write();
    update({ saved });
  };
  return html`<div id="saving">
    <p role="status">${message}</p>
    ${last && html`<button onClick=${undo}>Undo</button>`}
    ${isRenamed && groups.command &&
    html`<button disabled=${hasRepeats} onClick=${save("names", saveNames)}>Save names</button>`}
    <button class="primary" onClick=${save("hints", saveHints)}>Save hints</button>
  </div>`;
}

function Bar() {
  const isRenamed = groups.names.some((name, group) => name !== (givenName(group) || `${group}`));
  const parts = [
    state.selected.size > 0 && html`<${Selection} />`,
    (edits.moves.length > 0 || (isRenamed && state.place.tab === "groups")) &&
      html`<${Saving} isRenamed=${isRenamed} />`,
  ];
  return parts.some(Boolean) && html`<div class="bar">${parts}</div>`;
}
