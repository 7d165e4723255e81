// The frame around the tabs.

const TABS = [
  { tab: "groups", title: "Groups", content: GroupsTab },
  { tab: "items", title: "Items", content: ItemsTab },
  { tab: "check", title: "Check", content: ChecksTab },
  report.tables.length && { tab: "markers", title: "Markers", content: MarkersTab },
  items.x && { tab: "map", title: "Map", content: MapTab },
  report.drawing && { tab: "drawing", title: "Drawing", content: DrawingTab },
  { tab: "about", title: "About", content: AboutTab },
].filter(Boolean);

function SearchBox() {
  // A new search is among all items, whichever group is open.
  const onInput = ({ target: { value: q } }) =>
    state.place.q ? refine({ q }) : go({ tab: "items", q, layout: state.place.layout });
  return html`<div role="search">
    <input type="search" autocomplete="off" aria-label="Search by name, file or group"
      placeholder="Search by name, file or group" value=${state.place.q ?? ""} onInput=${onInput} />
  </div>`;
}

function Notices() {
  const unfamiliar = FILTERS.unfamiliar.items.length / allItems.length;
  return html`
    ${report.total > allItems.length &&
    html`<p class="notice">
      This report covers ${number(allItems.length)} of the ${number(report.total)} items, taken evenly.
    </p>`}
    ${unfamiliar >= 0.25 &&
    html`<p class="notice">
      ${percent(unfamiliar)} of these items are unlike what the model was trained on, so do not trust
      their groups. <code>mvdzoo fit</code> trains a model on your own data.
    </p>`}
  `;
}

function App() {
  const open = TABS.find(({ tab }) => tab === state.place.tab) ?? TABS[0];
  useLayoutEffect(() => void scrollTo(0, 0), [open, state.place.group]);
  const toCheck = useMemo(countToCheck, [edits.moves]);
  const link = ({ tab, title }) =>
    html`<a href=${addressOf({ tab })} aria-current=${tab === open.tab ? "page" : undefined}>
      ${title}${tab === "check" && toCheck > 0 && html` <span class="tally">${number(toCheck)}</span>`}
    </a>`;
  const summary = [
    count(allItems.length, "item"),
    viewWord === "picture" ? count(report.pictures, "picture") : count(report.views.length, "view"),
    count(filledGroups.length, "group"),
  ];
  return html`
    <header>
      <div>
        <h1><bdi>${report.title}</bdi></h1>
        <p>${summary.join(" · ")}</p>
      </div>
      <${SearchBox} />
    </header>
    <nav class="tabs" aria-label="Sections"><div>${TABS.map(link)}</div></nav>
    <main>
      ${open.tab === "groups" && html`<${Notices} />`}
      <${open.content} />
      ${open.tab !== "map" && html`<${Bar} />`}
    </main>
    <${ItemDialog} item=${rowIn(allItems, state.place.item)} />
  `;
}

function refresh() {
  recallEdits();
  arrive();
}

addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("popstate", arrive);
addEventListener("storage", refresh);
// A page that Back restores has missed the other tabs' edits.
addEventListener("pageshow", (event) => event.persisted && refresh());
refresh();
