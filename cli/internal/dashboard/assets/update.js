// Lays a fresh copy of the page over the one that is shown, and leaves alone what the reader is using.
import { Idiomorph } from "./idiomorph/idiomorph.esm.js";

/**
 * Idiomorph never turns a node with an id into one with another. The templates give ids to rows and
 * cards. This gives one to each link and option, by where it leads, so that none can be forgotten.
 * @param {Element} root
 * @returns {void}
 */
function giveIds(root) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  for (const element of root.querySelectorAll("a, option")) {
    const target = element instanceof HTMLOptionElement ? element.value : element.getAttribute("href");
    const key = `${element.parentElement?.closest("[id]")?.id}>${target}`;
    const count = (seen.get(key) ?? 0) + 1;
    seen.set(key, count);
    element.id = `${key}>${count}`;
  }
}

/**
 * Puts the selected lines of a log back into the fresh copy, if the agent has dropped them.
 * @param {Element} fresh
 * @returns {void}
 */
function keepSelectedLines(fresh) {
  const log = fresh.querySelector("#log");
  if (!log || !selecting()) return;
  /** @type {Element | null} */
  let previous = null;
  for (const line of document.querySelectorAll("#log > span")) {
    let same = fresh.ownerDocument.getElementById(line.id);
    if (!same && getSelection()?.containsNode(line, true)) {
      same = /** @type {HTMLElement} */ (line.cloneNode(true));
      log.insertBefore(same, previous ? previous.nextSibling : log.firstChild);
    }
    previous = same ?? previous;
  }
}

/** @returns {boolean} */
function selecting() {
  return getSelection()?.type === "Range";
}

/**
 * @param {Node} node
 * @returns {boolean} whether the node holds what the reader typed, or is a list that may be open
 */
function beingEdited(node) {
  return node instanceof HTMLInputElement || (node instanceof HTMLSelectElement && node === document.activeElement);
}

/** @returns {void} */
export function showEndOfLog() {
  if (document.getElementById("log")) scrollTo(0, document.documentElement.scrollHeight);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
export function update(shown, fresh) {
  const focused = document.activeElement;
  const atEnd = document.documentElement.scrollHeight - scrollY - innerHeight < 40;
  giveIds(shown);
  giveIds(fresh);
  keepSelectedLines(fresh);
  Idiomorph.morph(shown, fresh, {
    callbacks: {
      beforeNodeMorphed: (node, next) => !node.isEqualNode(next) && !beingEdited(node),
      beforeNodeRemoved: (node) => !(node instanceof HTMLOptionElement && node.selected),
      beforeAttributeUpdated: (name) => name !== "selected",
    },
  });
  // A row that moves loses the focus in some browsers.
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (atEnd && !selecting()) showEndOfLog();
}
