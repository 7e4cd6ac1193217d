// Marking runs of words. Offsets count code points, as Python does, and not JavaScript's UTF-16 units.
import { element } from "./api.js";

export class SpanEditor {
  /** Show the text of `item` in `box`, with the spans that it had before or that the model suggests. */
  constructor(box, item) {
    this.box = box;
    this.letters = [...item.text];
    this.words = item.words;
    this.spans = item.given ?? item.suggested ?? [];
    this.anchor = this.cursor = -1; // the words at the ends of the selection
    this.isOpen = false; // whether the next click ends the selection
    this.draw();
  }

  /** Return where the selection starts and ends, in characters. */
  selection() {
    if (this.cursor < 0) return [0, 0];
    return [this.words[Math.min(this.anchor, this.cursor)][0], this.words[Math.max(this.anchor, this.cursor)][1]];
  }

  /** Give the selection a label, in place of the spans that it touches. The same label again, or none, removes it. */
  give(name) {
    const [from, to] = this.selection();
    if (from === to) return;
    const isRepeat = this.spans.some(([start, end, label]) => start <= from && to <= end && label === name);
    this.spans = this.spans.filter(([start, end]) => end <= from || to <= start);
    if (name && !isRepeat) this.spans.push([from, to, name]);
    this.anchor = this.cursor = Math.max(this.anchor, this.cursor);
    this.isOpen = false;
    this.draw(false);
  }

  click(word, extend) {
    this.cursor = word;
    if (this.anchor < 0 || !(this.isOpen || extend)) this.anchor = word;
    this.isOpen = !this.isOpen;
    this.draw();
  }

  /** Act on a key, and return whether it was one of the editor's. */
  press({ key, shiftKey }) {
    const forward = this.box.matches(":dir(rtl)") ? -1 : 1;
    const step = { ArrowRight: forward, ArrowLeft: -forward }[key];
    if (key === "Delete" || key === "Backspace") this.give(undefined);
    else if (step && this.words.length) this.move(step, shiftKey);
    else return false;
    return true;
  }

  move(step, extend) {
    this.cursor = Math.min(Math.max(this.cursor + step, 0), this.words.length - 1);
    if (!extend || this.anchor < 0) this.anchor = this.cursor;
    this.isOpen = false;
    this.draw();
    this.box.querySelector(".selected")?.scrollIntoView({ block: "nearest" });
  }

  /** Cut the text wherever a word or a span starts or ends, and put each piece in its span's mark. */
  draw(showSelection = true) {
    const [from, to] = showSelection ? this.selection() : [0, 0];
    const cuts = new Set([0, this.letters.length, ...this.words.flat(), ...this.spans.flatMap((span) => span.slice(0, 2))]);
    const edges = [...cuts].sort((a, b) => a - b);
    const nodes = [];
    let word = 0;
    for (const [i, start] of edges.slice(0, -1).entries()) {
      while (this.words[word]?.[1] <= start) word += 1;
      const piece = element("span", {}, this.letters.slice(start, edges[i + 1]).join(""));
      const place = word;
      if (this.words[word]?.[0] <= start) {
        Object.assign(piece, { className: "word", onclick: (event) => this.click(place, event.shiftKey) });
      }
      piece.classList.toggle("selected", from <= start && start < to);
      const span = this.spans.find(([first, last]) => first <= start && start < last);
      if (span?.[0] === start) nodes.push(element("mark"));
      if (span) nodes.at(-1).dataset.label = span[2];
      if (span) nodes.at(-1).append(piece);
      else nodes.push(piece);
    }
    this.box.replaceChildren(...nodes);
  }
}
