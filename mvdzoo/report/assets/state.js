// What the user is looking at. The place is in the address, so Back and reloading work.

const { h, render, useEffect, useLayoutEffect, useMemo, useRef, useState } = vendor;
const html = vendor.htm.bind(h);

const state = {
  place: readPlace(),
  saved: undefined, // "names" or "hints", until the next edit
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

let addressAtFirstClick;

/** Where the first click of two opened something, the second would hit whatever is there now. */
function ignoreSecondClick(event) {
  if (event.detail < 2) addressAtFirstClick = location.hash;
  else if (location.hash !== addressAtFirstClick) {
    event.preventDefault();
    event.stopPropagation();
  }
}
