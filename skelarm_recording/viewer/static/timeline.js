// The span in view, the cursor and playing, which all plots and cameras share.

import { recalledNumbers, rememberNumbers } from './address.js';
import { clamp } from './dom.js';

/** A live view is at least this wide, so that its first rows are not stretched across it. */
const MIN_LIVE_SPAN_S = 5;
/** Playing paints about 30 times a second. More would take CPU from decoding the pictures. */
const MIN_PAINT_MS = 28;

export class Timeline {
  /** The span that the user zoomed to, or null for the whole run. */
  #zoom = null;
  /** What "the whole run" means while a paused live page has other rows than it paused with. */
  #keptWhole = null;
  #hovered = null;
  #animation = 0;
  #isPlaced = false;
  position = 0;
  speed = 1;

  /** Live, playing means following the newest row. */
  constructor(run, isLive, onView, onCursor) {
    this.run = run;
    this.isLive = isLive;
    this.onView = onView;
    this.onCursor = onCursor;
    this.playing = isLive;
    this.position = run.span[0];
    if (isLive) return;
    const zoom = recalledNumbers('zoom', 2);
    const cursor = recalledNumbers('t', 1);
    if (zoom && zoom[0] < zoom[1]) this.#zoom = zoom;
    if (cursor) this.position = cursor[0];
    this.#isPlaced = Boolean(cursor);
  }

  get isWhole() {
    return !this.#zoom;
  }

  /** Until the user places the cursor, keep it after the first data of a plot or a camera. */
  beginAt(time) {
    const [start, end] = this.view;
    const isSoonAfter = time > this.position && time < start + (end - start) / 4;
    if (this.#isPlaced || this.isLive || !isSoonAfter) return;
    this.position = time;
    this.onCursor();
  }

  get #whole() {
    if (this.#keptWhole) return this.#keptWhole;
    const [first, last] = this.run.span;
    const narrowest = this.isLive ? MIN_LIVE_SPAN_S : this.run.step || 1;
    return [first, Math.max(last, first + narrowest)];
  }

  get view() {
    return this.#zoom ?? this.#whole;
  }

  get cursor() {
    return this.#hovered ?? this.position;
  }

  #clamp(time) {
    return clamp(time, ...this.run.span);
  }

  #setView(start, width) {
    const [first, last] = this.#whole;
    const wide = Math.max(width, this.run.step / 10, 1e-5);
    const left = clamp(start - (wide - width) / 2, first, last - wide);
    this.#setZoom(wide < last - first ? [left, left + wide] : null);
  }

  #setZoom(zoom) {
    this.#zoom = zoom;
    if (!this.isLive) rememberNumbers('zoom', zoom);
    this.onView();
  }

  zoomTo(start, end) {
    if (this.isLive) this.play(false);
    this.#setView(start, end - start);
  }

  zoomBy(factor, around = this.cursor) {
    const [start, end] = this.view;
    const anchor = start <= around && around <= end ? around : (start + end) / 2;
    this.#setView(anchor - (anchor - start) * factor, (end - start) * factor);
  }

  pan(share) {
    const [start, end] = this.view;
    this.zoomTo(start + share * (end - start), end + share * (end - start));
  }

  keepView() {
    this.#keptWhole = this.#whole;
  }

  fit() {
    this.#keptWhole = null;
    this.#setZoom(null);
  }

  /** Show the time under the pointer, until it leaves or anything else moves the cursor. */
  hover(time) {
    if (this.playing) return;
    this.#hovered = time === null ? null : this.#clamp(time);
    this.onCursor();
  }

  #place(time) {
    this.position = time;
    this.#hovered = null;
    this.#isPlaced = true;
    if (!this.isLive) rememberNumbers('t', [time]);
  }

  /** Pause at exactly a time, also one of which nothing is kept, with a span around it in view. */
  goTo(time, [start, end]) {
    this.play(false);
    this.#keptWhole = null;
    this.#place(time);
    if (this.run.lackAt(time)) this.fit();
    else this.zoomTo(start, end);
    this.onCursor();
  }

  /** Move the cursor within the run, and the view if the cursor would leave it. */
  seek(time) {
    if (this.isLive) this.play(false);
    this.#place(this.#clamp(time));
    const [start, end] = this.view;
    if (this.position < start || this.position > end) {
      this.#setView(this.position - 0.1 * (end - start), end - start);
    }
    this.onCursor();
  }

  stepBy(frames) {
    this.play(false);
    this.seek(this.position + frames * (this.run.step || 0.1));
  }

  /** Keep to the newest row of a live run. */
  follow() {
    const [start, end] = this.view;
    this.position = this.run.span[1];
    if (this.#zoom) this.#setView(this.position - (end - start), end - start);
    else this.onView();
    this.onCursor();
  }

  play(playing) {
    this.playing = playing;
    if (playing) {
      this.#hovered = null;
      this.#keptWhole = null;
    }
    cancelAnimationFrame(this.#animation);
    if (playing && !this.isLive) {
      if (this.position >= this.run.span[1]) this.position = this.run.span[0];
      this.#advanceFrom(performance.now());
    }
    this.onCursor();
  }

  /** At a coming paint, move the cursor on by the wall clock's time since `beforeMs`. */
  #advanceFrom(beforeMs) {
    this.#animation = requestAnimationFrame(() => {
      const nowMs = performance.now();
      if (nowMs - beforeMs < MIN_PAINT_MS) {
        this.#advanceFrom(beforeMs);
        return;
      }
      this.seek(this.position + ((nowMs - beforeMs) / 1000) * this.speed);
      if (this.position >= this.run.span[1]) this.play(false);
      else this.#advanceFrom(nowMs);
    });
  }
}
