// The world editor: brushes, rewards, slip, γ and size.

import { CELL_COLORS, getCellType } from "./colors.js";
import { editSetup } from "./commands.js";
import { createElement, getElement, setPressedButton } from "./dom.js";
import { createField, createPropertyField, refreshFields } from "./fields.js";
import { renderOnChange, store, subscribe, updateStore } from "./store.js";

const DEFAULT_CELL_TYPES = { G: "goal", X: "hazard", C: "cliff", S: "start", "#": "wall", ".": "floor" };

const capitalizeWord = (word) => word[0].toUpperCase() + word.slice(1);
const getColumnCount = (world) => [...world.map[0]].length;
const resizeArray = (items, length, fill) => Array.from({ length }, (_, i) => items[i] ?? fill);

function getSymbolLabel(symbol, legend) {
  const cellType = getCellType(symbol, legend);
  return DEFAULT_CELL_TYPES[symbol] === cellType ? capitalizeWord(cellType) : symbol;
}

function resizeWorld(world, ...shape) {
  // Allow one more than the limit, so that the server's error message reports the limit.
  const [rowCount, columnCount] = shape.map((side) =>
    Math.min(Math.max(Math.round(side) || 1, 1), store.menu.limits.grid_side + 1),
  );
  world.map = resizeArray(world.map, rowCount, "").map((symbols) =>
    resizeArray([...symbols], columnCount, ".").join(""),
  );
  world.wind &&= resizeArray(world.wind, columnCount, 0);
}

function renderEditor() {
  const { legend } = store.setup.world;
  const symbols = [...new Set([".", "#", "S", ...Object.keys(legend)])];
  const brushes = symbols.map((value, i) => {
    const swatch = createElement("i");
    swatch.style.background = CELL_COLORS[getCellType(value, legend)];
    return createElement("button", { value, title: `Paint (${i + 1})` }, swatch, getSymbolLabel(value, legend));
  });
  getElement("brushes").replaceChildren(
    createElement("button", { value: "", title: "Select a cell to see its values (0)" }, "Inspect"),
    ...brushes,
  );
  if (!symbols.includes(store.brush)) updateStore({ brush: "" });

  const createWorldField = (key, label, tooltip) => createPropertyField(({ world }) => world, key, label, tooltip);
  const createRewardField = (symbol) =>
    createPropertyField(
      ({ world }) => world.legend[symbol],
      "reward",
      getSymbolLabel(symbol, legend),
      "The reward for entering such a cell",
    );
  getElement("fields").replaceChildren(
    ...Object.keys(legend).map(createRewardField),
    createWorldField("step_reward", "Step", "The reward for any other step"),
    createWorldField("slip", "Slip", "The probability of moving at right angles to the intended direction"),
    createWorldField("gamma", "γ", "The discount factor"),
    createField({
      label: "Rows",
      tooltip: "The height of the map",
      getValue: ({ world }) => world.map.length,
      setValue: ({ world }, value) => resizeWorld(world, value, getColumnCount(world)),
    }),
    createField({
      label: "Cols",
      tooltip: "The width of the map",
      getValue: ({ world }) => getColumnCount(world),
      setValue: ({ world }, value) => resizeWorld(world, world.map.length, value),
    }),
    createWorldField("max_steps", "Limit", "The step at which an episode is truncated"),
    createPropertyField((setup) => setup, "seed", "Seed", "The seed of every learner"),
  );
}

/** Return a string that changes when the legend's symbols or their cell types change. */
function getLegendSignature() {
  const { legend } = store.setup.world;
  return JSON.stringify(Object.keys(legend).map((symbol) => [symbol, getCellType(symbol, legend)]));
}

getElement("brushes").onclick = ({ target }) =>
  updateStore({ brush: target.closest("button")?.value ?? store.brush });
getElement("add-learner").onclick = () =>
  editSetup(({ learners }) => {
    const rule = Object.keys(store.menu.rules).find((name) => learners.every((other) => other.rule !== name));
    learners.push({ ...learners.at(-1), rule });
  });

subscribe(renderOnChange(() => [getLegendSignature()], renderEditor));
subscribe(renderOnChange(() => [store.setup], refreshFields));
subscribe(() => {
  setPressedButton(getElement("brushes"), store.brush);
  document.body.classList.toggle("painting", Boolean(store.brush));
  getElement("add-learner").disabled = store.setup.learners.length >= store.menu.limits.learner_count;
  getElement("notes").textContent = store.world.notes.join(" ");
});
