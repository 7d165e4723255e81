// Painting the map, and finding items on it. Points are in CSS pixels.

const MAP_MARGIN = 34;
const images = new Map();
// Groups take turns, so that each gets its share of the pictures on the map.
const picturedInTurns = ORDERS.typical.sort([...pictured]);

class MapCanvas {
  tiles = new Map(); // the items that are painted as pictures, each with its width and height

  constructor(canvas) {
    this.canvas = canvas;
  }

  measure() {
    ({ clientWidth: this.width, clientHeight: this.height } = this.canvas);
    this.tileSide = this.width < 600 ? 40 : 52;
  }

  pointOf(item, transform = state.mapTransform) {
    return transform.apply([
      MAP_MARGIN + items.x[item] * (this.width - 2 * MAP_MARGIN),
      MAP_MARGIN + items.y[item] * (this.height - 2 * MAP_MARGIN),
    ]);
  }

  within([x0, y0] = [0, 0], [x1, y1] = [this.width, this.height]) {
    return allItems.filter((item) => {
      const [x, y] = this.pointOf(item);
      return (x - x0) * (x - x1) <= 0 && (y - y0) * (y - y1) <= 0;
    });
  }

  /** The item for which `cost(dx, dy, item)` from `point` is lowest, and below `limit`. */
  closest([x, y], cost, limit = Infinity, among = allItems) {
    let best;
    for (const item of among) {
      const [itemX, itemY] = this.pointOf(item);
      const value = cost(itemX - x, itemY - y, item);
      if (value < limit) [best, limit] = [item, value];
    }
    return best;
  }

  /** The picture under the point, or else the nearest dot within a fingertip's reach. */
  at(point) {
    const isUnder = (dx, dy, item) => {
      const [width, height] = this.tiles.get(item);
      return Math.max(Math.abs(dx) / width, Math.abs(dy) / height);
    };
    const toDot = (dx, dy, item) => (this.tiles.has(item) ? Infinity : Math.hypot(dx, dy));
    return this.closest(point, isUnder, 0.5, this.tiles.keys()) ?? this.closest(point, toDot, 22);
  }

  /** The next item that lies roughly in this direction. Items on one spot follow in order. */
  beside(from, [right, down]) {
    return this.closest(this.pointOf(from), (dx, dy, item) => {
      const ahead = dx * right + dy * down || (1e-9 * (item - from)) * (right + down);
      return ahead > 0 ? ahead + 2 * Math.abs(dx * down - dy * right) : Infinity;
    });
  }

  repaint(marks = this.marks) {
    this.marks = marks;
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      this.paint(this.marks);
    });
  }

  paint({ current, box }) {
    const { canvas, width, height } = this;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    const ink = getComputedStyle(canvas).color;
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.paintDots(pen);
    this.paintTiles(pen);
    [pen.globalAlpha, pen.strokeStyle, pen.lineWidth] = [1, ink, 2];
    if (current !== undefined) {
      const [x, y] = this.pointOf(current);
      const half = this.tiles.has(current) ? this.tileSide / 2 + 4 : 9;
      pen.strokeRect(x - half, y - half, 2 * half, 2 * half);
    }
    pen.setLineDash([5, 4]);
    if (box) pen.strokeRect(...box[0], box[1][0] - box[0][0], box[1][1] - box[0][1]);
  }

  isVisible([x, y]) {
    return x > 0 && y > 0 && x < this.width && y < this.height;
  }

  opacityOf(item) {
    return !state.selected.size || state.selected.has(item) ? 1 : 0.2;
  }

  paintDots(pen) {
    const radius = Math.min(6, Math.max(1, (160 * state.mapTransform.k) / Math.sqrt(allItems.length)));
    for (const group of filledGroups) {
      pen.fillStyle = colourOf(group);
      for (const item of members[group]) {
        const point = this.pointOf(item);
        if (!this.isVisible(point)) continue;
        pen.globalAlpha = this.opacityOf(item);
        // Tiny squares look like dots, and are many times quicker to paint.
        if (radius < 2) pen.fillRect(point[0] - radius, point[1] - radius, 2 * radius, 2 * radius);
        else {
          pen.beginPath();
          pen.arc(...point, radius, 0, 2 * Math.PI);
          pen.fill();
        }
      }
    }
  }

  /** As many pictures as fit without covering each other. */
  paintTiles(pen) {
    const side = this.tileSide;
    const room = side * (allItems.length > 400 ? 1.5 : 1.05);
    const taken = [];
    this.tiles.clear();
    for (const item of picturedInTurns) {
      const [x, y] = this.pointOf(item);
      const overlaps = ([otherX, otherY]) => Math.abs(otherX - x) < room && Math.abs(otherY - y) < room;
      if (!this.isVisible([x, y]) || taken.some(overlaps)) continue;
      taken.push([x, y]);
      const image = this.imageOf(item);
      if (!image.naturalWidth) continue;
      const scale = (side - 4) / Math.max(image.naturalWidth, image.naturalHeight);
      const [w, h] = [image.naturalWidth * scale, image.naturalHeight * scale];
      this.tiles.set(item, [w + 4, h + 4]);
      [pen.globalAlpha, pen.fillStyle] = [this.opacityOf(item), colourOf(items.group[item])];
      pen.fillRect(x - w / 2 - 2, y - h / 2 - 2, w + 4, h + 4);
      pen.drawImage(image, x - w / 2, y - h / 2, w, h);
    }
  }

  imageOf(item) {
    if (!images.has(item)) {
      images.set(item, Object.assign(new Image(), { src: imageAddress(thumbnails[coverOf(item)]) }));
    }
    images.get(item).onload = () => this.repaint();
    return images.get(item);
  }
}
