// The page's state. Change it with `updateStore`, which calls each subscriber at most once a frame.

export const store = {
  menu: null, // the server's lessons, worlds and rules
  setup: null, // the world and the learners, as the server has accepted them
  world: null, // the layout of the states, and the exact solution
  panels: [], // each learner's tables, grade and last update
  checkpointIndex: 0,
  checkpointCount: 1,
  mode: "learn",
  view: "q",
  showsOptimal: false,
  isPlaying: false,
  brush: "",
  selectedCell: null, // [row, column]
  histogram: null,
  plan: null,
  planStep: 0,
  lesson: null,
  pageIndex: 0,
  backwardPassRow: Infinity, // the current row in the animation of Monte Carlo's backward pass
  stepProgress: 1, // the completed fraction of the animation of the last step
};

const subscribers = [];
let isRenderScheduled = false;

export const subscribe = (render) => subscribers.push(render);

export function updateStore(changes = {}) {
  Object.assign(store, changes);
  if (isRenderScheduled) return;
  isRenderScheduled = true;
  requestAnimationFrame(() => {
    isRenderScheduled = false;
    if (store.world) for (const render of subscribers) render();
  });
}

/** Wrap `render` so that it runs only if an element of `getDependencies()` has changed. */
export function renderOnChange(getDependencies, render) {
  let previous = [];
  return () => {
    const current = getDependencies();
    if (current.some((item, i) => item !== previous[i])) render();
    previous = current;
  };
}

export const getStateLabel = (state) => store.world.state_cells[state].join(",");

/** Return the state at [row, column], or −1 for a wall or a null `cell`. */
export const getStateAt = (cell) => (cell && store.world.state_indices[cell[0]]?.[cell[1]]) ?? -1;

/** Return [row count, column count]. */
export const getGridShape = () => [store.world.state_indices.length, store.world.state_indices[0].length];
