// The export dialog: commands that reproduce each panel's run, the world file, and the link.

import { sendCommand } from "./api.js";
import { cancelTask } from "./commands.js";
import { createElement, getElement } from "./dom.js";
import { buildPermalink } from "./permalink.js";

async function copyToClipboard(button, text) {
  await navigator.clipboard.writeText(text);
  button.dataset.label ??= button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

function createCommandRow(command) {
  const onclick = ({ target }) => copyToClipboard(target, command);
  return createElement("p", createElement("code", command), createElement("button", { onclick }, "Copy"));
}

async function openExportDialog() {
  cancelTask();
  const { filename, toml, commands, needs_file, config_changed } = await sendCommand("export");
  const description = config_changed
    ? "The set-up was changed during this run. Each command runs the current set-up from the start, for as long as its panel has run."
    : "Each command reproduces one panel’s run exactly. Add --seeds 1000 to run more seeds.";
  getElement("export-note").textContent =
    description + (needs_file ? ` Download ${filename} first, and run them in its directory.` : "");
  getElement("commands").replaceChildren(...commands.map(createCommandRow));
  getElement("toml").textContent = toml;
  const downloadLink = getElement("download");
  URL.revokeObjectURL(downloadLink.href);
  const href = URL.createObjectURL(new Blob([toml], { type: "application/toml" }));
  Object.assign(downloadLink, { href, download: filename, textContent: `Download ${filename}` });
  getElement("export-dialog").showModal();
}

getElement("export").onclick = openExportDialog;
getElement("copy-link").onclick = ({ target }) => copyToClipboard(target, buildPermalink());
