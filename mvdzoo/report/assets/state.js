// All that the user has chosen. The place is in the address, so Back and reloading work.

const { h, render, useEffect, useLayoutEffect, useMemo, useRef, useState } = vendor;
const html = vendor.htm.bind(h);
const STORAGE_KEY = `mvdzoo names ${groups.key}`;

const state = {
  place: readPlace(),
  names: rememberedNames() ?? groups.names.map((name, group) => (name === `${group}` ? "" : name)),
  selected: new Set(),
  selecting: false,
  mapTransform: vendor.zoomIdentity,
  sliderGroup: 0,
  sliders: {},
};

function update(changes) {
  Object.assign(state, changes);
  render(h(App), document.getElementById("app"));
}

function readPlace() {
  return { tab: "groups", ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

function addressOf(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => `${value ?? ""}`))}`;
}

/** Change part of the place, adding nothing to the browser's history. */
function refine(changes) {
  update({ place: { ...state.place, page: "", ...changes } });
  history.replaceState(history.state, "", addressOf(state.place));
}

function go(place) {
  history.pushState({ cameFromPage: true }, "", addressOf(place));
  arrive();
}

function arrive() {
  update({ place: readPlace() });
}

/** A number from the address, if it is a row of `list`. */
const rowIn = (list, text) => (/^\d+$/.test(text) && +text < list.length ? +text : undefined);

function openItem(item) {
  if (rowIn(allItems, state.place.item) === undefined) go({ ...state.place, item });
  else refine({ item, page: state.place.page });
}

function closeItem() {
  if (history.state?.cameFromPage) history.back();
  else refine({ item: "", page: state.place.page });
}

const nameOf = (group) => state.names[group].trim() || `${group}`;
const titleOf = (group) => (nameOf(group) === `${group}` ? `Group ${group}` : nameOf(group));

function rename(group, name) {
  update({ names: state.names.map((old, other) => (other === group ? name : old)) });
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(state.names));
  } catch {
    // A browser may refuse storage to a local file. The names then last until the page closes.
  }
}

function rememberedNames() {
  try {
    return JSON.parse(localStorage.getItem(STORAGE_KEY));
  } catch {
    return null;
  }
}
