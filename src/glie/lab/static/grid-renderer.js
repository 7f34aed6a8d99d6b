// Renders one grid on a canvas, from a view with these properties:
//   q or v: the action values or state values
//   colorLimit, formatValue: the magnitude with the darkest colour, and the number formatter
//   greedyActions: each state's greedy actions, as a bitmask
//   updatedPairs, otherUpdatedPairs: [state, action] pairs with a thick or a thin outline
//   agentState, previousState, trajectory, color: the agent and its recent states
//   changedStates, trappedStates: states to mark

import { prepareCanvas } from "./canvas.js";
import {
  CELL_COLORS,
  GRIDLINE_COLOR,
  HIGHLIGHT_COLOR,
  MUTED_COLOR,
  OPTIMAL_COLOR,
  SUBOPTIMAL_COLOR,
  TEXT_COLOR,
  getCellType,
  getValueColor,
} from "./colors.js";
import { formatSigned } from "./format.js";
import {
  ALL_ACTIONS,
  DIRECTIONS,
  MIN_SIZE_FOR_Q_LABELS,
  MIN_SIZE_FOR_TRIANGLES,
  MIN_SIZE_FOR_V_LABEL,
  addArrows,
  addTriangle,
  drawCellOutline,
  hasAction,
  hasTie,
} from "./shapes.js";
import { getGridShape, store } from "./store.js";

function computeLayout({ clientWidth: width, clientHeight: height }) {
  const [rowCount, columnCount] = getGridShape();
  const heightInCells = rowCount + (store.setup.world.wind ? 0.5 : 0);
  const cellSize = Math.max(Math.floor(Math.min((width - 4) / columnCount, (height - 4) / heightInCells)), 1);
  const left = Math.round((width - cellSize * columnCount) / 2);
  const top = Math.round((height - cellSize * heightInCells) / 2);
  return { rowCount, columnCount, cellSize, left, top };
}

/** Return the [row, column] under a pointer event, or null. */
export function getCellAtPointer(canvas, { offsetX, offsetY }) {
  const { rowCount, columnCount, cellSize, left, top } = computeLayout(canvas);
  const [row, column] = [Math.floor((offsetY - top) / cellSize), Math.floor((offsetX - left) / cellSize)];
  return row >= 0 && row < rowCount && column >= 0 && column < columnCount ? [row, column] : null;
}

export function drawGrid(canvas, view) {
  const grid = { ...prepareCanvas(canvas), ...computeLayout(canvas) };
  const { left, top, cellSize } = grid;
  const { terminal, state_cells: stateCells } = store.world;
  grid.getCellCenter = ([row, column]) => [left + (column + 0.5) * cellSize, top + (row + 0.5) * cellSize];
  grid.getStateCenter = (state) => grid.getCellCenter(stateCells[state]);
  grid.nonterminalStates = [...terminal.keys()].filter((state) => !terminal[state]);
  drawValues(grid, view);
  if (view.trajectory) drawTrajectory(grid, view);
  drawMapSymbols(grid);
  drawGridlinesAndWind(grid);
  drawHighlights(grid, view);
  if (store.showsOptimal) drawOptimalActions(grid, view);
  drawPolicy(grid, view);
  drawValueLabels(grid, view);
  if (view.agentState !== undefined) drawAgent(grid, view);
  if (store.selectedCell)
    drawCellOutline(grid, grid.getCellCenter(store.selectedCell), TEXT_COLOR, 0.04, [5, 5]);
}

function drawValues({ context, cellSize, drawLine, getStateCenter, nonterminalStates }, { q, v, colorLimit }) {
  const half = cellSize / 2;
  for (const state of nonterminalStates) {
    const [x, y] = getStateCenter(state);
    if (q && cellSize >= MIN_SIZE_FOR_TRIANGLES) {
      q[state].forEach((value, action) => {
        if (value === 0) return;
        context.beginPath();
        addTriangle(context, [x, y], cellSize, action);
        context.fillStyle = getValueColor(value, colorLimit);
        context.fill();
      });
      if (cellSize < MIN_SIZE_FOR_V_LABEL) continue;
      for (const dy of [half, -half]) drawLine([x - half, y - dy], [x + half, y + dy], "#1b243014");
    } else {
      context.fillStyle = getValueColor(q ? Math.max(...q[state]) : v[state], colorLimit);
      context.fillRect(x - half, y - half, cellSize, cellSize);
    }
  }
}

function drawMapSymbols(grid) {
  const { context, drawText, cellSize, getCellCenter } = grid;
  const { map, legend } = store.setup.world;
  const hasLargeCells = cellSize >= MIN_SIZE_FOR_Q_LABELS;
  const drawBoldText = (text, x, y, size, color = "#fff") => drawText(text, x, y, size, color, "center", 700);
  map.forEach((symbols, row) =>
    [...symbols].forEach((symbol, column) => {
      if (symbol === "." && !legend[symbol]) return;
      const cellType = getCellType(symbol, legend);
      const [x, y] = getCellCenter([row, column]);
      if (cellType === "floor" || cellType === "start") {
        if (hasLargeCells)
          drawBoldText(symbol, x - cellSize * 0.38, y - cellSize * 0.36, cellSize * 0.2, TEXT_COLOR);
        else drawCellOutline(grid, [x, y], cellType === "start" ? TEXT_COLOR : MUTED_COLOR, 0.06);
        return;
      }
      context.fillStyle = CELL_COLORS[cellType];
      context.fillRect(x - cellSize / 2, y - cellSize / 2, cellSize, cellSize);
      if (cellType === "wall") return;
      if (cellSize < MIN_SIZE_FOR_V_LABEL) return drawBoldText(symbol, x, y, cellSize * 0.75);
      const reward = formatSigned(legend[symbol].reward);
      const fontSize = cellSize * Math.min(0.3, 1.4 / reward.length);
      drawBoldText(reward, x, hasLargeCells ? y + cellSize * 0.09 : y, fontSize);
      if (hasLargeCells) drawText(cellType, x, y - cellSize * 0.2, cellSize * 0.19, "#fff");
    }),
  );
}

function drawGridlinesAndWind({ drawLine, drawText, cellSize, left, top, rowCount, columnCount }) {
  const [right, bottom] = [left + columnCount * cellSize, top + rowCount * cellSize];
  const color = cellSize < MIN_SIZE_FOR_V_LABEL ? GRIDLINE_COLOR : "#8793a3";
  for (let y = top; y <= bottom; y += cellSize) drawLine([left, y + 0.5], [right, y + 0.5], color);
  for (let x = left; x <= right; x += cellSize) drawLine([x + 0.5, top], [x + 0.5, bottom], color);
  store.setup.world.wind?.forEach((strength, column) => {
    if (!strength) return;
    const text = `${strength > 0 ? "↑" : "↓"}${Math.abs(strength)}`;
    drawText(text, left + (column + 0.5) * cellSize, bottom + cellSize * 0.28, cellSize * 0.32, MUTED_COLOR);
  });
}

function drawHighlights(grid, view) {
  const { context, cellSize, getStateCenter } = grid;
  const { updatedPairs = [], otherUpdatedPairs = [], changedStates = [], trappedStates = [] } = view;
  for (const [x, y] of changedStates.map(getStateCenter)) {
    context.beginPath();
    context.arc(x + cellSize * 0.35, y + cellSize * 0.35, Math.max(cellSize * 0.07, 1.5), 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: HIGHLIGHT_COLOR, strokeStyle: TEXT_COLOR, lineWidth: cellSize / 80 });
    context.fill();
    context.stroke();
  }
  for (const state of trappedStates)
    drawCellOutline(grid, getStateCenter(state), SUBOPTIMAL_COLOR, 0.05, [0.1, cellSize * 0.1]);
  for (const [pairs, relativeWidth] of [
    [otherUpdatedPairs, 0.02],
    [updatedPairs, 0.05],
  ]) {
    context.beginPath();
    for (const [state, action] of pairs) addTriangle(context, getStateCenter(state), cellSize, action);
    context.strokeStyle = HIGHLIGHT_COLOR;
    context.lineWidth = Math.max(cellSize * relativeWidth, 1.2);
    context.stroke();
  }
}

const hasValueLabels = (cellSize, { q }) => cellSize >= (q ? MIN_SIZE_FOR_Q_LABELS : MIN_SIZE_FOR_V_LABEL);

function drawPolicy({ context, cellSize, getStateCenter, nonterminalStates }, view) {
  const hasLabels = hasValueLabels(cellSize, view);
  const length = cellSize * (!hasLabels ? 0.28 : view.q ? 0.105 : 0.16);
  const offsetY = hasLabels && !view.q ? cellSize * 0.19 : 0;
  context.beginPath();
  for (const state of nonterminalStates) {
    const [x, y] = getStateCenter(state);
    const actions = view.greedyActions[state];
    if (actions !== ALL_ACTIONS)
      addArrows(context, [x, y + offsetY], actions, length * (hasTie(actions) ? 1.3 : 1));
  }
  Object.assign(context, { strokeStyle: TEXT_COLOR, lineWidth: Math.max(cellSize * 0.034, 1.1) });
  context.stroke();
}

/** Draw a green bar for each optimal action, and a red corner where a greedy action is suboptimal. */
function drawOptimalActions({ context, cellSize, getStateCenter, nonterminalStates }, { greedyActions }) {
  const [bars, corners] = [new Path2D(), new Path2D()];
  const [barOffset, barHalfLength] = [cellSize * 0.468, cellSize * 0.2];
  for (const state of nonterminalStates) {
    const [x, y] = getStateCenter(state);
    const optimalActions = store.world.optimal_actions[state];
    DIRECTIONS.forEach(([dx, dy], action) => {
      if (!hasAction(optimalActions, action)) return;
      bars.moveTo(x + dx * barOffset + dy * barHalfLength, y + dy * barOffset + dx * barHalfLength);
      bars.lineTo(x + dx * barOffset - dy * barHalfLength, y + dy * barOffset - dx * barHalfLength);
    });
    if (greedyActions[state] & ~optimalActions && greedyActions[state] !== ALL_ACTIONS) {
      corners.moveTo(x + cellSize / 2, y - cellSize / 2);
      corners.lineTo(x + cellSize / 2, y - cellSize * 0.26);
      corners.lineTo(x + cellSize * 0.26, y - cellSize / 2);
    }
  }
  const lineWidth = Math.max(cellSize * 0.055, 1.5);
  Object.assign(context, { strokeStyle: OPTIMAL_COLOR, fillStyle: SUBOPTIMAL_COLOR, lineWidth });
  context.stroke(bars);
  context.fill(corners);
}

function drawValueLabels({ drawText, cellSize, getStateCenter, nonterminalStates }, view) {
  if (!hasValueLabels(cellSize, view)) return;
  const { q, v, greedyActions, formatValue } = view;
  const qFontSize = Math.min(Math.max(cellSize * 0.16, 9.5), cellSize * 0.21);
  for (const state of nonterminalStates) {
    const [x, y] = getStateCenter(state);
    if (!q) drawText(formatValue(v[state]), x, y - cellSize * 0.18, Math.max(cellSize * 0.25, 10), TEXT_COLOR);
    q?.[state].forEach((value, action) => {
      const [dx, dy] = DIRECTIONS[action];
      const isGreedy = greedyActions[state] !== ALL_ACTIONS && hasAction(greedyActions[state], action);
      const text = formatValue(value);
      drawText(
        text,
        x + dx * cellSize * 0.305,
        y + dy * cellSize * 0.33,
        qFontSize * (dx && text.length > 3 ? 0.9 : 1),
        value === 0 ? "#8793a3" : TEXT_COLOR,
        "center",
        isGreedy ? 700 : 400,
      );
    });
  }
}

function getAgentPosition({ getStateCenter }, { agentState, previousState }) {
  const start = getStateCenter(previousState ?? agentState);
  return getStateCenter(agentState).map((end, axis) => start[axis] + (end - start[axis]) * store.stepProgress);
}

function drawTrajectory(grid, view) {
  const { context, cellSize, drawPolyline, getStateCenter } = grid;
  const points = [...view.trajectory.slice(0, -1).map(getStateCenter), getAgentPosition(grid, view)];
  context.globalAlpha = cellSize < MIN_SIZE_FOR_Q_LABELS ? 0.4 : 0.13;
  drawPolyline(points, view.color, cellSize * 0.24);
  context.globalAlpha = 1;
}

/** Draw a ring, which leaves the arrow visible. In a terminal cell it is offset from the label. */
function drawAgent(grid, view) {
  const { context, cellSize } = grid;
  const [x, y] = getAgentPosition(grid, view);
  const hasLabels = cellSize >= MIN_SIZE_FOR_V_LABEL;
  const offset = store.world.terminal[view.agentState] && hasLabels ? cellSize * 0.33 * store.stepProgress : 0;
  const radius = cellSize * (!hasLabels ? 0.4 : offset ? 0.08 : 0.155);
  const ringWidth = cellSize * (hasLabels ? 0.05 : 0.4);
  context.beginPath();
  context.arc(x + offset, y + offset, radius, 0, 2 * Math.PI);
  for (const [strokeStyle, lineWidth] of [
    ["#fff", ringWidth + 2],
    [view.color, ringWidth],
  ]) {
    Object.assign(context, { strokeStyle, lineWidth });
    context.stroke();
  }
}
