// The chart of each learner's exact suboptimality gap, by episode.

import { prepareCanvas } from "./canvas.js";
import { GRIDLINE_COLOR, MUTED_COLOR, getLearnerColor } from "./colors.js";
import { getElement } from "./dom.js";
import { formatCompact, formatNumber } from "./format.js";
import { renderOnChange, store, subscribe, updateStore } from "./store.js";

// Each point is [episode, greedy gap, behaviour gap].
const [GREEDY_COLUMN, BEHAVIOUR_COLUMN] = [1, 2];

const canvas = getElement("curve");
const logScaleInput = getElement("log-scale");

/** Round `value` up to 1, 2 or 5 times a power of ten. */
function roundUpToTickInterval(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value * 0.999);
}

/** Return the y limit. It follows the recent gaps, since early ones can be thousands of times larger. */
function computeMaxGap() {
  const medians = store.panels.flatMap(({ gap_curve: curve }) =>
    [GREEDY_COLUMN, BEHAVIOUR_COLUMN].map((column) => {
      const recentGaps = curve
        .slice(Math.floor(curve.length * 0.7))
        .map((point) => point[column])
        .filter((gap) => gap !== null);
      return recentGaps.sort((a, b) => a - b)[recentGaps.length >> 1] ?? 0;
    }),
  );
  const magnitudes = store.world.optimal_q.map((row) => 0.7 * Math.abs(Math.max(...row)));
  const valueScale = Math.max(Math.abs(store.world.optimal_value), ...magnitudes) || 1;
  return 1.4 * Math.min(Math.max(valueScale, ...medians), 20 * valueScale);
}

/** Return the contiguous runs that satisfy `predicate`. Each repeats its first point, so one is visible. */
function findSegments(points, predicate) {
  const segments = [];
  points.forEach((point, i) => {
    if (!predicate(point)) return;
    if (i === 0 || !predicate(points[i - 1])) segments.push([point]);
    segments.at(-1).push(point);
  });
  return segments;
}

function drawGapCurves() {
  const { context, width, height, rem, drawText, drawLine, drawPolyline } = prepareCanvas(canvas);
  const [left, right, top, bottom] = [2.5 * rem, width - 0.9 * rem, 1.4 * rem, height - 1.3 * rem];
  const [fontSize, isLogScale, maxGap] = [0.85 * rem, logScaleInput.checked, computeMaxGap()];
  const maxEpisode = Math.max(10, ...store.panels.map((panel) => panel.episodes));
  const toX = (episode) =>
    left +
    (right - left) * (isLogScale ? Math.log(Math.max(episode, 1)) / Math.log(maxEpisode) : episode / maxEpisode);
  const toY = (gap) => bottom - ((bottom - top) * Math.max(gap, 0)) / maxGap;
  const isInRange = (gap) => gap !== null && gap <= maxGap;

  drawText("more", left - 0.4 * rem, top - 0.6 * rem, fontSize, MUTED_COLOR, "right");
  const gapInterval = roundUpToTickInterval(maxGap / Math.min(Math.max((bottom - top) / rem / 1.6, 2.5), 7));
  for (let gap = 0; gap <= maxGap * 0.96; gap += gapInterval) {
    drawLine([left, toY(gap)], [right, toY(gap)], gap ? GRIDLINE_COLOR : MUTED_COLOR);
    const label = gap >= 1e4 ? formatCompact(gap) : formatNumber(gap, 3);
    drawText(label, left - 0.4 * rem, toY(gap), fontSize, MUTED_COLOR, "right");
  }
  const getNextTick = (tick) =>
    isLogScale ? tick * (maxEpisode > 1e6 ? 100 : 10) : tick + roundUpToTickInterval(maxEpisode / 5);
  for (let tick = isLogScale ? 1 : 0; tick <= maxEpisode; tick = getNextTick(tick))
    drawText(formatCompact(tick), toX(tick), bottom + 0.8 * rem, fontSize, MUTED_COLOR);

  store.panels.forEach(({ gap_curve: curve, config_change_episodes: changeEpisodes }, index) => {
    const color = getLearnerColor(index);
    for (const x of changeEpisodes.map(toX)) drawLine([x, top], [x, bottom], "#f5b80099");
    // Each line is thinner than the one beneath it, so that coinciding lines all stay visible.
    const depth = store.panels.length - 1 - index;
    const lineWidth = (0.14 + 0.09 * depth) * rem;
    const overflowY = top - (0.35 + 0.33 * depth) * rem;
    const toPosition = (point, column) => [
      toX(point[0]),
      isInRange(point[column]) ? toY(point[column]) : overflowY,
    ];

    function drawSegments(column, inRange, width, dashes) {
      for (const segment of findSegments(curve, (point) => isInRange(point[column]) === inRange)) {
        const positions = segment.map((point) => toPosition(point, column));
        drawPolyline(positions, color, width, dashes);
      }
    }

    drawSegments(BEHAVIOUR_COLUMN, true, 0.09 * rem, [0.22 * rem, 0.27 * rem]);
    drawSegments(GREEDY_COLUMN, true, lineWidth);
    drawSegments(GREEDY_COLUMN, false, 0.2 * rem);
    context.beginPath();
    context.arc(...toPosition(curve.at(-1), GREEDY_COLUMN), lineWidth / 2 + 0.16 * rem, 0, 2 * Math.PI);
    context.fillStyle = color;
    context.fill();
  });
  getElement("optimum").textContent = `optimum ${formatNumber(store.world.optimal_value)}`;
}

logScaleInput.onchange = () => updateStore();
new ResizeObserver(() => updateStore()).observe(canvas);
subscribe(
  renderOnChange(
    () => [store.panels, logScaleInput.checked, canvas.clientWidth, canvas.clientHeight],
    drawGapCurves,
  ),
);
