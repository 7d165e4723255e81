// Every item, as pictures or as a table.

function ItemTable({ list }) {
  const notes = (item) => missingViews(item).map((view) => html`<small>No ${view}. </small>`);
  const files = (item) => entriesOf(item).map((entry) => html`<${FileName} entry=${entry} />`);
  const columns = [
    ["Select", (item) => html`<${Tick} item=${item} />`],
    ["Item", (item) => html`<${ItemButton} item=${item}>
      ${coverOf(item) !== undefined && html`<${Thumbnail} entry=${coverOf(item)} />`}
      <bdi class="id">${items.id[item]}</bdi>
    <//>`],
    ["Group", (item) => html`<${GroupTitle} group=${items.group[item]} />`],
    ["Confidence", (item) => percent(confidenceOf(item))],
    entries.text && ["Text", (item) => entriesOf(item).map(textOf).find(Boolean)?.slice(0, 120)],
    items.label && ["Label", (item) => items.label[item]],
    ["Notes", (item) => html`<${Warnings} item=${item} /> ${notes(item)}`],
    entries.file && ["Files", files],
  ].filter(Boolean);
  const row = (item) =>
    html`<tr key=${item}>
      ${columns.map(([title, cell]) => html`<td data-title=${title}>${cell(item)}</td>`)}
    </tr>`;
  return html`<table class="card">
    <thead><tr>${columns.map(([title]) => html`<th scope="col">${title}</th>`)}</tr></thead>
    <tbody>${list.map(row)}</tbody>
  </table>`;
}

function ItemsTab() {
  const { place } = state;
  const known = (options, key) => (Object.hasOwn(options, key) ? key : "");
  const group = rowIn(members, place.group);
  const show = known(FILTERS, place.show);
  const usualOrder = group === undefined && !someLackThumbnails ? "name" : "typical";
  const order = known(ORDERS, place.order) || usualOrder;
  const asTable = !hasThumbnails || place.layout === "table";

  const sorted = useMemo(() => ORDERS[order].sort([...allItems]), [order, edits.moves]);
  const matching = useMemo(
    () => search(sorted, place.q ?? "", range(members.length).map(titleOf)),
    [sorted, place.q, edits.names],
  );
  // Each choice counts what it would show, with the other choice as it is.
  const inGroup = matching.filter((item) => (group ?? items.group[item]) === items.group[item]);
  const passing = (list, key) => (key ? list.filter(FILTERS[key].test) : list);
  const found = passing(inGroup, show);
  const sizes = members.map(() => 0);
  passing(matching, show).forEach((item) => sizes[items.group[item]]++);

  const choice = (label, key, value, options) =>
    html`<${Choice} label=${label} value=${value} options=${options}
      onChange=${(chosen) => refine({ [key]: chosen })} />`;
  const filters = Object.entries(FILTERS).filter(([key, filter]) => filter.items.length || key === show);
  const note = group === undefined ? undefined : (item) => `${percent(confidenceOf(item))} sure`;
  return html`
    <div class="heading">
      <h2>
        ${group !== undefined && html`<${GroupTitle} group=${group} />: `}
        <span role="status">${count(found.length, "item")}</span>
      </h2>
      <div class="actions">
        ${group !== undefined && members[group].length > 0 && html`<${Merge} key=${group} group=${group} />`}
        <button disabled=${!found.length} onClick=${() => selectAlso(found)}>Select all</button>
        <${CsvButton} name="items" list=${found} />
      </div>
    </div>
    ${group !== undefined && html`<${Suggestions} group=${group} /><${ColumnMarkers} group=${group} most=${8} />`}
    <div class="controls">
      ${choice("Group", "group", group ?? "", [
        ["", "All groups"],
        ...filledGroups.map((g) => [g, `${hintedTitle(g)} (${number(sizes[g])})`]),
      ])}
      ${filters.length > 0 &&
      choice("Show", "show", show, [
        ["", "Everything"],
        ...filters.map(([key, { title }]) => [key, `${title} (${number(passing(inGroup, key).length)})`]),
      ])}
      ${choice("Order", "order", order, Object.entries(ORDERS).map(([key, { title }]) => [key, title]))}
      ${hasThumbnails &&
      choice("Layout", "layout", asTable ? "table" : "", [["", "Pictures"], ["table", "Table"]])}
    </div>
    ${someLackThumbnails &&
    html`<p class="lead">
      To keep this file small, only${" "}
      <a href=${addressOf({ tab: "items", show: "pictured" })}>${count(pictured.length, "item")}</a>
      ${" "}have thumbnails: those to check, and the most typical of each group.
    </p>`}
    ${found.length
      ? html`<${Paged} list=${found} size=${200} label="items" page=${place.page ?? 0}
          onTurn=${(page) => refine({ page })}>
          ${(list) => html`<${asTable ? ItemTable : ItemGrid} list=${list} note=${note} />`}
        <//>`
      : html`<p class="card empty">
          Nothing matches.${" "}
          ${place.q && matching.length
            ? html`<a href=${addressOf({ tab: "items", q: place.q })}>Search all items</a>`
            : html`<a href="#tab=items">Show all items</a>`}
        </p>`}
  `;
}
