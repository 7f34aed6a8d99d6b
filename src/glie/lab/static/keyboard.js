// Keyboard shortcuts. A key that the focused control handles is left to that control.

import { setMode } from "./commands.js";
import { getElement } from "./dom.js";
import { advanceLesson } from "./lessons.js";
import { changeSpeed } from "./playback.js";
import { store, updateStore } from "./store.js";

const BUTTON_ID_BY_KEY = {
  " ": "play",
  p: "play",
  arrowright: "step",
  s: "step",
  arrowleft: "back",
  b: "back",
  e: "episode",
  r: "reset",
  o: "overlay",
  t: "histogram",
  x: "export",
  f: "enlarge",
  "?": "help",
};

const HANDLER_BY_KEY = {
  "+": () => changeSpeed(1),
  "=": () => changeSpeed(1),
  "-": () => changeSpeed(-1),
  n: advanceLesson,
  m: () => setMode(store.mode === "plan" ? "learn" : "plan"),
  g: () => document.querySelector(".grid").focus(),
  v() {
    const views = [...getElement("views").children].map((button) => button.value);
    updateStore({ view: views[(views.indexOf(store.view) + 1) % views.length] });
  },
};

function isHandledByTarget({ target, key }) {
  if (target.matches("input[type=text], input[type=number], select")) return true;
  if (key === " ") return target.matches("button, a, input[type=checkbox]");
  return key.startsWith("Arrow") && target.matches("input[type=range], .detail");
}

// Blur a control after pointer input, so that Space toggles playback instead of activating it again.
let isPointerInput = false;
addEventListener("pointerdown", () => (isPointerInput = true));
addEventListener("click", ({ target }) => isPointerInput && target.closest("button")?.blur());
addEventListener(
  "change",
  ({ target }) => isPointerInput && target.matches("select, [type=range], [type=checkbox]") && target.blur(),
);

addEventListener("keydown", (event) => {
  isPointerInput = false;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!store.world || document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") {
    event.target.blur();
    getElement("error").hidden = true;
    return updateStore({ selectedCell: null, brush: "" });
  }
  if (isHandledByTarget(event)) return;
  // With a non-Latin layout or an input method, such as Korean, use the physical key code.
  const isAscii = /^[ -~]+$/.test(event.key) && event.key !== "Process";
  const key = (isAscii ? event.key : event.code.replace("Key", "")).toLowerCase();
  const button = /^\d$/.test(key) ? getElement("brushes").children[key] : getElement(BUTTON_ID_BY_KEY[key]);
  if (button?.offsetParent) button.click();
  else if (HANDLER_BY_KEY[key]) HANDLER_BY_KEY[key]();
  else return;
  event.preventDefault();
});
