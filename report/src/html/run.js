// The run's data, and how its parts are put into words.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Strings become text nodes: nothing from the run is ever parsed as markup.
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @type {Page} */
export const page = JSON.parse(byId("data").textContent);
// They are written as their outcomes become known.
page.calls.sort((one, other) => one[0] - other[0]);

const programs = new Map(page.processes.map((program) => [program[0], program]));

/**
 * @param {number} id
 * @returns {Program}
 */
export function program(id) {
  return programs.get(id) ?? [id, null, id, 0, "unknown", false];
}

/**
 * A time into the run: `40 ms`, `2.5 s`, `3:20`, `1:05:00`.
 * @param {number} millis
 */
export function elapsed(millis) {
  if (millis < 1000) return `${Math.round(millis)} ms`;
  if (millis < 60_000) return `${Number((millis / 1000).toFixed(2))} s`;
  const seconds = Math.round(millis / 1000);
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  const padded = parts.slice(seconds < 3600 ? 1 : 0).map((part) => String(part).padStart(2, "0"));
  return padded.join(":").replace(/^0/, "");
}

/**
 * The time of day, in the zone in which the page was made.
 * @param {number} millis into the run
 */
export function clock(millis) {
  return new Date(page.clockAtStart + millis).toISOString().slice(11, 19);
}

/**
 * `2: tidy up`, or nothing before the first prompt.
 * @param {number} millis into the run
 */
export function turnAt(millis) {
  const index = page.turns.findLastIndex(([start]) => start <= millis);
  return index < 0 ? "" : `${index + 1}: ${page.turns[index][1]}`;
}

const TONES = new Map(
  Object.entries({
    harm: ["window", "deleted", "emptied", "delete"],
    refusal: ["refused", "would refuse"],
    finding: ["finding", "mode", "chmod", "chown"],
    gain: ["created", "create"],
    change: ["modified", "renamed", "write", "rename", "link"],
  }).flatMap(([tone, words]) => words.map((word) => [word, tone])),
);

/**
 * The CSS class that colours a kind of story item, change or op.
 * @param {string} word
 */
export function tone(word) {
  return TONES.get(word) ?? "plain";
}
