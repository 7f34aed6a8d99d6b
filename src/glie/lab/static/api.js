// The HTTP client. Commands are sent one at a time, in order, to this tab's session.

import { getElement } from "./dom.js";
import { store } from "./store.js";

const BUSY_DELAY_MS = 500;
const POLL_INTERVAL_MS = 500;
const HTTP_GONE = 410;

let tabId = null;
let queue = Promise.resolve();
let pendingCount = 0;
let precompilationStatus = "";

export async function requestJson(path, body) {
  const postOptions = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${path}`, body ? postOptions : {}).catch(() => {
    throw new Error(
      "The lab’s server is not responding. Start `glie lab` again, then reload: the URL keeps your set-up.",
    );
  });
  if (response.ok) return response.json();
  const { error } = await response
    .json()
    .catch(() => ({ error: `the server responded with ${response.status} ${response.statusText}.` }));
  throw Object.assign(new Error(error), { status: response.status });
}

/** Enqueue a command. `body` may be a function, which is called just before the command is sent. */
export function sendCommand(command, body = {}) {
  pendingCount += 1;
  document.body.ariaBusy = "true";
  const result = queue.then(() => postCommand(command, typeof body === "function" ? body() : body));
  queue = result.catch(() => {}).then(() => (document.body.ariaBusy = String(--pendingCount > 0)));
  return result;
}

async function postCommand(command, body) {
  const status = getElement("status");
  const busyTimer = setTimeout(
    () => (status.textContent = body.setup ? "Compiling, the first time only…" : "Working…"),
    BUSY_DELAY_MS,
  );
  try {
    return await (tabId ? requestJson(`tabs/${tabId}/${command}`, body) : openTab(body.setup));
  } catch (error) {
    if (error.status !== HTTP_GONE) throw error;
    const frame = await openTab(body.setup);
    if (command === "reset") return frame;
    throw Object.assign(new Error("This tab’s session has expired, so its run starts over."), { frame });
  } finally {
    clearTimeout(busyTimer);
    status.textContent = precompilationStatus;
  }
}

async function openTab(setup = store.setup) {
  const frame = await requestJson("tabs", { setup });
  tabId = frame.tab;
  return frame;
}

/** Display the rule that the server is compiling in the background, until it has finished. */
export async function pollPrecompilation() {
  const { current_task: task } = await requestJson("precompilation");
  getElement("status").textContent = precompilationStatus = task ? `Compiling ${task}…` : "";
  if (task) setTimeout(pollPrecompilation, POLL_INTERVAL_MS);
}
