// DOM helpers. Strings only become text nodes, so a label cannot inject markup.

export const getElement = (id) => document.getElementById(id);

/** Create an element from a "tag.class.class" selector, optional properties, and children. */
export function createElement(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat(2).filter((child) => child !== null && child !== false));
  return element;
}

/** Set `aria-pressed` on the button of `group` that has `value`, and clear it on the others. */
export function setPressedButton(group, value) {
  for (const button of group.children) button.ariaPressed = String(button.value === value);
}
