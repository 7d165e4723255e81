// One item, in a dialog over whichever tab is open.

function FileName({ entry }) {
  const path = fileOf(entry);
  if (!path) return null;
  if (report.folder === null) return html`<bdi class="file">${path}</bdi>`;
  const address = `./${report.folder}/${path}`.split("/").map(encodeURIComponent).join("/");
  return html`<a class="file" href=${address} target="_blank" rel="noopener"><bdi>${path}</bdi></a>`;
}

function EntryFigure({ entry }) {
  const isSuspect = misfiledEntries.has(entry);
  return html`<figure class=${isSuspect ? "suspect" : ""}>
    <${Thumbnail} entry=${entry} alt=${`${viewOf(entry)} of ${items.id[entries.item[entry]]}`} />
    <figcaption>
      ${isSuspect && html`<span class="badge">Misfiled?</span>`}
      ${!(report.poses && fileOf(entry) && /^view\d+$/.test(viewOf(entry))) &&
      html`<b>${viewOf(entry)}</b>`}
      <${FileName} entry=${entry} />
    </figcaption>
  </figure>`;
}

function ItemDetails({ item }) {
  const group = items.group[item];
  const suspect = suspects.get(item);
  const familiarity = items.familiarity?.[item];
  const facts = [
    ["Group", html`<a href=${addressOf({ tab: "items", group })}><${GroupTitle} group=${group} /></a>`],
    ["Confidence", percent(items.confidence[item])],
    ["Like the training data", familiarity != null && (isUnfamiliar(item) ? "No" : "Yes")],
    ["Your label", items.label?.[item]],
    ["Missing", missingViews(item).join(", ")],
  ].filter(([, value]) => value);
  return html`
    <dl class="facts">
      ${facts.map(([term, value]) => html`<div><dt>${term}</dt><dd>${value}</dd></div>`)}
    </dl>
    ${suspect &&
    html`<p class="notice">
      ${entriesOf(item).length > 2
        ? `The marked ${viewWord} does not fit the others. It`
        : `These two ${viewWord}s do not fit each other. The marked one`}
      ${" "}may belong to <${ItemButton} item=${suspect.belongsTo} />.
    </p>`}
    ${!hasThumbnails && html`<h3>Views</h3>`}
    <div class="views">${entriesOf(item).map((entry) => html`<${EntryFigure} entry=${entry} />`)}</div>
    ${items.nearest[item].length > 0 &&
    html`<h3>Most similar items</h3><${ItemGrid} list=${items.nearest[item]} />`}
  `;
}

function ItemDialog({ item }) {
  const dialog = useRef();
  const heading = useRef();
  useLayoutEffect(() => {
    if (item === undefined) return dialog.current.close();
    if (!dialog.current.open) dialog.current.showModal();
    heading.current.focus();
    dialog.current.scrollTop = 0;
  }, [item]);
  const cancel = (event) => {
    event.preventDefault();
    closeItem();
  };
  const onBackdrop = (event) => event.target === dialog.current && closeItem();
  return html`<dialog ref=${dialog} aria-labelledby="item-id" onCancel=${cancel} onClick=${onBackdrop}>
    ${item !== undefined &&
    html`<div>
      <div class="heading">
        <h2 id="item-id" ref=${heading} tabindex="-1"><bdi class="id">${items.id[item]}</bdi></h2>
        <button onClick=${closeItem}>Close</button>
      </div>
      <${ItemDetails} key=${item} item=${item} />
    </div>`}
  </dialog>`;
}
