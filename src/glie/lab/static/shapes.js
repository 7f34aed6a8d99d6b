// The shapes within a cell, and the minimum cell sizes at which they are drawn.

/** [dx, dy] of each action. */
export const DIRECTIONS = [
  [0, -1],
  [0, 1],
  [-1, 0],
  [1, 0],
];
export const ALL_ACTIONS = 0b1111; // the bitmask when all actions tie, for which no arrow is drawn

// In CSS pixels.
export const MIN_SIZE_FOR_Q_LABELS = 42;
export const MIN_SIZE_FOR_V_LABEL = 26;
export const MIN_SIZE_FOR_TRIANGLES = 18;

export const hasAction = (bitmask, action) => Boolean(bitmask & (1 << action));
export const hasTie = (bitmask) => Boolean(bitmask & (bitmask - 1));

/** Add to `path` the quarter of the cell centred on [x, y] that `action` points to. */
export function addTriangle(path, [x, y], cellSize, action) {
  const [dx, dy] = DIRECTIONS[action].map((component) => (component * cellSize) / 2);
  path.moveTo(x, y);
  path.lineTo(x + dx + dy, y + dy + dx);
  path.lineTo(x + dx - dy, y + dy - dx);
  path.lineTo(x, y);
}

export function drawCellOutline({ context, cellSize }, [x, y], color, relativeWidth, dashes = []) {
  const lineWidth = Math.max(cellSize * relativeWidth, 1.5);
  const side = cellSize - lineWidth;
  Object.assign(context, { strokeStyle: color, lineWidth });
  context.setLineDash(dashes);
  context.strokeRect(x - side / 2, y - side / 2, side, side);
  context.setLineDash([]);
}

/** Add to `path` an arrow from [x, y] for each action in `bitmask`. */
export function addArrows(path, [x, y], bitmask, length) {
  const [tailLength, headSize] = hasTie(bitmask) ? [0, length * 0.3] : [length * 0.9, length * 0.62];
  DIRECTIONS.forEach(([dx, dy], action) => {
    if (!hasAction(bitmask, action)) return;
    const [tipX, tipY] = [x + dx * length, y + dy * length];
    path.moveTo(x - dx * tailLength, y - dy * tailLength);
    path.lineTo(tipX, tipY);
    path.moveTo(tipX - headSize * (dx + dy), tipY - headSize * (dy + dx));
    path.lineTo(tipX, tipY);
    path.lineTo(tipX - headSize * (dx - dy), tipY - headSize * (dy - dx));
  });
}
