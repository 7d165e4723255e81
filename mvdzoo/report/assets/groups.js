// The groups, largest first, and their names.

const largestFirst = [...filledGroups].sort((a, b) => members[b].length - members[a].length);

function commonestLabel(group) {
  const counts = new Map();
  for (const label of members[group].map((item) => items.label?.[item]).filter(Boolean)) {
    counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1])[0] ?? [];
}

function GroupCard({ group, isRepeated }) {
  const size = members[group].length;
  const [label, labelled] = useMemo(() => commonestLabel(group), [group]);
  const address = addressOf({ tab: "items", group });
  const sample = (item) =>
    hasThumbnails
      ? html`<${Thumbnail} entry=${coverOf(item)} />`
      : html`<bdi class="id">${items.id[item]}</bdi>`;
  return html`<li class="card group">
    <a class=${hasThumbnails ? "collage" : "examples"} href=${address} tabindex="-1" aria-hidden="true">
      ${members[group].slice(0, 6).map(sample)}
    </a>
    <label class="name">
      <${Dot} group=${group} />
      <input
        value=${state.names[group]}
        placeholder=${`Name group ${group}`}
        aria-label=${`Name of group ${group}`}
        aria-invalid=${isRepeated}
        autocomplete="off"
        onInput=${(event) => rename(group, event.target.value)}
      />
    </label>
    ${isRepeated && html`<small class="fault">Another group has this name.</small>`}
    <div class="heading">
      <a href=${address} aria-label=${`See ${count(size, "item")} in ${titleOf(group)}`}>
        See ${count(size, "item")}
      </a>
      ${label && html`<small>${percent(labelled / size)} labelled “<bdi>${label}</bdi>”</small>`}
    </div>
  </li>`;
}

function NamesBar({ hasRepeats }) {
  const [isSaved, setSaved] = useState(false);
  useEffect(() => setSaved(false), [state.names]);
  const save = () => {
    saveNames();
    setSaved(true);
  };
  let message = "Your names are not in the model yet.";
  if (!groups.command) message = "Your names appear in this page and in its CSV files.";
  else if (hasRepeats) message = "Give each group a name of its own.";
  else if (isSaved) {
    message = html`Saved. To use the names, run <code>${groups.command}</code>
      ${groups.command.includes(" MODEL ") && " with your model's folder as MODEL."}`;
  }
  return html`<div class="bar">
    <p role="status">${message}</p>
    ${groups.command &&
    html`<button class="primary" disabled=${hasRepeats} onClick=${save}>Save names</button>`}
  </div>`;
}

function GroupsTab() {
  const names = range(members.length).map(nameOf);
  const seen = new Set();
  const repeated = new Set(names.filter((name) => seen.has(name) || !seen.add(name)));
  const empty = members.length - filledGroups.length;
  const card = (group) =>
    html`<${GroupCard} key=${group} group=${group} isRepeated=${repeated.has(names[group])} />`;
  return html`
    <h2>${count(filledGroups.length, "group")} of similar items</h2>
    <p class="lead">
      Each shows its most typical items. Open one to see them all, or give it a name.
      ${empty > 0 && ` The model has ${count(empty, "more group")} that no item fell in.`}
    </p>
    <${Paged} list=${largestFirst} size=${120} label="groups" page=${state.place.page ?? 0}
      onTurn=${(page) => refine({ page })}>
      ${(list) => html`<ul class="groups">${list.map(card)}</ul>`}
    <//>
    ${names.some((name, group) => name !== groups.names[group]) &&
    html`<${NamesBar} hasRepeats=${repeated.size > 0} />`}
  `;
}
