// A camera's pictures of one run: those that were fetched, and fetching ahead while playing.

import { SAME_TIME_S } from './moment.js';
import { request } from './requests.js';

/** While playing, pictures are fetched up to this much of the wall clock before they are due. */
const LEAD_S = 0.4;
const MAX_FETCHING = 2;
const MAX_RATE = 30;

/** Whether a fetched picture is the camera's at a time of its run. */
export const holdsAt = ({ from, to }, time) => from <= time + SAME_TIME_S && time + SAME_TIME_S < to;

export class Pictures {
  /** In order of time. Each is the server's `Showing`, with `picture`, `from` and `to`. */
  #fetched = [];
  #fetching = 0;
  #askedTime = -Infinity;
  #playedTime = -Infinity;
  #latencyS = 0.05;

  /** `pixels` is the most that a picture needs on a side. */
  constructor(camera, source, pixels) {
    Object.assign(this, { camera, source, pixels });
  }

  /** Return the last that begins by a time, and forget those that playing on will not need. */
  latest(time, speed) {
    const found = this.#fetched.findLast(({ from }) => from <= time + SAME_TIME_S);
    const horizon = time + 2 * speed * Math.max(LEAD_S, this.#latencyS);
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

  /** Ask for the next picture that can arrive in time. A slow server thus skips some. */
  fetchAhead(query, speed, onError) {
    if (query.time < this.#playedTime) this.#askedTime = -Infinity;
    this.#playedTime = query.time;
    const spacing = Math.max(this.#fetched.at(-1)?.step ?? 0, speed / MAX_RATE);
    const soonest = query.time + this.#latencyS * speed;
    let time = Math.max(this.#askedTime + Math.min(spacing, LEAD_S * speed), soonest);
    for (const showing of this.#fetched) {
      if (holdsAt(showing, time)) time = showing.to;
    }
    if (this.#fetching >= MAX_FETCHING || time > Math.max(query.time + LEAD_S * speed, soonest)) return;
    this.#askedTime = time;
    this.#fetching++;
    const began = performance.now();
    this.fetch({ ...query, time }).catch(onError).finally(() => {
      this.#fetching--;
      this.#latencyS += ((performance.now() - began) / 1000 - this.#latencyS) / 3;
    });
  }

  get isFetchingAhead() {
    return this.#fetching > 0;
  }
}
