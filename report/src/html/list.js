// A list that holds elements only for the rows in sight.

import { element } from "./run.js";

const ROW_HEIGHT = 28;

export class List {
  /** The items shown, by their index in the view. @type {number[]} */
  #shown = [];
  /** A place in `#shown`. */
  #selected = 0;
  /** @type {View | undefined} */
  #view;
  #rows = element("div", "");
  #box;
  #onSelect;

  /**
   * @param {HTMLElement} box
   * @param {(index: number | undefined) => void} onSelect
   */
  constructor(box, onSelect) {
    this.#box = box;
    this.#onSelect = onSelect;
    box.append(this.#rows);
    box.addEventListener("scroll", () => this.#draw());
    box.addEventListener("keydown", (event) => this.#move(event));
    box.addEventListener("click", (event) => {
      this.#select(Math.floor((event.clientY - this.#rows.getBoundingClientRect().top) / ROW_HEIGHT));
    });
    new ResizeObserver(() => this.#draw()).observe(box);
  }

  /**
   * @param {View} view
   * @param {number[]} shown
   * @param {number} [index] the item to select, if it is among them
   */
  show(view, shown, index = -1) {
    this.#view = view;
    this.#shown = shown;
    this.#rows.style.height = `${shown.length * ROW_HEIGHT}px`;
    this.#box.ariaLabel = view.name;
    this.#select(shown.indexOf(index));
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    const screenful = Math.floor(this.#box.clientHeight / ROW_HEIGHT);
    const steps = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: screenful, PageUp: -screenful };
    const step = new Map(Object.entries({ ...steps, End: Infinity, Home: -Infinity })).get(event.key);
    if (step === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.#select(this.#selected + step);
  }

  /** @param {number} place */
  #select(place) {
    this.#selected = Math.max(0, Math.min(place, this.#shown.length - 1));
    const top = this.#selected * ROW_HEIGHT;
    this.#box.scrollTop = Math.min(top, Math.max(this.#box.scrollTop, top + ROW_HEIGHT - this.#box.clientHeight));
    this.#draw();
    this.#onSelect(this.#shown[this.#selected]);
  }

  #draw() {
    const view = this.#view;
    if (!view) return;
    const first = Math.floor(this.#box.scrollTop / ROW_HEIGHT);
    const inSight = this.#shown.slice(first, first + Math.ceil(this.#box.clientHeight / ROW_HEIGHT) + 1);
    this.#rows.replaceChildren(...inSight.map((index, offset) => this.#row(view.row(index), first + offset)));
    this.#box.setAttribute("aria-activedescendant", `row-${this.#selected}`);
  }

  /**
   * @param {Row} row
   * @param {number} place
   */
  #row({ lead, tag, tone, text, aside }, place) {
    const cells = Object.entries({ lead, tag, text, aside }).filter(([, content]) => content !== undefined);
    const row = element(
      "div",
      `row ${tone ?? ""}`,
      ...cells.map(([cell, content]) => element("span", cell, content ?? "")),
    );
    row.id = `row-${place}`;
    row.role = "option";
    row.ariaSelected = String(place === this.#selected);
    row.ariaPosInSet = String(place + 1);
    row.ariaSetSize = String(this.#shown.length);
    row.style.top = `${place * ROW_HEIGHT}px`;
    return row;
  }
}
