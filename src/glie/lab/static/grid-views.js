// Converts the server's tables to the views that `drawGrid` takes, and renders the colour key.

import { getLearnerColor, getValueColor } from "./colors.js";
import { createElement, getElement } from "./dom.js";
import { formatCellValue, formatCompact, formatNumber } from "./format.js";
import { ALL_ACTIONS } from "./shapes.js";
import { getStateAt, renderOnChange, store, subscribe } from "./store.js";

const TRAJECTORY_LENGTH = 12;
const VIEW_DESCRIPTIONS = {
  q: "Q of each action (±0: tiny). Arrows: greedy policy. Yellow: just updated. Dotted: trapped.",
  v: "The maximum Q of each cell. Arrows: the greedy policy. Dotted: trapped here.",
  visits: "Steps taken from each cell.",
  exact: "The exact Q* and the optimal policy: the answer, not what was learned.",
  plan: "The value of each cell. Yellow dot: changed by this step.",
  overlay: "Green side: an optimal action. Red corner: the arrow is not one.",
};

const reduceRows = (table, combine) => table.map((row) => row.reduce((a, b) => combine(a, b)));
const getNullableMax = (a, b) => (a === null ? b : b === null ? a : Math.max(a, b)); // null is −∞
const getMaxMagnitude = (values) => values.reduce((max, value) => Math.max(max, Math.abs(value)), 0) || 1;
const getStateVisits = (panel) => reduceRows(panel.visits, (a, b) => a + b);

/** Derive the scale from the exact values, so that colours are comparable across panels and time. */
function getColorLimit() {
  if (store.mode === "learn" && store.view === "visits")
    return getMaxMagnitude(store.panels.flatMap(getStateVisits));
  const optimalQ = store.world.optimal_q;
  const showsQ = store.mode === "learn" && store.view !== "v";
  return getMaxMagnitude(showsQ ? optimalQ.flat() : reduceRows(optimalQ, getNullableMax));
}

export function buildLearnerView(index) {
  const panel = store.panels[index];
  const baseView = { colorLimit: getColorLimit(), formatValue: formatCellValue };
  if (store.view === "exact")
    return { ...baseView, q: store.world.optimal_q, greedyActions: store.world.optimal_actions };

  // While the backward pass is animated, undo the updates that it has not yet reached.
  const update = panel.last_update;
  const remainingRows = update?.backward_pass?.rows.slice(store.backwardPassRow) ?? [];
  const [currentRow, ...pendingRows] = remainingRows;
  const q = [...panel.q];
  for (const row of pendingRows)
    if ("old_value" in row) q[row.state] = q[row.state].with(row.action, row.old_value);

  const values = {
    q: () => ({ q }),
    v: () => ({ v: reduceRows(q, Math.max) }),
    visits: () => ({ v: getStateVisits(panel), formatValue: formatCompact }),
  }[store.view]();
  const updatedPair = currentRow ?? update?.td_update;
  return {
    ...baseView,
    ...values,
    // The policy is improved only after the backward pass, so its arrows are hidden until then.
    greedyActions: currentRow ? panel.greedy_actions.map(() => ALL_ACTIONS) : panel.greedy_actions,
    agentState: currentRow?.state ?? panel.agent_state,
    previousState: currentRow ? undefined : update?.state,
    trajectory: currentRow
      ? remainingRows.map((row) => row.state).reverse()
      : panel.trajectory.slice(-TRAJECTORY_LENGTH),
    color: getLearnerColor(index),
    updatedPairs: updatedPair && values.q ? [[updatedPair.state, updatedPair.action]] : [],
    otherUpdatedPairs: values.q && update?.other_updates,
    trappedStates: panel.trapped_states.map((label) => getStateAt(label.split(","))),
  };
}

export function buildPlannerView(index) {
  const method = store.plan.methods[index];
  return {
    v: method.v,
    greedyActions: method.greedy_actions,
    changedStates: method.changed_states,
    colorLimit: getColorLimit(),
    formatValue: (value) =>
      Math.abs(value) < 1 || Math.abs(value) >= 1e4 ? formatCellValue(value) : formatNumber(value, 3),
  };
}

function renderColorKey() {
  const view = store.mode === "plan" ? "plan" : store.view;
  const high = getColorLimit();
  const low = view === "visits" ? 0 : -high;
  const colorStops = Array.from({ length: 21 }, (_, i) =>
    getValueColor((low * (20 - i) + high * i) / 20, high),
  );
  const colorbar = createElement("i");
  colorbar.style.background = `linear-gradient(to right, ${colorStops})`;
  getElement("color-key").replaceChildren(
    formatNumber(low, 3),
    colorbar,
    formatNumber(high, 3),
    createElement("span", VIEW_DESCRIPTIONS[store.showsOptimal ? "overlay" : view]),
  );
}

subscribe(renderOnChange(() => [store.mode, store.view, store.showsOptimal, getColorLimit()], renderColorKey));
