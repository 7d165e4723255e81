// Pieces that several tabs share.

const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
// Rounded down, so that nothing short of certain reads as 100%.
const percent = (share) => `${Math.floor(100 * share + 1e-6)}%`;

function Thumbnail({ entry, alt = "" }) {
  return thumbnails[entry]
    ? html`<img class="thumbnail" src=${imageAddress(thumbnails[entry])} alt=${alt} />`
    : hasThumbnails &&
        html`<span class="thumbnail absent">
          ${textOf(entry).slice(0, 80) || (tableOf(viewOf(entry)) ? "Numbers" : "No thumbnail")}
        </span>`;
}

const Dot = ({ group }) => html`<i class="dot" style=${{ background: colourOf(group) }} />`;
const GroupTitle = ({ group }) => html`<${Dot} group=${group} /><bdi>${titleOf(group)}</bdi>`;
const Warnings = ({ item }) => [
  isMoved(item) && html`<span class="badge moved">Moved</span>`,
  warningsOf(item).map((warning) => html`<span class="badge">${warning}</span>`),
];

const Tick = ({ item }) =>
  html`<label class="tick">
    <input type="checkbox" autocomplete="off" aria-label=${`Select ${items.id[item]}`}
      checked=${state.selected.has(item)} onChange=${() => toggleSelected([item])} />
  </label>`;

const ItemButton = ({ item, children, ...rest }) =>
  html`<button class="link" onClick=${() => openItem(item)} ...${rest}>
    ${children ?? html`<bdi class="id">${items.id[item]}</bdi>`}
  </button>`;

function ItemCard({ item, note }) {
  return html`<${ItemButton} item=${item} class="card item">
    <${Thumbnail} entry=${coverOf(item)} />
    <bdi class="id">${items.id[item]}</bdi>
    <small>${note ?? html`<${GroupTitle} group=${items.group[item]} />`}</small>
    <span class="badges"><${Warnings} item=${item} /></span>
  <//>`;
}

function ItemGrid({ list, note, ticks = true }) {
  const cell = (item) =>
    html`<li key=${item}>
      <${ItemCard} item=${item} note=${note?.(item)} />${ticks && html`<${Tick} item=${item} />`}
    </li>`;
  return html`<ul class="grid">${list.map(cell)}</ul>`;
}

const CsvButton = ({ name, list }) =>
  html`<button disabled=${!list.length} onClick=${() => saveTable(name, list)}>Download CSV</button>`;

/** `options` are pairs of value and title. */
function Choice({ label, value, options, onChange }) {
  return html`<label class="choice">
    <span>${label}</span>
    <select autocomplete="off" value=${value} onChange=${(event) => onChange(event.target.value)}>
      ${options.map(([option, title]) => html`<option value=${option}>${title}</option>`)}
    </select>
  </label>`;
}

/** Shows `list` through `children`, a page at a time. The caller may keep the page's number. */
function Paged({ list, size, label, children, ...kept }) {
  const [ownPage, setOwnPage] = useState(0);
  const top = useRef();
  const pages = range(Math.ceil(list.length / size));
  const page = rowIn(pages, kept.page ?? Math.min(ownPage, pages.length - 1)) ?? 0;
  const turn = (to) => {
    (kept.onTurn ?? setOwnPage)(to);
    top.current.focus({ preventScroll: true });
    top.current.scrollIntoView();
  };
  const span = (p) => `${number(p * size + 1)}–${number(Math.min(list.length, (p + 1) * size))}`;
  return html`<div ref=${top} class="paged" tabindex="-1">
    ${children(list.slice(page * size, (page + 1) * size))}
    ${pages.length > 1 &&
    html`<nav class="pager" aria-label=${`Pages of ${label}`}>
      <button disabled=${page === 0} onClick=${() => turn(page - 1)}>Previous</button>
      <select aria-label="Page" autocomplete="off" value=${page} onChange=${(e) => turn(+e.target.value)}>
        ${pages.map((p) => html`<option value=${p}>${span(p)}</option>`)}
      </select>
      <button disabled=${page === pages.length - 1} onClick=${() => turn(page + 1)}>Next</button>
    </nav>`}
  </div>`;
}
