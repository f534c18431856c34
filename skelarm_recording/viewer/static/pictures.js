// A camera's pictures of one run: those that were fetched, and fetching ahead while playing.

import { SAME_TIME_S } from './moment.js';
import { request } from './requests.js';

/** While playing, pictures are fetched up to this much of the wall clock before they are due. */
const LEAD_S = 0.4;
const MAX_RATE = 30;
/** A picture is asked for at least this many usual waits before it is due. */
const LATENCY_MARGIN = 1.5;

/** Whether a fetched picture is the camera's at a time of its run. */
export const holdsAt = ({ from, to }, time) => from <= time + SAME_TIME_S && time + SAME_TIME_S < to;

export class Pictures {
  /** In order of time. Each is the server's `Showing`, with `picture`, `from` and `to`. */
  #fetched = [];
  /** One at a time, since a video that is asked for out of order is decoded again from a key frame. */
  isFetchingAhead = false;
  #askedTime = -Infinity;
  #played = null;
  #latencyS = 0.05;

  /** `pixels` is the most that a picture needs on a side. */
  constructor(camera, source, pixels) {
    Object.assign(this, { camera, source, pixels });
  }

  /** Return the last that begins by a time, and forget those that playing on will not need. */
  latest(time, speed) {
    const found = this.#fetched.findLast(({ from }) => from <= time + SAME_TIME_S);
    const horizon = time + 2 * speed * (LEAD_S + LATENCY_MARGIN * this.#latencyS);
    this.#fetched = this.#fetched.filter((each) => each === found || (time < each.from && each.from < horizon));
    return found;
  }

  async fetch(query) {
    const known = this.#fetched.findLast(({ picture }) => picture);
    const has = known ? { has: known.taken } : {};
    const response = await request('image', { camera: this.camera, pixels: this.pixels, ...query, ...has });
    const showing = JSON.parse(response.headers.get('X-Showing'));
    if (response.status === 200) showing.picture = await createImageBitmap(await response.blob());
    else if (!showing.missing) showing.picture = known.picture;
    // Where the next picture's time is not known, the answer holds only for the time asked.
    showing.from = showing.taken ?? (showing.until === null ? query.time : -Infinity);
    showing.to = showing.until ?? query.time + 2 * SAME_TIME_S;
    const others = this.#fetched.filter(({ from }) => from !== showing.from);
    this.#fetched = [...others, showing].sort((a, b) => a.from - b.from);
    return showing;
  }

  /** Ask for the next pictures that can arrive in time. A slow server thus skips some. */
  fetchAhead(query, speed, onError) {
    if (query.time < this.#played?.query.time) this.#askedTime = -Infinity;
    this.#played = { query, speed, onError, at: performance.now() };
    this.#fetchNext();
  }

  #fetchNext() {
    const { query, speed, onError, at } = this.#played;
    const began = performance.now();
    // Answers lead to further requests between two paints of a busy page, but not after a pause.
    const sincePaintS = (began - at) / 1000;
    if (this.isFetchingAhead || sincePaintS > LEAD_S) return;
    const now = query.time + sincePaintS * speed;
    const spacing = Math.max(this.#fetched.at(-1)?.step ?? 0, speed / MAX_RATE);
    const soonest = now + LATENCY_MARGIN * this.#latencyS * speed;
    let time = Math.max(this.#askedTime + Math.min(spacing, LEAD_S * speed), soonest);
    for (const showing of this.#fetched) {
      if (holdsAt(showing, time)) time = showing.to;
    }
    if (time > soonest + LEAD_S * speed) return;
    this.#askedTime = time;
    this.isFetchingAhead = true;
    this.fetch({ ...query, time }).then(() => {
      this.isFetchingAhead = false;
      this.#latencyS += ((performance.now() - began) / 1000 - this.#latencyS) / 3;
      this.#fetchNext();
    }, (error) => {
      this.isFetchingAhead = false;
      onError(error);
    });
  }
}
