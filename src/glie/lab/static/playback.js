// Playback controls: step, play and rewind, from one step a second up to full speed.

import { cancelTask, resetSession, runCommand, updatePlan } from "./commands.js";
import { getElement, setPressedButton } from "./dom.js";
import { formatCount } from "./format.js";
import { store, subscribe, updateStore } from "./store.js";

const SPEEDS = [
  ...[1, 3, 10, 30, 100, 300].map((rate) => ({ unit: "step", rate })),
  ...[30, 100, 1_000, 10_000].map((rate) => ({ unit: "episode", rate })),
  { unit: "step", rate: Infinity },
];
const FRAME_SECONDS = 0.025; // the training time limit of one request
const MAX_COUNT_PER_REQUEST = 1e9;
const STEP_ANIMATION_MS = 130;
const MAX_BACKWARD_PASS_MS = 6_000;

const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
let seekTarget = null; // the latest slider position while a seek is in flight

const getSpeed = () => SPEEDS[getElement("speed").value];
const waitForFrame = () => new Promise(requestAnimationFrame);
const isPlanMode = () => store.mode === "plan";

/** Clear the selection, because an inspected cell's table would hide the update. */
const clearInspectedCell = () => store.brush || updateStore({ selectedCell: null });

/** Call `onFrame` with the progress from 0 to 1, until it ends, `signal` aborts or the panels change. */
async function runAnimation(durationMs, signal, onFrame) {
  const [startTime, panels] = [performance.now(), store.panels];
  let progress = 0;
  while (progress < 1 && !reducedMotion.matches && !signal.aborted && panels === store.panels) {
    onFrame(progress);
    await waitForFrame();
    progress = (performance.now() - startTime) / durationMs;
  }
  if (!signal.aborted) updateStore({ stepProgress: 1, backwardPassRow: Infinity });
}

async function animateBackwardPass(signal) {
  const rowCount = Math.max(...store.panels.map((panel) => panel.last_update?.backward_pass?.rows.length ?? 0));
  if (!rowCount) return;
  await runAnimation(Math.min(450 * rowCount, MAX_BACKWARD_PASS_MS), signal, (progress) =>
    updateStore({ backwardPassRow: Math.floor(progress * rowCount) }),
  );
}

async function runAnimatedStep(signal, durationMs) {
  await runCommand("advance", { steps: 1 });
  await runAnimation(durationMs, signal, (stepProgress) => updateStore({ stepProgress }));
  await animateBackwardPass(signal);
}

async function stepForward() {
  const signal = cancelTask();
  if (isPlanMode()) return updatePlan(store.planStep + 1);
  clearInspectedCell();
  await runAnimatedStep(signal, STEP_ANIMATION_MS);
}

export async function runEpisode() {
  const signal = cancelTask();
  clearInspectedCell();
  await runCommand("advance", { episodes: 1 });
  animateBackwardPass(signal);
}

async function stepBack() {
  cancelTask();
  await (isPlanMode() ? updatePlan(store.planStep - 1) : runCommand("step_back"));
}

async function resetPlayback() {
  cancelTask();
  await (isPlanMode() ? updatePlan(0) : resetSession(store.setup, store.lesson));
}

async function togglePlayback() {
  const wasPlaying = store.isPlaying;
  const signal = cancelTask();
  if (wasPlaying) return;
  updateStore({ isPlaying: true });
  let backlog = 1; // the steps or episodes that are due at the selected rate
  let previousTime = performance.now();
  while (!signal.aborted) {
    const { unit, rate } = getSpeed();
    const count = Math.min(Math.floor(backlog), MAX_COUNT_PER_REQUEST);
    backlog = count === MAX_COUNT_PER_REQUEST ? 0 : backlog - count;
    if (count && isPlanMode()) {
      await updatePlan(store.planStep + count);
      if (store.planStep === store.plan.last_step) cancelTask();
    } else if (count && unit === "step" && rate <= 10) {
      await runAnimatedStep(signal, Math.min(STEP_ANIMATION_MS, 500 / rate));
    } else if (count) {
      await runCommand("advance", { [`${unit}s`]: count, seconds: FRAME_SECONDS * (rate === Infinity ? 2 : 1) });
    }
    await waitForFrame();
    const time = performance.now();
    backlog += (rate * Math.min(Math.max(time - previousTime, 1), 200)) / 1000;
    previousTime = time;
  }
}

/** Train up to `lastEpisode`, accelerating so that the start is visible. Return whether it completed. */
export async function runUntilEpisode(lastEpisode) {
  const signal = cancelTask();
  updateStore({ isPlaying: true });
  const getMinEpisodes = () => Math.min(...store.panels.map((panel) => panel.episodes));
  while (!signal.aborted && getMinEpisodes() < lastEpisode) {
    const growthFactor = reducedMotion.matches ? lastEpisode : 1.12;
    const until = Math.min(lastEpisode, Math.ceil(getMinEpisodes() * growthFactor) + 1);
    await runCommand("advance", { until, seconds: FRAME_SECONDS });
    await waitForFrame();
  }
  if (signal.aborted) return false;
  cancelTask();
  return true;
}

export function changeSpeed(increment) {
  getElement("speed").stepUp(increment);
  updateStore();
}

/** Seek to `index`. While a request is in flight, only the latest position is kept. */
async function seekTimeline(index) {
  cancelTask();
  const isSeeking = seekTarget !== null;
  seekTarget = index;
  if (isSeeking) return;
  try {
    let sentIndex = null;
    while (sentIndex !== seekTarget) {
      sentIndex = seekTarget;
      await (isPlanMode() ? updatePlan(sentIndex) : runCommand("seek", { checkpoint_index: sentIndex }));
    }
  } finally {
    seekTarget = null;
  }
}

getElement("step").onclick = stepForward;
getElement("episode").onclick = runEpisode;
getElement("back").onclick = stepBack;
getElement("reset").onclick = resetPlayback;
getElement("play").onclick = togglePlayback;
Object.assign(getElement("speed"), { max: SPEEDS.length - 1, oninput: () => updateStore() });
getElement("timeline").oninput = ({ target }) => seekTimeline(target.valueAsNumber);
getElement("views").onclick = ({ target }) => target.value && updateStore({ view: target.value });
getElement("overlay").onchange = ({ target }) => updateStore({ showsOptimal: target.checked });

subscribe(() => {
  const { unit, rate } = getSpeed();
  const speedText = rate === Infinity ? "full speed" : `${formatCount(rate, isPlanMode() ? "step" : unit)}/s`;
  getElement("speed-text").textContent = getElement("speed").ariaValueText = speedText;
  getElement("play").textContent = store.isPlaying ? "Pause" : "Play";
  const [value, max] = isPlanMode()
    ? [store.planStep, store.plan?.last_step ?? 0]
    : [store.checkpointIndex, store.checkpointCount - 1];
  if (seekTarget === null) Object.assign(getElement("timeline"), { max, value });
  setPressedButton(getElement("views"), store.view);
});
