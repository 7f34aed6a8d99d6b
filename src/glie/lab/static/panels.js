// The side-by-side panels: one per learner, or one per planning method.

import { editSetup } from "./commands.js";
import { createElement, getElement } from "./dom.js";
import {
  createBackupDetail,
  createCellDetail,
  createUpdateDetail,
  highlightBackwardPassRow,
} from "./explanations.js";
import { createPropertyField } from "./fields.js";
import { formatCount, formatNumber } from "./format.js";
import { attachGridInput } from "./grid-input.js";
import { drawGrid } from "./grid-renderer.js";
import { buildLearnerView, buildPlannerView } from "./grid-views.js";
import { createHistogramDetail, drawHistogram } from "./histogram.js";
import { getGridShape, getStateAt, renderOnChange, store, subscribe, updateStore } from "./store.js";

const PLANNER_TITLES = ["Value iteration", "Policy iteration"];
const SCHEDULE_TOOLTIP =
  "A number, or a schedule such as 1/k (episodes), 1/n^0.6 (visits) or linear:1:0.05:500episodes";
/** The label and the tooltip of each rule-specific setting. */
const SETTING_LABELS = {
  n: ["n", "Rewards in each return"],
  lam: ["λ", "The trace-decay parameter"],
  planning_steps: ["n", "Planning updates per step"],
};

const container = getElement("panels");
const resizeObserver = new ResizeObserver(() => updateStore());
let panelRenderers = [];

const getTitles = () =>
  store.mode === "plan" ? PLANNER_TITLES : store.setup.learners.map(({ rule }) => store.menu.rules[rule].title);

function createLearnerHeader(index) {
  const { learners } = store.setup;
  const options = Object.entries(store.menu.rules).map(([value, { title }]) =>
    createElement("option", { value }, title),
  );
  const ruleSelect = createElement("select", { ariaLabel: `Rule of learner ${index + 1}` }, options);
  ruleSelect.value = learners[index].rule;
  ruleSelect.onchange = () => editSetup((setup) => (setup.learners[index].rule = ruleSelect.value));
  const createSettingField = (...args) => createPropertyField((setup) => setup.learners[index], ...args);
  const ruleSetting = store.menu.rules[learners[index].rule].setting;
  const fields = [
    createSettingField("alpha", "α", `Step size. ${SCHEDULE_TOOLTIP}`, "text"),
    createSettingField("epsilon", "ε", `Exploration probability. ${SCHEDULE_TOOLTIP}`, "text"),
    createSettingField("initial_q", "Q₀", "The initial value of Q"),
    ruleSetting && createSettingField(ruleSetting, ...SETTING_LABELS[ruleSetting]),
  ];
  const removeProperties = {
    ariaLabel: `Remove learner ${index + 1}`,
    onclick: () => editSetup((setup) => setup.learners.splice(index, 1)),
    hidden: learners.length === 1,
  };
  return [ruleSelect, createElement("span.settings", fields), createElement("button.remove", removeProperties, "×")];
}

function createGradeTag({ optimal, trapped }) {
  if (optimal) return createElement("span.tag.good", "optimal");
  return trapped ? createElement("span.tag.bad", "trapped") : createElement("span.tag", "not optimal");
}

function createLearnerSummary(panel) {
  const createValue = (label, value) =>
    createElement("span", createElement("span.muted", `${label} `), createElement("b", formatNumber(value)));
  const counts = `${formatCount(panel.episodes, "episode")} · ${formatCount(panel.steps, "step")}`;
  return [
    createElement("p.muted.progress", `${counts} · ε ${formatNumber(panel.epsilon, 2)}`),
    createElement(
      "p.grade",
      { title: "The exact start values of the greedy policy and of the behaviour policy" },
      createValue("greedy", panel.greedy_value),
      createValue("exploring", panel.behaviour_value),
      createGradeTag(panel),
    ),
  ];
}

function createPlannerSummary({ phase, iteration, finished, converged, error, changed_states }) {
  const title = {
    start: "The start",
    sweep: `Sweep ${iteration}`,
    evaluate: `Round ${iteration}: evaluate`,
    improve: `Round ${iteration}: improve`,
  }[phase];
  const tag = converged
    ? createElement("span.tag.good", "converged")
    : createElement("span.tag.bad", "not converged");
  const changes = formatCount(changed_states.length, phase === "improve" ? "arrow" : "value");
  return [
    createElement("p", createElement("b", title), finished && tag),
    createElement("p.muted", `${changes} changed · largest error ${formatNumber(converged ? 0 : error, 3)}`),
  ];
}

/** Return the state whose values the panels list, or −1 for none. */
function getInspectedState() {
  const state = getStateAt(store.selectedCell);
  return store.brush || store.world.terminal[state] ? -1 : state;
}

function createLearnerDetail(panel, index) {
  if (getInspectedState() >= 0) return createCellDetail(panel, getInspectedState());
  if (store.histogram) return createHistogramDetail(index);
  return createUpdateDetail(panel.last_update, store.setup.learners[index].rule);
}

function createPanel(title, index) {
  const element = getElement("panel").content.firstElementChild.cloneNode(true);
  const [header, canvas, summary, detail] = [".header", ".grid", ".summary", ".detail"].map((selector) =>
    element.querySelector(selector),
  );
  const isPlanner = store.mode === "plan";
  element.style.setProperty("--panel-color", `var(--learner-${index})`);
  canvas.ariaLabel = `The grid of ${title}. Arrow keys select a cell, and Enter paints it.`;
  header.append(...(isPlanner ? [createElement("h2", title)] : createLearnerHeader(index)));
  attachGridInput(canvas);
  resizeObserver.observe(canvas);

  const getData = () => (isPlanner ? store.plan?.methods[index] : store.panels[index]);
  const renderText = renderOnChange(
    () => [getData(), store.histogram, getInspectedState(), detail.offsetWidth],
    () => {
      const data = getData();
      summary.replaceChildren(...(isPlanner ? createPlannerSummary(data) : createLearnerSummary(data)));
      detail.replaceChildren(...(isPlanner ? createBackupDetail(data) : createLearnerDetail(data, index)));
      for (const chart of detail.querySelectorAll("canvas")) drawHistogram(chart, index);
    },
  );
  const renderBackwardPass = renderOnChange(
    () => [store.backwardPassRow],
    () => !isPlanner && getInspectedState() < 0 && highlightBackwardPassRow(detail),
  );
  panelRenderers.push(() => {
    // After a map edit, the stored plan is stale until the next response.
    if (!getData() || (isPlanner && getData().v.length !== store.world.state_cells.length)) return;
    renderText();
    renderBackwardPass();
    drawGrid(canvas, isPlanner ? buildPlannerView(index) : buildLearnerView(index));
  });
  return element;
}

const rebuildPanels = renderOnChange(
  () => [getTitles().join()],
  () => {
    const focusedLabel = container.contains(document.activeElement) && document.activeElement.ariaLabel;
    resizeObserver.disconnect();
    panelRenderers = [];
    container.replaceChildren(...getTitles().map(createPanel));
    [...container.querySelectorAll("select")].find((select) => select.ariaLabel === focusedLabel)?.focus();
  },
);

/** Return whether stacking the panels gives larger cells. The constants, in rem, follow panel.css. */
function shouldStackPanels(panelCount) {
  const [rowCount, columnCount] = getGridShape();
  const rem = parseFloat(getComputedStyle(container).fontSize);
  const [width, height] = [container.clientWidth / rem, container.clientHeight / rem];
  const sideBySideCellSize = Math.min((width / panelCount - 2) / columnCount, (height - 18) / rowCount);
  const stackedCellSize = Math.min((width - 24) / columnCount, (height / panelCount - 4.5) / rowCount);
  return height / panelCount > 12 && stackedCellSize > sideBySideCellSize * 1.05;
}

subscribe(() => {
  rebuildPanels();
  const [rowCount, columnCount] = getGridShape();
  const panelCount = panelRenderers.length;
  document.body.classList.toggle("wide", (panelCount * columnCount) / rowCount > 2.7);
  container.classList.toggle("stacked", shouldStackPanels(panelCount));
  container.classList.toggle("compact", panelCount > 2);
  for (const render of panelRenderers) render();
});
