// The lesson and world menus, and the current page of the lesson.

import { resetSession, runHistogram } from "./commands.js";
import { createElement, getElement } from "./dom.js";
import { runEpisode, runUntilEpisode } from "./playback.js";
import { renderOnChange, store, subscribe, updateStore } from "./store.js";

const PAGE_ACTIONS = {
  episode: runEpisode,
  histogram: runHistogram,
  until: ({ until }) => runUntilEpisode(until),
};

/** Run the current page's action and, unless it is interrupted, go to the next page. */
export async function advanceLesson() {
  const { lesson, pageIndex } = store;
  const page = lesson?.pages[pageIndex];
  if (!page?.action || store.mode === "plan") return;
  const isCompleted = (await PAGE_ACTIONS[page.action](page)) !== false;
  if (isCompleted && lesson === store.lesson && pageIndex === store.pageIndex)
    updateStore({ pageIndex: pageIndex + 1 });
}

function renderMenus() {
  const { lessons, worlds } = store.menu;
  const { name } = store.setup.world;
  const names = new Set([...worlds.map((world) => world.name), name]);
  getElement("world").replaceChildren(...[...names].map((value) => createElement("option", { value }, value)));
  getElement("world").value = name;
  getElement("lesson").replaceChildren(
    createElement("option", { value: "" }, "None"),
    ...lessons.map((lesson) => createElement("option", { value: lesson.name }, lesson.title)),
  );
  getElement("lesson").value = store.lesson?.name ?? "";
}

function renderLessonPage() {
  const { lesson, pageIndex } = store;
  getElement("lesson-card").hidden = !lesson;
  if (!lesson) return;
  const { text, button_label: buttonLabel } = lesson.pages[pageIndex];
  getElement("lesson-title").textContent = lesson.title;
  getElement("lesson-page").textContent = `${pageIndex + 1} of ${lesson.pages.length}`;
  getElement("lesson-text").textContent = text;
  Object.assign(getElement("lesson-next"), { textContent: buttonLabel, hidden: !buttonLabel });
}

getElement("lesson").onchange = ({ target }) => {
  const lesson = store.menu.lessons.find(({ name }) => name === target.value);
  return lesson ? resetSession(lesson.setup, lesson) : updateStore({ lesson: null });
};
getElement("world").onchange = ({ target }) => {
  const world = store.menu.worlds.find(({ name }) => name === target.value);
  return resetSession({ ...store.setup, world });
};
getElement("lesson-next").onclick = advanceLesson;

subscribe(renderOnChange(() => [store.lesson, store.setup.world.name], renderMenus));
subscribe(renderOnChange(() => [store.lesson, store.pageIndex], renderLessonPage));
