// Keeps the page current, and says so when it cannot. It polls rather than streams, since a
// browser allows only six connections to one host and each tab would hold one.
import { showEndOfLog, update } from "./update.js";

// These are in milliseconds. A suspended command accepts a connection and never answers, so only time tells.
const lateAfter = 3000;
const giveUpAfter = 20000;
const whileHidden = 10000;
const whileQuiet = 2000;

let title = document.title;
let answeredAt = new Date();

/**
 * @param {string} problem is empty while the page is live
 * @returns {void}
 */
function tell(problem) {
  const link = document.getElementById("link");
  if (link && link.textContent !== problem) link.textContent = problem;
  document.title = document.querySelector("#banners .banner:not(:empty)") ? `Not live · ${title}` : title;
}

/** @returns {string} */
function unanswered() {
  return `This page is no longer live: skein ui has not answered since ${answeredAt.toLocaleTimeString()}. ` +
    "If it is suspended, resume it. If it has ended, start it again and open its new link.";
}

/**
 * A page that is read only once still follows the banners.
 * @param {HTMLElement} page
 * @returns {Promise<string>} what is wrong, or nothing
 */
async function refresh(page) {
  const whole = Number(page.dataset.refresh) > 0;
  const abort = new AbortController();
  const timers = [setTimeout(() => tell(unanswered()), lateAfter), setTimeout(() => abort.abort(), giveUpAfter)];
  try {
    const response = await fetch(whole ? location.href : page.dataset.banners ?? "", { headers: { "Skein-Seen": page.dataset.version ?? "" }, signal: abort.signal });
    const text = await response.text();
    if (!response.ok) return `This page is no longer live. ${text}`;
    answeredAt = new Date();
    if (response.status === 204) return "";
    const fresh = new DOMParser().parseFromString(text, "text/html");
    if (whole) title = fresh.title;
    for (const id of whole ? ["outdated", "page"] : ["outdated"]) {
      const [before, after] = [document.getElementById(id), fresh.getElementById(id)];
      if (before && after) update(before, after);
    }
    return "";
  } catch {
    return unanswered();
  } finally {
    timers.forEach(clearTimeout);
  }
}

/**
 * @param {HTMLElement} page
 * @returns {Promise<void>}
 */
async function follow(page) {
  for (let problem = "", askedAt = Date.now(); ; ) {
    tell(problem);
    await new Promise((wake) => setTimeout(wake, (!problem && Number(page.dataset.refresh)) || whileQuiet));
    if (document.hidden && Date.now() - askedAt < whileHidden) continue;
    askedAt = Date.now();
    problem = await refresh(page);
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

const page = document.getElementById("page");
showEndOfLog();
if (page) follow(page);
