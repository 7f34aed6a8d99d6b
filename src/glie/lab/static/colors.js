// The palette. Blue and orange are distinguishable with any common colour vision deficiency.

export const TEXT_COLOR = "#1b2430";
export const MUTED_COLOR = "#566273";
export const GRIDLINE_COLOR = "#d5dbe3";
export const HIGHLIGHT_COLOR = "#f5b800";
export const OPTIMAL_COLOR = "#19a55a";
export const SUBOPTIMAL_COLOR = "#c62828";
export const CELL_COLORS = {
  floor: "#ffffff",
  wall: "#465063",
  start: "#e6eaf0",
  goal: "#17794a",
  hazard: "#8c1d18",
  cliff: "#5d4037",
};

const createColorRamp = (endRgb) =>
  Array.from(
    { length: 65 },
    (_, i) => `rgb(${endRgb.map((channel) => Math.round(255 + ((channel - 255) * i) / 64))})`,
  );
const POSITIVE_RAMP = createColorRamp([74, 158, 218]);
const NEGATIVE_RAMP = createColorRamp([240, 140, 50]);

/** Return the colour of `value` on a scale to ±`limit`. Every nonzero value has a visible tint. */
export function getValueColor(value, limit) {
  if (value === 0) return POSITIVE_RAMP[0];
  if (value === null) return NEGATIVE_RAMP[64];
  const ramp = value > 0 ? POSITIVE_RAMP : NEGATIVE_RAMP;
  return ramp[Math.round(9 + 55 * Math.min(Math.abs(value) / limit, 1) ** 0.6)];
}

export const getLearnerColor = (index) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--learner-${index}`);

/** Return the key in `CELL_COLORS` for a map symbol. */
export function getCellType(symbol, legend) {
  const cell = legend[symbol];
  if (cell) return cell.restart ? "cliff" : cell.kind;
  return { "#": "wall", S: "start" }[symbol] ?? "floor";
}
