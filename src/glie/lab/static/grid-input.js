// Selecting and painting cells, by pointer or by keyboard.

import { editSetup, updatePlan } from "./commands.js";
import { getCellAtPointer } from "./grid-renderer.js";
import { getGridShape, store, updateStore } from "./store.js";

const KEY_OFFSETS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function paintCell([row, column]) {
  const { brush } = store;
  editSetup(({ world }) => {
    if (world.map[row]?.[column]) world.map[row] = [...world.map[row]].with(column, brush).join("");
  });
}

function selectCell(selectedCell) {
  updateStore({ selectedCell });
  updatePlan();
}

/** Return the cells after `start` up to `end`, since a fast pointer skips cells between events. */
function interpolateCells(start, end) {
  const count = Math.max(...end.map((value, axis) => Math.abs(value - start[axis])));
  return Array.from({ length: count }, (_, i) =>
    start.map((value, axis) => Math.round(value + ((end[axis] - value) * (i + 1)) / count)),
  );
}

export function attachGridInput(canvas) {
  let lastPaintedCell = null;
  canvas.onpointerdown = (event) => {
    const cell = getCellAtPointer(canvas, event);
    lastPaintedCell = store.brush && event.button === 0 ? cell : null;
    if (lastPaintedCell) paintCell(cell);
    else selectCell(String(cell) === String(store.selectedCell) ? null : cell);
  };
  canvas.onpointermove = (event) => {
    const cell = event.buttons === 1 && lastPaintedCell ? getCellAtPointer(canvas, event) : null;
    if (cell) interpolateCells(lastPaintedCell, cell).forEach(paintCell);
    lastPaintedCell = cell;
  };
  canvas.onkeydown = (event) => {
    if (event.key in KEY_OFFSETS) {
      const cell = store.selectedCell ?? store.world.state_cells[store.panels[0].agent_state];
      const [offset, shape] = [KEY_OFFSETS[event.key], getGridShape()];
      selectCell(cell.map((index, axis) => Math.min(Math.max(index + offset[axis], 0), shape[axis] - 1)));
    } else if (event.key === "Enter" && store.brush && store.selectedCell) paintCell(store.selectedCell);
    else return;
    event.preventDefault();
  };
}
