// One item, in a dialog over whichever tab is open.

const fileAddress = (entry) =>
  fileOf(entry) && report.folder !== null
    ? `./${report.folder}/${fileOf(entry)}`.split("/").map(encodeURIComponent).join("/")
    : undefined;

function FileName({ entry }) {
  const [path, address] = [fileOf(entry), fileAddress(entry)];
  if (!address) return path && html`<bdi class="file">${path}</bdi>`;
  return html`<a class="file" href=${address} target="_blank" rel="noopener"><bdi>${path}</bdi></a>`;
}

/** Enlarged, it shows the file itself if the browser can reach and read it. */
function Picture({ entry }) {
  const [isLarge, setLarge] = useState(false);
  const [hasFailed, setFailed] = useState(false);
  const alt = `${viewOf(entry)} of ${items.id[entries.item[entry]]}`;
  const original = isLarge && !hasFailed && fileAddress(entry);
  return html`<button class="picture" aria-expanded=${isLarge} aria-label=${`Enlarge ${alt}`}
    onClick=${() => setLarge(!isLarge)}>
    ${original
      ? html`<img class="thumbnail" src=${original} alt=${alt} onError=${() => setFailed(true)} />`
      : html`<${Thumbnail} entry=${entry} alt=${alt} />`}
  </button>`;
}

function EntryFigure({ entry }) {
  const [isSuspect, table] = [misfiledEntries.has(entry), tableOf(viewOf(entry))];
  const isPicture = report.picture_views[entries.view[entry]];
  const caption = html`<figcaption>
    ${isSuspect && html`<span class="badge">Misfiled?</span>`}
    ${!(report.poses && fileOf(entry) && /^view\d+$/.test(viewOf(entry))) && html`<b>${viewOf(entry)}</b>`}
    <${FileName} entry=${entry} />
  </figcaption>`;
  const content = table
    ? html`<${Values} item=${entries.item[entry]} table=${table} />`
    : html`<p class="text" dir="auto">${textOf(entry)}</p>`;
  return html`<figure class=${isSuspect ? "suspect" : ""}>
    ${isPicture ? [html`<${Picture} entry=${entry} />`, caption] : [caption, content]}
  </figure>`;
}

function ItemDetails({ item }) {
  const group = items.group[item];
  const suspect = suspects.get(item);
  const familiarity = items.familiarity?.[item];
  const facts = [
    ["Group", html`<a href=${addressOf({ tab: "items", group })}><${GroupTitle} group=${group} /></a>`],
    ["Confidence", percent(confidenceOf(item))],
    ["Moved from", isMoved(item) && html`<bdi>${titleOf(foundGroups[item])}</bdi>`],
    ["The data suggests", isDisputed(item) && html`<${GroupTitle} group=${disputed.get(item)} />`],
    ["Like the training data", familiarity != null && (isUnfamiliar(item) ? "No" : "Yes")],
    ["Your label", items.label?.[item]],
    ["Missing", missingViews(item).join(", ")],
  ].filter(([, value]) => value);
  return html`
    <div class="summary">
      <dl class="facts">
        ${facts.map(([term, value]) => html`<div><dt>${term}</dt><dd>${value}</dd></div>`)}
      </dl>
      <${MoveTo} list=${[item]} />
      ${edits.moves.at(-1)?.list.includes(item) && html`<button onClick=${undo}>Undo</button>`}
    </div>
    ${suspect &&
    html`<p class="notice">
      ${entriesOf(item).length > 2
        ? `The marked ${viewWord} does not fit the others. It`
        : `These two ${viewWord}s do not fit each other. The marked one`}
      ${" "}may belong to <${ItemButton} item=${suspect.belongsTo} />.
    </p>`}
    <div class="views">${entriesOf(item).map((entry) => html`<${EntryFigure} entry=${entry} />`)}</div>
    ${items.nearest[item].length > 0 &&
    html`<h3>Most similar items</h3><${ItemGrid} list=${items.nearest[item]} ticks=${false} />`}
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
