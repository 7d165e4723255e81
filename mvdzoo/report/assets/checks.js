// What deserves a second look.

const leastSureFirst = (filter) => ORDERS.confidence.sort([...filter.items]);
const checks = () => [
  {
    name: "misfiled",
    title: `${viewWord === "view" ? "Views" : "Pictures"} that may be misfiled`,
    lead: `Each marked ${viewWord} fits its item badly. The most suspect comes first.`,
    list: [...suspects.keys()],
    show: (list) => html`<ol class="misfiled">${list.map((item) => html`<${Misfiled} item=${item} />`)}</ol>`,
    size: 12,
  },
  {
    name: "disputed",
    title: "Hints that the data disagrees with",
    lead: "They stay where you put them, but they are more like the items of another group.",
    list: FILTERS.disputed.items,
    note: (item) => html`<${GroupTitle} group=${items.group[item]} />, but like <bdi>${titleOf(disputed.get(item))}</bdi>`,
  },
  {
    name: "unfamiliar",
    title: "Unfamiliar items",
    lead: "These are unlike anything the model was trained on, so their groups may be wrong.",
    list: leastSureFirst(FILTERS.unfamiliar),
  },
  {
    name: "doubtful",
    title: "Doubtful items",
    lead: `The model is less than ${percent(report.doubtful_below)} sure of their groups.`,
    list: leastSureFirst(FILTERS.doubtful),
    note: (item) => html`<${GroupTitle} group=${items.group[item]} />, ${percent(items.confidence[item])} sure`,
  },
  {
    name: "incomplete",
    title: "Items with a missing view",
    lead: "They were grouped by the views that they have.",
    list: FILTERS.incomplete.items,
    note: (item) => `No ${missingViews(item).join(", ")}`,
  },
].filter(({ list }) => list.length);
const countToCheck = () => allItems.filter((item) => warningsOf(item).length).length;

function Misfiled({ item }) {
  const { entry, belongsTo } = suspects.get(item);
  const others = (owner) =>
    entriesOf(owner).filter((other) => !misfiledEntries.has(other) && thumbnails[other]).slice(0, 2);
  const side = (title, owner) =>
    html`<${ItemButton} item=${owner} class="side">
      <small>${title}</small>
      <bdi class="id">${items.id[owner]}</bdi>
      ${!hasThumbnails && html`<small><${GroupTitle} group=${items.group[owner]} /></small>`}
      <span>${others(owner).map((other) => html`<${Thumbnail} entry=${other} />`)}</span>
    <//>`;
  return html`<li class="card">
    <${EntryFigure} entry=${entry} />
    ${side("Filed under", item)} ${side("May belong to", belongsTo)}
  </li>`;
}

function Check({ name, title, lead, list, note, show, size = 48 }) {
  return html`<section id=${name}>
    <div class="heading">
      <h2>${title} <span class="tally">${number(list.length)}</span></h2>
      <${CsvButton} name=${name} list=${list} />
    </div>
    <p class="lead">${lead}</p>
    <${Paged} list=${list} size=${size} label=${title}>
      ${show ?? ((some) => html`<${ItemGrid} list=${some} note=${note} />`)}
    <//>
  </section>`;
}

function ChecksTab() {
  const [toCheck, listed] = useMemo(() => [countToCheck(), checks()], [edits.moves]);
  return html`
    ${!toCheck &&
    html`<section>
      <h2>Nothing looks wrong</h2>
      <p class="lead">
        No item is doubtful${items.familiarity && " or unfamiliar"}${report.flags_misfiled &&
        `, and no ${viewWord} looks misfiled`}.
      </p>
    </section>`}
    ${toCheck > 0 && report.flags_misfiled && !suspects.size &&
    html`<p class="lead">No ${viewWord} looks misfiled.</p>`}
    ${listed.map((check) => html`<${Check} key=${check.name} ...${check} />`)}
    ${report.notes.length > 0 &&
    html`<section id="notes">
      <h2>Notes from reading the data</h2>
      <${Paged} list=${report.notes} size=${100} label="notes">
        ${(notes) => html`<ul class="card notes">${notes.map((note) => html`<li>${note}</li>`)}</ul>`}
      <//>
    </section>`}
  `;
}
