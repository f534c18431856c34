// The values in the plots' legends.

import { bodyOf } from './dom.js';
import { Follower, SAME_TIME_S, isWithin } from './moment.js';
import { coalesced } from './requests.js';

const PAUSE_MS = 100;

/** A line's value at the sample nearest to a time, or NaN in a gap and beyond its ends. */
function valueAt({ times, values, isHeld }, time, step) {
  if (isHeld) return values[times.findLastIndex((each) => each <= time + SAME_TIME_S)] ?? NaN;
  const distances = Array.from(times, (each, row) => (Number.isFinite(values[row]) ? Math.abs(each - time) : Infinity));
  const nearest = Math.min(...distances);
  const isBetween = times[0] <= time && time <= times.at(-1) && !distances.includes(Infinity);
  return isBetween || nearest <= step / 2 ? values[distances.indexOf(nearest)] : NaN;
}

export class Readings extends Follower {
  /** `spans` gives the span of each run on the page's axis, if two are compared. */
  constructor(run, plots, spans) {
    super(bodyOf('plot-pane'));
    Object.assign(this, { run, plots, spans });
    this.show = coalesced(() => this.#load(), (error) => this.cannotShow(error.message), { pauseMs: PAUSE_MS });
  }

  // The plots may be decimated, so the samples on either side of the cursor are asked for.
  async #load() {
    const { moment, run } = this;
    const { panels, ids } = this.plots;
    if (moment.lack) return;
    if (!panels.length) this.didShow(moment);
    if (!panels[0]?.isWhole) return;
    const lines = await run.lines(ids, moment.time, moment.time, 64);
    if (lines.read < 1) {
      this.show();
      return;
    }
    const own = await this.#read(lines.own, moment.time, 0);
    const references = await this.#read(lines.references, moment.time, 1);
    for (const panel of panels) panel.readOut(own, references);
    this.didShow(moment);
  }

  /** Return by id the `value`, and its `age` if it is the last before a gap. `which` is 1 for references. */
  async #read(lines, time, which) {
    const span = this.spans()[which];
    if (span && !isWithin(time, span)) return new Map();
    const readings = new Map([...lines].map(([id, line]) => [id, { value: valueAt(line, time, this.run.step) }]));
    // A command that has ended has no last value, as a second run has.
    if (which && !span) return readings;
    const inGaps = [...readings.keys()].filter((id) => !Number.isFinite(readings.get(id).value));
    const samples = inGaps.length ? await this.run.lastSamples(inGaps, time, which) : [];
    samples.forEach((sample, i) => {
      if (!sample) return;
      const age = time - sample[0];
      readings.set(inGaps[i], { value: sample[1], age: age > this.run.step / 2 ? age : undefined });
    });
    return readings;
  }
}
