// Stores the set-up in the URL fragment, so that a link or a reload restores it.
// The fragment is base64url JSON with the keys `setup` and `lesson`. Saved links depend on that format.

import { store } from "./store.js";

const DEBOUNCE_MS = 150;

let debounceTimer = 0;

export function buildPermalink() {
  const bytes = new TextEncoder().encode(JSON.stringify({ setup: store.setup, lesson: store.lesson?.name }));
  const fragment = btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
  return `${location.origin}/#${fragment}`;
}

/** Update the URL, debounced because browsers rate-limit `history.replaceState`. */
export function savePermalink() {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(() => history.replaceState(null, "", buildPermalink()), DEBOUNCE_MS);
}

/** Return the `{ setup, lesson }` of an encoded fragment or a lesson name such as #cliff, or null. */
export function parsePermalink() {
  const fragment = location.hash.slice(1);
  if (!fragment) return null;
  const findLesson = (name) => store.menu.lessons.find((lesson) => lesson.name === name);
  const namedLesson = findLesson(fragment);
  if (namedLesson) return { setup: namedLesson.setup, lesson: namedLesson };
  const binary = atob(fragment.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = Uint8Array.from(binary, (character) => character.charCodeAt(0));
  const { setup, lesson } = JSON.parse(new TextDecoder().decode(bytes));
  return { setup: setup ?? {}, lesson: findLesson(lesson) };
}
