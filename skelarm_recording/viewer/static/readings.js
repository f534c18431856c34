// The values in the plots' legends.

import { bodyOf } from './dom.js';
import { Follower, SAME_TIME_S, isWithin } from './moment.js';

const PAUSE_MS = 100;

/** A line's value at the sample nearest to a time, or NaN in a gap and beyond its ends. */
function valueAt({ times, values, isHeld }, time, step) {
  if (isHeld) return values[times.findLastIndex((each) => each <= time + SAME_TIME_S)] ?? NaN;
  const distanceOf = (each, row) => (
    Number.isFinite(values[row]) ? Math.abs(each - time) : Infinity
  );
  const distances = Array.from(times, distanceOf);
  const nearest = Math.min(...distances);
  const isBetween = times[0] <= time && time <= times.at(-1) && !distances.includes(Infinity);
  return isBetween || nearest <= step / 2 ? values[distances.indexOf(nearest)] : NaN;
}

export class Readings extends Follower {
  /** `spans` gives the span of each run on the page's axis, if two are compared. */
  constructor(run, plots, spans) {
    super(bodyOf('plot-pane'));
    this.run = run;
    this.plots = plots;
    this.spans = spans;
    this.show = this.oneAtATime(() => this.#load(), PAUSE_MS);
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
    const measured = await this.#read(lines.measured, moment.time, false);
    const references = await this.#read(lines.references, moment.time, true);
    for (const panel of panels) panel.readOut(measured, references);
    this.didShow(moment);
  }

  /** Return by id the `value`, and its `age` if it is the last before a gap. */
  async #read(lines, time, isReference) {
    const { step } = this.run;
    const span = this.spans()[isReference ? 1 : 0];
    const readings = new Map();
    if (span && !isWithin(time, span)) return readings;
    for (const [id, line] of lines) readings.set(id, { value: valueAt(line, time, step) });
    // A command that has ended has no last value, as a second run has.
    if (isReference && !span) return readings;
    const inGaps = [...readings.keys()].filter((id) => !Number.isFinite(readings.get(id).value));
    const samples = inGaps.length ? await this.run.lastSamples(inGaps, time, isReference) : [];
    samples.forEach((sample, place) => {
      if (!sample) return;
      const [sampleTime, value] = sample;
      const age = time - sampleTime;
      readings.set(inGaps[place], age > step / 2 ? { value, age } : { value });
    });
    return readings;
  }
}
