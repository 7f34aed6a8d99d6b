// Commands behind the controls. The server does all the learning; these store its responses.

import { sendCommand } from "./api.js";
import { getElement } from "./dom.js";
import { savePermalink } from "./permalink.js";
import { getStateAt, store, updateStore } from "./store.js";

let taskController = new AbortController();
const pendingEdits = [];

/** Abort any playback, animation or histogram. Return the abort signal for the next task. */
export function cancelTask() {
  taskController.abort();
  taskController = new AbortController();
  getElement("error").hidden = true;
  updateStore({ isPlaying: false, backwardPassRow: Infinity, stepProgress: 1 });
  return taskController.signal;
}

export function showError(error) {
  cancelTask();
  if (error.frame) applyFrame(error.frame);
  // A new `setup` object makes the input fields revert to the server's values.
  updateStore({ setup: store.setup && { ...store.setup } });
  Object.assign(getElement("error"), { textContent: error.message, hidden: false });
}

const splitIntoRows = (values, width) =>
  Array.from({ length: values.length / width }, (_, row) => values.slice(row * width, (row + 1) * width));

function applyFrame(frame) {
  const { panels, setup = store.setup, world = store.world } = frame;
  for (const panel of panels)
    for (const name of ["q", "visits"]) panel[name] = splitIntoRows(panel[name], world.action_labels.length);
  updateStore({
    panels,
    setup,
    world,
    checkpointIndex: frame.checkpoint_index,
    checkpointCount: frame.checkpoint_count,
    histogram: null,
    backwardPassRow: Infinity,
  });
  if (frame.setup) savePermalink();
}

/** Send a command that responds with a frame, and display that frame. */
export async function runCommand(command, body) {
  applyFrame(await sendCommand(command, body));
}

export async function resetSession(setup, lesson = null) {
  cancelTask();
  const frame = await sendCommand("reset", { setup });
  updateStore({ lesson, pageIndex: 0, planStep: 0, selectedCell: null, plan: null });
  applyFrame(frame);
  await updatePlan();
}

/** Apply `edit` to a copy of the set-up, and send it. Edits queued behind a request are batched. */
export async function editSetup(edit) {
  getElement("error").hidden = true;
  if (pendingEdits.push(edit) > 1) return;
  await runCommand("configure", () => {
    const setup = structuredClone(store.setup);
    for (const applyEdit of pendingEdits.splice(0)) applyEdit(setup);
    return { setup };
  });
  await updatePlan();
}

export async function updatePlan(step = store.planStep) {
  if (store.mode !== "plan") return;
  store.planStep = Math.max(step, 0);
  const plan = await sendCommand("plan", () => ({ step: store.planStep, state: getBackupState() }));
  updateStore({ plan, planStep: Math.min(store.planStep, plan.last_step) });
}

function getBackupState() {
  const selectedState = getStateAt(store.selectedCell);
  return selectedState < 0 ? store.panels[0].agent_state : selectedState;
}

export async function setMode(mode) {
  cancelTask();
  updateStore({ mode, plan: null });
  await updatePlan();
}

/** Train the histogram's seeds, one time slice per request. Return whether all have finished. */
export async function runHistogram() {
  const signal = cancelTask();
  updateStore({ selectedCell: null });
  // An edit clears the histogram, which also ends this loop.
  for (let resume = false; !signal.aborted && (!resume || store.histogram?.done === false); resume = true)
    updateStore({ histogram: await sendCommand("histogram", { resume }) });
  return Boolean(store.histogram?.done);
}
