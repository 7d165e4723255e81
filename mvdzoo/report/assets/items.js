// Every item, as pictures or as a table.

function ItemTable({ list }) {
  const notes = (item) => missingViews(item).map((view) => html`<small>No ${view}. </small>`);
  const files = (item) => entriesOf(item).map((entry) => html`<${FileName} entry=${entry} />`);
  const columns = [
    ["Item", (item) => html`<${ItemButton} item=${item}>
      ${coverOf(item) !== undefined && html`<${Thumbnail} entry=${coverOf(item)} />`}
      <bdi class="id">${items.id[item]}</bdi>
    <//>`],
    ["Group", (item) => html`<${GroupTitle} group=${items.group[item]} />`],
    ["Confidence", (item) => percent(items.confidence[item])],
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

  const sorted = useMemo(() => {
    const among = FILTERS[show]?.items ?? allItems;
    return ORDERS[order].sort(among.filter((item) => (group ?? items.group[item]) === items.group[item]));
  }, [group, show, order]);
  const found = useMemo(
    () => search(sorted, place.q ?? "", range(members.length).map(titleOf)),
    [sorted, place.q],
  );

  const choice = (label, key, value, options) =>
    html`<${Choice} label=${label} value=${value} options=${options}
      onChange=${(chosen) => refine({ [key]: chosen })} />`;
  const filters = Object.entries(FILTERS).filter(([, filter]) => filter.items.length);
  const note = group === undefined ? undefined : (item) => `${percent(items.confidence[item])} sure`;
  return html`
    <div class="heading">
      <h2>
        ${group !== undefined && html`<${GroupTitle} group=${group} />: `}
        <span role="status">${count(found.length, "item")}</span>
      </h2>
      <${CsvButton} name="items" list=${found} />
    </div>
    <div class="controls">
      ${choice("Group", "group", group ?? "", [
        ["", "All groups"],
        ...filledGroups.map((g) => [g, `${titleOf(g)} (${number(members[g].length)})`]),
      ])}
      ${filters.length > 0 &&
      choice("Show", "show", show, [
        ["", "Everything"],
        ...filters.map(([key, filter]) => [key, `${filter.title} (${number(filter.items.length)})`]),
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
          ${place.q && sorted.length < allItems.length
            ? html`<a href=${addressOf({ tab: "items", q: place.q })}>Search all items</a>`
            : html`<a href="#tab=items">Show all items</a>`}
        </p>`}
  `;
}
