// The map's controls, for mouse, touch and keyboard.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function useMap(canvas) {
  const [map, setMap] = useState();
  useLayoutEffect(() => {
    const made = new MapCanvas(canvas.current);
    const surface = vendor.select(canvas.current);
    const zoom = vendor.zoom().scaleExtent([1, 400]).clickDistance(6);
    zoom.filter((event) => event.type === "wheel" || !(state.selecting || event.shiftKey || event.button));
    zoom.on("zoom", ({ transform }) => {
      state.mapTransform = transform;
      made.repaint();
    });
    made.move = (how, ...amounts) => surface.call(zoom[how], ...amounts);
    const fit = () => {
      made.measure();
      zoom.translateExtent([[0, 0], [made.width, made.height]]);
      made.repaint(made.marks ?? {});
    };
    fit();
    surface.call(zoom).on("dblclick.zoom", null).call(zoom.transform, state.mapTransform);
    const observer = new ResizeObserver(fit);
    observer.observe(canvas.current);
    setMap(made);
    return () => observer.disconnect();
  }, []);
  return map;
}

function MapTab() {
  const canvas = useRef();
  const map = useMap(canvas);
  const box = useRef();
  const [current, setCurrent] = useState();
  const selected = useMemo(() => [...state.selected], [state.selected]);
  useLayoutEffect(() => map?.repaint({ current }), [map, current, selected, edits.moves]);

  const pointer = (event) => vendor.pointer(event, canvas.current);
  const isSelecting = (event) => state.selecting || event.shiftKey;
  const onPointerDown = (event) => {
    if (!isSelecting(event) || event.button) return;
    box.current = [pointer(event), pointer(event)];
    canvas.current.setPointerCapture(event.pointerId);
  };
  const onPointerMove = (event) => {
    if (box.current) {
      box.current[1] = pointer(event);
      map.repaint({ current, box: box.current });
    } else if (!event.buttons) setCurrent(map.at(pointer(event)));
  };
  const dropBox = () => {
    box.current = undefined;
    map.repaint({ current });
  };
  const onPointerUp = () => {
    if (!box.current) return;
    const [start, end] = box.current;
    dropBox();
    if (Math.hypot(start[0] - end[0], start[1] - end[1]) > 6) selectAlso(map.within(start, end));
    else if (map.at(end) !== undefined) toggleSelected([map.at(end)]);
  };
  const onClick = (event) => {
    const item = map.at(pointer(event));
    if (item !== undefined && !isSelecting(event)) openItem(item);
  };

  const zoomBy = (factor, around) =>
    map.move("scaleBy", factor, around === undefined ? undefined : map.pointOf(around));
  const step = (direction) => {
    const next =
      current === undefined
        ? map.closest([map.width / 2, map.height / 2], (dx, dy) => Math.hypot(dx, dy))
        : (map.beside(current, direction) ?? current);
    if (!map.isVisible(map.pointOf(next))) map.move("translateTo", ...map.pointOf(next, vendor.zoomIdentity));
    setCurrent(next);
  };
  const reset = () => map.move("transform", vendor.zoomIdentity);
  const onKeyDown = (event) => {
    const action = {
      "+": () => zoomBy(2, current),
      "=": () => zoomBy(2, current),
      "-": () => zoomBy(0.5, current),
      0: reset,
      Enter: () => current !== undefined && openItem(current),
      " ": () => current !== undefined && toggleSelected([current]),
      Escape: () => update({ selected: new Set() }),
    }[event.key] ?? (ARROWS[event.key] && (() => step(ARROWS[event.key])));
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };

  const key = (group) =>
    html`<button class="chip" aria-pressed=${isSelected(members[group])}
      onClick=${() => toggleSelected(members[group])}>
      <${GroupTitle} group=${group} />
    </button>`;
  return html`
    <h2>Map</h2>
    <p class="lead" id="map-help">
      Similar items lie close together, and colours are groups.${" "}
      ${state.selecting ? "Pick items, or drag over an area." : "Pick an item to open it."}
      <span class="keys">
        ${" "}Keys: arrows move, Enter opens, Space selects, + and − zoom. Shift and drag selects an area.
      </span>
    </p>
    <div class="controls tools">
      <button aria-label="Zoom in" onClick=${() => zoomBy(2)}>+</button>
      <button aria-label="Zoom out" onClick=${() => zoomBy(0.5)}>−</button>
      <button onClick=${reset}>Reset</button>
      <button aria-pressed=${state.selecting} onClick=${() => update({ selecting: !state.selecting })}>
        Select
      </button>
      <button onClick=${() => selectAlso(map.within())} aria-label="Select all in view">Select all</button>
    </div>
    <div class="card map">
      <canvas ref=${canvas} tabindex="0" role="application" aria-label="Map of the items"
        aria-describedby="map-help" class=${state.selecting ? "selecting" : ""}
        onPointerCancel=${dropBox}
        ...${{ onPointerDown, onPointerMove, onPointerUp, onClick, onKeyDown }} />
      <p role="status">
        ${current !== undefined &&
        html`<bdi class="id">${items.id[current]}</bdi> <${GroupTitle} group=${items.group[current]} />
          ${state.selected.has(current) && ", selected"}`}
      </p>
    </div>
    <${Bar} />
    <div class="controls chips" role="group" aria-label="Select a group">${filledGroups.map(key)}</div>
    ${selected.length > 0 &&
    html`<section id="selected">
      <${Paged} list=${selected} size=${48} label="selected items">
        ${(list) => html`<${ItemGrid} list=${list} />`}
      <//>
    </section>`}
  `;
}
