// The frame around the tabs.

const TABS = [
  { tab: "groups", title: "Groups", content: GroupsTab },
  { tab: "items", title: "Items", content: ItemsTab },
  { tab: "check", title: "Check", content: ChecksTab, tally: toCheck },
  items.x && { tab: "map", title: "Map", content: MapTab },
  report.drawing && { tab: "drawing", title: "Drawing", content: DrawingTab },
  { tab: "about", title: "About", content: AboutTab },
].filter(Boolean);

function SearchBox() {
  const onInput = ({ target: { value: q } }) =>
    state.place.tab === "items" ? refine({ q }) : go({ tab: "items", q });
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
  const link = ({ tab, title, tally }) =>
    html`<a href=${addressOf({ tab })} aria-current=${tab === open.tab ? "page" : undefined}>
      ${title}${tally > 0 && html` <span class="tally">${number(tally)}</span>`}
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
    </main>
    <${ItemDialog} item=${rowIn(allItems, state.place.item)} />
  `;
}

addEventListener("popstate", arrive);
arrive();
