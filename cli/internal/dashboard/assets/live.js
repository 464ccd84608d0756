// Keeps the page current. It polls rather than streams, since a browser allows
// only six connections to one host and each tab would hold one.
"use strict";

/**
 * Makes a node like another, keeping what is the same, so that focus, selection and scrolling stay.
 * @param {ChildNode} shown
 * @param {ChildNode} fresh
 * @returns {void}
 */
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName || !(shown instanceof Element && fresh instanceof Element)) {
    shown.replaceWith(fresh);
    return;
  }
  if (shown instanceof HTMLSelectElement && shown === document.activeElement) return;
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  const before = [...shown.childNodes];
  const after = [...fresh.childNodes];
  after.forEach((child, i) => (i < before.length ? morph(before[i], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

/**
 * @param {HTMLElement} page
 * @returns {Promise<string>} what is wrong, or nothing
 */
async function refresh(page) {
  try {
    const response = await fetch(location.href, { headers: { "Skein-Seen": page.dataset.version ?? "" } });
    if (response.status === 204) return "";
    if (!response.ok) return await response.text();
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    morph(page, fresh.getElementById("page") ?? page);
    document.title = fresh.title;
    return "";
  } catch {
    return "This page is no longer live, because skein ui does not answer. Start it again and open its new link.";
  }
}

/** @returns {Promise<void>} */
async function follow() {
  const page = document.getElementById("page");
  const link = document.getElementById("link");
  while (page && link && Number(page.dataset.refresh) > 0) {
    await new Promise((wake) => setTimeout(wake, link.textContent ? 3000 : Number(page.dataset.refresh)));
    if (document.hidden) continue;
    const problem = await refresh(page);
    if (link.textContent !== problem) link.textContent = problem;
  }
}

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
});

// A size cannot be confirmed until its effect has been shown.
document.addEventListener("input", ({ target }) => {
  if (target instanceof HTMLInputElement && target.id === "size") {
    document.getElementById("confirm")?.toggleAttribute("disabled", target.value !== target.defaultValue);
  }
});

follow();
