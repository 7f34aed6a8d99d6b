// The histogram of one panel's greedy value over 1,000 seeds, with the panel's own run marked.

import { prepareCanvas } from "./canvas.js";
import { MUTED_COLOR, OPTIMAL_COLOR, SUBOPTIMAL_COLOR, TEXT_COLOR, getLearnerColor } from "./colors.js";
import { createElement } from "./dom.js";
import { formatCount, formatInteger, formatNumber, formatPercent } from "./format.js";
import { store } from "./store.js";

export function createHistogramDetail(index) {
  const { panels, done, seed_count: seedCount } = store.histogram;
  const batch = panels[index];
  const formatFraction = (count) => formatPercent(count, batch.completed_count);
  const { episodes, steps } = batch.budget;
  const progress = done ? "" : `${formatInteger(batch.completed_count)} of `;
  const title = [
    createElement("b", progress + formatCount(seedCount, "seed")),
    ` after ${episodes ? formatCount(episodes, "episode") : formatCount(steps, "step")}`,
  ];
  if (!batch.completed_count) return [createElement("p", title)];
  const tags = [
    createElement("span.tag.good", `${formatFraction(batch.optimal_count)} optimal`),
    " ",
    createElement("span.tag.bad", `${formatFraction(batch.trapped_count)} trapped`),
  ];
  const canvas = createElement("canvas", { role: "img", ariaLabel: "The greedy values of all seeds" });
  const rankText =
    `${formatFraction(batch.worse_count)} did worse than this run, ` +
    `${formatFraction(batch.equal_count)} the same, ${formatFraction(batch.better_count)} better.`;
  return [
    createElement("p.title-row", createElement("span", title), createElement("span", tags)),
    createElement("div.canvas-container", canvas),
    createElement("p", rankText, batch.config_changed ? " They had the current set-up from the start." : ""),
  ];
}

export function drawHistogram(canvas, index) {
  const { panels } = store.histogram;
  const [low, high] = store.histogram.value_range;
  const batch = panels[index];
  const { context, width, height, rem, drawText, drawLine } = prepareCanvas(canvas);
  const hasInfiniteBin = panels.some((other) => other.infinite_count);
  const [left, right] = [(hasInfiniteBin ? 2.6 : 0.4) * rem, width - 0.4 * rem];
  const [top, bottom, fontSize] = [1.1 * rem, height - 1.2 * rem, 0.85 * rem];
  const binCount = batch.bin_counts.length;
  const binWidth = (right - left) / binCount;
  const maxFraction = Math.max(
    ...panels.map((other) => Math.max(...other.bin_counts, other.infinite_count) / (other.completed_count || 1)),
  );

  function drawBar(x, count, color) {
    const barHeight = count && Math.max(((bottom - top) * count) / batch.completed_count / maxFraction, 2);
    context.fillStyle = color;
    context.fillRect(x + 0.5, bottom - barHeight, binWidth - 1, barHeight);
    return barHeight;
  }

  const color = getLearnerColor(index);
  const barHeights = batch.bin_counts.map((count, bin) => drawBar(left + bin * binWidth, count, color));
  const infiniteBarHeight = drawBar(0.4 * rem, batch.infinite_count, SUBOPTIMAL_COLOR);
  drawLine([left, bottom + 0.5], [right, bottom + 0.5], MUTED_COLOR);
  const labelY = bottom + 0.7 * rem;
  if (hasInfiniteBin) drawText("−∞", 0.3 * rem, labelY, fontSize, MUTED_COLOR, "left");
  drawText(formatNumber(low, 3), left, labelY, fontSize, MUTED_COLOR, "left");
  drawText("greedy value", (left + right) / 2 - rem, labelY, fontSize, MUTED_COLOR);
  drawText(`best ${formatNumber(high, 3)}`, right, labelY, fontSize, OPTIMAL_COLOR, "right", 700);

  const position = Math.floor(((batch.panel_value - low) / (high - low)) * binCount);
  const bin = Math.min(Math.max(position, 0), binCount - 1);
  const [x, barHeight] =
    batch.panel_value === null
      ? [0.4 * rem + binWidth / 2, infiniteBarHeight]
      : [left + (bin + 0.5) * binWidth, barHeights[bin]];
  const y = bottom - barHeight - 0.55 * rem;
  const [labelOffset, align] = x > width / 2 ? [-0.6, "right"] : [0.6, "left"];
  drawText("▼", x, y, fontSize, TEXT_COLOR);
  drawText("this run", x + labelOffset * rem, y, fontSize, TEXT_COLOR, align, 700);
}
