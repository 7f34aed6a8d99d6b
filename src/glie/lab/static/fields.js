// Input fields, each bound to one value of the set-up.

import { editSetup } from "./commands.js";
import { createElement } from "./dom.js";
import { store } from "./store.js";

const getterByInput = new WeakMap();

/** Create a labelled input that displays `getValue(setup)` and calls `setValue(setup, value)`. */
export function createField({ label, tooltip, type = "number", getValue, setValue }) {
  const input = createElement("input", {
    type,
    step: "any",
    value: getValue(store.setup),
    spellcheck: false,
    autocomplete: "off",
  });
  input.oninput = () => input.classList.add("editing");
  input.onchange = () => {
    const value = type === "number" ? input.valueAsNumber : input.value;
    editSetup((setup) => setValue(setup, value));
    input.classList.remove("editing");
  };
  getterByInput.set(input, getValue);
  return createElement("label", { title: tooltip }, label, input);
}

/** Create a field for the property `key` of the object `getOwner(setup)`. */
export const createPropertyField = (getOwner, key, label, tooltip, type) =>
  createField({
    label,
    tooltip,
    type,
    getValue: (setup) => getOwner(setup)?.[key],
    setValue: (setup, value) => (getOwner(setup)[key] = value),
  });

/** Display the server's values in every field that is not being edited. */
export function refreshFields() {
  for (const input of document.querySelectorAll("input:not(.editing)"))
    if (getterByInput.has(input)) input.value = getterByInput.get(input)(store.setup) ?? "";
}
