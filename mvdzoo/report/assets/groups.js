// The groups, largest first, and their names.

function commonestLabel(group) {
  const counts = new Map();
  for (const label of members[group].map((item) => items.label?.[item]).filter(Boolean)) {
    counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1])[0] ?? [];
}

function GroupCard({ group, isRepeated }) {
  const size = members[group].length;
  const [label, labelled] = useMemo(() => commonestLabel(group), [members[group]]);
  const address = addressOf({ tab: "items", group });
  const sample = (item) =>
    hasThumbnails
      ? html`<${Thumbnail} entry=${coverOf(item)} />`
      : html`<bdi class="id">${items.id[item]}</bdi>`;
  return html`<li class="card group">
    <a class=${hasThumbnails ? "collage" : "examples"} href=${address} tabindex="-1" aria-hidden="true">
      ${members[group].slice(0, hasThumbnails ? 6 : 3).map(sample)}
    </a>
    <${ColumnMarkers} group=${group} most=${5} />
    <label class="name">
      <${Dot} group=${group} />
      <input
        value=${edits.names[group] ?? ""}
        placeholder=${`Name group ${group}`}
        aria-label=${`Name of group ${group}`}
        aria-invalid=${isRepeated}
        autocomplete="off"
        onInput=${(event) => rename(group, event.target.value)}
      />
    </label>
    ${isRepeated && html`<small class="fault">Another group has this name.</small>`}
    <${Suggestions} group=${group} />
    <div class="heading">
      <a href=${address} aria-label=${`See ${count(size, "item")} in ${titleOf(group)}`}>
        See ${count(size, "item")}
      </a>
      <${Merge} group=${group} />
    </div>
    ${label && html`<small>${percent(labelled / size)} labelled “<bdi>${label}</bdi>”</small>`}
  </li>`;
}

function GroupsTab() {
  const largestFirst = [...filledGroups].sort((a, b) => members[b].length - members[a].length);
  const names = range(members.length).map(titleOf);
  const seen = new Set();
  const repeated = new Set(names.filter((name) => seen.has(name) || !seen.add(name)));
  const empty = groups.names.length - new Set(foundGroups).size;
  const card = (group) =>
    html`<${GroupCard} key=${group} group=${group} isRepeated=${repeated.has(names[group])} />`;
  return html`
    <h2>${count(filledGroups.length, "group")} of similar items</h2>
    <p class="lead">
      Each shows its most typical items. Give it a name, or open it to move items that are wrong.
      ${empty > 0 && ` No item fell in ${count(empty, "more group")}.`}
    </p>
    <${Paged} list=${largestFirst} size=${120} label="groups" page=${state.place.page ?? 0}
      onTurn=${(page) => refine({ page })}>
      ${(list) => html`<ul class="groups">${list.map(card)}</ul>`}
    <//>
  `;
}
