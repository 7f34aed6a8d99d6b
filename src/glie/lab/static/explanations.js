// Typesets updates and Bellman backups. Every number comes from the server; none is computed here.

import { createElement } from "./dom.js";
import {
  ACTION_ARROWS,
  formatCount,
  formatInteger,
  formatNumber,
  formatOperand,
  formatPercent,
  formatSigned,
} from "./format.js";
import { hasAction } from "./shapes.js";
import { getStateLabel, store } from "./store.js";

const SUBSCRIPT_DIGITS = "₀₁₂₃₄₅₆₇₈₉";
const SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹";
const MAX_LISTED_UPDATES = 12;
const OTHER_UPDATE_CAUSES = {
  "dyna-q": "Planning then updated",
  "sarsa-lambda": "Traces also updated",
  "n-step-sarsa": "The episode’s end also updated",
};
const BACKUP_DESCRIPTIONS = {
  sweep: "V takes the best",
  evaluate: "V is their mean under the policy",
  improve: "the policy takes the best",
  start: "from V = 0",
};

const translateDigits = (number, digits) => [...String(number)].map((digit) => digits[digit]).join("");
const formatPair = ({ state, action }) => `${getStateLabel(state)} ${ACTION_ARROWS[action]}`;
const formatDiscount = (base, power) =>
  power ? `${base}${power > 1 ? translateDigits(power, SUPERSCRIPT_DIGITS) : ""}·` : "";
const createReward = (text) => createElement("span.reward", text);
const createBootstrap = (text) => createElement("span.bootstrap", text);
const createResult = (value) => createElement("span.result", formatNumber(value));
const createTerm = (...parts) => createElement("span.term", parts);
const joinTerms = (terms) => terms.flatMap((term, i) => (i ? [" + ", term] : [term]));

function createTable(headings, rows) {
  const headingCells = headings.map((heading) => createElement("th", heading));
  const headingRow = headings.length ? createElement("tr", headingCells) : null;
  return createElement("div.table-container", createElement("table", headingRow, rows));
}

function createRow(cells, isGreedy = false) {
  const cellElements = cells.map((cell) => createElement("td", cell));
  return createElement(isGreedy ? "tr.greedy" : "tr", cellElements);
}

/** List one state's Q, Q* and visit counts, which do not fit in a small cell. */
export function createCellDetail(panel, state) {
  const rows = ACTION_ARROWS.map((arrow, action) => {
    const cells = [
      `${arrow} ${store.world.action_labels[action]}`,
      formatNumber(panel.q[state][action]),
      formatNumber(store.world.optimal_q[state][action]),
      formatInteger(panel.visits[state][action]),
    ];
    return createRow(cells, hasAction(panel.greedy_actions[state], action));
  });
  return [createTable([`Cell ${getStateLabel(state)}`, "Q", "exact Q*", "visits"], rows)];
}

/** Describe a learner's last step: the transition, the action selection, and the update. */
export function createUpdateDetail(update, rule) {
  if (!update) return [createElement("p.muted", "Press Step to see one update with its numbers filled in.")];
  if (update.backward_pass) return createBackwardPassDetail(update);
  const reason = rule === "monte-carlo" ? "Q waits for the end of the episode" : "Q waits for n rewards";
  return [
    createTransitionLine(update),
    update.td_update
      ? createEquations(update)
      : createElement("p.muted", `Stored. ${reason}: ${formatCount(update.episode_length, "step")} so far.`),
    ...(update.other_update_count ? [createOtherUpdatesLine(update, rule)] : []),
  ];
}

function createSelectionTag({ selection, probability }) {
  const percent = formatPercent(probability, 1);
  const [selector, text] = {
    exploratory: ["span.tag.exploratory", `explored (${percent})`],
    greedy: ["span.tag", `greedy (${percent})`],
    uniform: ["span.tag", "all equally likely"],
  }[selection];
  return createElement(selector, { title: "How the last action was selected, and its probability" }, text);
}

function createTransitionLine(update) {
  const description = createElement(
    "span",
    createElement("b", `${getStateLabel(update.state)} ${store.world.action_labels[update.action]}`),
    ` to ${getStateLabel(update.next_state)}, reward `,
    createReward(formatSigned(update.reward)),
    update.terminated ? ", terminated" : update.truncated ? ", truncated" : "",
  );
  return createElement("p.title-row", description, createSelectionTag(update));
}

function createEquations({ td_update: update, gamma }) {
  const { rewards, bootstrap, table, old_value: oldValue } = update;
  const symbolicTerms = rewards.map((_, k) => {
    const symbol = rewards.length > 1 ? `R${translateDigits(k + 1, SUBSCRIPT_DIGITS)}` : "R";
    return createTerm(formatDiscount("γ", k), createReward(symbol));
  });
  const numericTerms = rewards.map((reward, k) =>
    createTerm(formatDiscount(gamma, k), createReward(k ? formatOperand(reward) : formatNumber(reward))),
  );
  if (bootstrap) {
    const power = rewards.length;
    symbolicTerms.push(createTerm(formatDiscount("γ", power), createBootstrap(bootstrap.formula)));
    numericTerms.push(createTerm(formatDiscount(gamma, power), createBootstrap(formatOperand(bootstrap.value))));
  }
  const createTarget = () => createElement("b", formatNumber(update.target));
  const terminalNote = bootstrap ? "" : createElement("span.muted", " (S′ is terminal)");
  const increment = createTerm(`${formatNumber(update.alpha)}·(`, createTarget(), ` − ${formatOperand(oldValue)})`);
  const equations = [
    ["target =", [...joinTerms(symbolicTerms), terminalNote]],
    [
      "=",
      numericTerms.length > 1
        ? [...joinTerms(numericTerms), " ", createTerm("= ", createTarget())]
        : createTarget(),
    ],
    [`${table}(${formatPair(update)}) =`, `${table} + α·(target − ${table})`],
    ["=", [`${formatNumber(oldValue)} + `, increment]],
    ["=", createResult(update.new_value)],
  ];
  const sides = equations.flat().map((side) => createElement("span", side));
  return createElement("div.equations", sides);
}

function createOtherUpdatesLine({ other_updates: updates, other_update_count: count }, rule) {
  const changes = updates
    .slice(0, MAX_LISTED_UPDATES)
    .map(([state, action, , newValue]) => `(${formatPair({ state, action })}) to ${formatNumber(newValue)}`);
  const list = changes.join("; ") + (count > changes.length ? " …" : ".");
  return createElement("p.muted", `${OTHER_UPDATE_CAUSES[rule]} ${formatCount(count, "value")}: ${list}`);
}

function createBackwardPassRow(step, gamma) {
  const returnCell = [
    createTerm(createReward(formatNumber(step.reward)), ` + ${gamma}·${formatOperand(step.next_return)}`),
    " ",
    createTerm("= ", createElement("b", formatNumber(step.return))),
  ];
  const updateCell =
    "old_value" in step
      ? [
          `${formatNumber(step.old_value)} + `,
          createTerm(`${formatNumber(step.alpha, 3)}·(G − ${formatOperand(step.old_value)})`),
          " ",
          createTerm("= ", createResult(step.new_value)),
        ]
      : createElement("span.muted", "not the first visit");
  return createRow([formatPair(step), returnCell, updateCell]);
}

function createBackwardPassDetail(update) {
  const { rows: steps, bootstrap_value: bootstrapValue, omitted_count: omittedCount } = update.backward_pass;
  const rows = steps.map((step) => createBackwardPassRow(step, update.gamma));
  if (omittedCount) {
    const text = `… and ${formatCount(omittedCount, "earlier step")}`;
    rows.push(createElement("tr", createElement("td.muted", { colSpan: 3 }, text)));
  }
  const truncationNote =
    bootstrapValue === null
      ? ""
      : ` It was truncated, so G starts from the last cell’s value, ${formatNumber(bootstrapValue)}.`;
  const title = createElement(
    "span",
    createElement("b", "Backward pass"),
    ` over ${formatCount(update.episode_length, "step")}.${truncationNote}`,
  );
  return [
    createElement("p.title-row", title, createSelectionTag(update)),
    createTable(["S, A", "G = R + γ·G", "Q = Q + α·(G − Q)"], rows),
  ];
}

/** Highlight the row that the animation of the backward pass has reached, and scroll to it. */
export function highlightBackwardPassRow(detail) {
  const rows = [...detail.querySelectorAll("tr")].slice(1);
  const index = store.backwardPassRow;
  rows.forEach((row, i) => (row.className = i === index ? "current" : i > index ? "pending" : ""));
  const currentRow = rows[index];
  if (currentRow)
    currentRow.closest(".table-container").scrollTop = currentRow.offsetTop - 2 * currentRow.offsetHeight;
}

/** Describe a planner's Bellman backup of one state. */
export function createBackupDetail({ backup, state, greedy_actions: greedyActions, phase }) {
  const label = getStateLabel(state);
  if (!backup.length) return [createElement("p.muted", `The agent never acts in ${label}, so its value is 0.`)];
  const { gamma } = store.setup.world;
  const rows = backup.map(({ q, outcomes }, action) => {
    const terms = outcomes.map(({ probability, reward, value }) => {
      const target = [createReward(formatNumber(reward)), ` + ${gamma}·`, createBootstrap(formatOperand(value))];
      return outcomes.length > 1 ? createTerm(`${formatNumber(probability, 3)}·(`, target, ")") : createTerm(target);
    });
    const cells = [store.world.action_labels[action], joinTerms(terms), createTerm(`= ${formatNumber(q)}`)];
    return createRow(cells, hasAction(greedyActions[state], action));
  });
  const formula = [": Σ p·(", createReward("R"), " + γ·", createBootstrap("V(S′)"), "); "];
  return [
    createElement("p", createElement("b", `Cell ${label}`), formula, BACKUP_DESCRIPTIONS[phase]),
    createTable([], rows),
  ];
}
