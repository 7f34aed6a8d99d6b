// The entry point. It opens the URL's set-up, the world passed to `glie lab`, or the first lesson.

import { pollPrecompilation, requestJson } from "./api.js";
import { resetSession, runHistogram, setMode, showError } from "./commands.js";
import "./panels.js";
import "./gap-curve.js";
import "./editor.js";
import "./lessons.js";
import "./keyboard.js";
import "./export.js";
import { getElement, setPressedButton } from "./dom.js";
import { parsePermalink } from "./permalink.js";
import { runUntilEpisode } from "./playback.js";
import { store, subscribe } from "./store.js";

const DEFAULT_HISTOGRAM_EPISODES = 100; // the budget if no step has been taken yet

async function openLocation() {
  const { initial_setup: initialSetup, lessons } = store.menu;
  const fallback = initialSetup ? { setup: initialSetup } : { setup: lessons[0].setup, lesson: lessons[0] };
  try {
    const { setup, lesson } = parsePermalink() ?? fallback;
    await resetSession(setup, lesson);
  } catch (error) {
    await resetSession(fallback.setup, fallback.lesson);
    const reason = error.status ? error.message : "it is corrupt or truncated.";
    throw new Error(`This link cannot be restored: ${reason}`);
  }
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showError(event.reason);
});
addEventListener("hashchange", openLocation);
getElement("error").onclick = ({ target }) => (target.hidden = true);
getElement("modes").onclick = ({ target }) => target.value && setMode(target.value);
getElement("histogram").onclick = async () => {
  const hasTrained = store.panels.every(({ steps }) => steps);
  if (hasTrained || (await runUntilEpisode(DEFAULT_HISTOGRAM_EPISODES))) await runHistogram();
};
getElement("enlarge").onclick = ({ target }) =>
  (target.ariaPressed = String(document.body.classList.toggle("enlarged")));
getElement("help").onclick = () => getElement("help-dialog").showModal();
subscribe(() => {
  document.body.inert = false;
  setPressedButton(getElement("modes"), store.mode);
  document.body.classList.toggle("plan-mode", store.mode === "plan");
});

pollPrecompilation();
requestJson("menu").then((menu) => {
  store.menu = menu;
  return openLocation();
});
