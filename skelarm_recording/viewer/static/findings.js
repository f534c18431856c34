// The findings: their count in the header, their list, and their ticks on the time bar.

import { byId, element, refill } from './dom.js';

const isTimed = (finding) => finding.time !== null;

export class Findings {
  /** Those with a time, which the plots mark. */
  timed = [];
  #span = [0, 0];

  constructor(onChoose) {
    this.onChoose = onChoose;
    Object.assign(byId('count'), { hidden: false, textContent: 'Looking for findings…' });
    byId('count').onclick = () => {
      byId('findings').open = true;
      byId('findings').scrollIntoView();
    };
  }

  /** Each of `runs` has a `title`, a `count`, its first `findings`, and its `coverage`. */
  show(runs) {
    const named = (run, text) => (runs.length > 1 ? `${run.title}: ${text}` : text);
    const all = runs.flatMap((run, place) => run.findings.map((each) => ({ ...each, place, text: named(run, each.text) })));
    this.timed = all.filter(isTimed).sort((a, b) => a.time - b.time);
    const count = runs.reduce((sum, run) => sum + run.count, 0);
    byId('count').textContent = `${count.toLocaleString('en')} finding${count === 1 ? '' : 's'}`;
    byId('count').className = ['ERROR', 'FATAL', 'WARN'].find((level) => all.some((each) => each.level === level)) ?? '';
    const remark = !count ? 'None, in what was looked at.'
      : count > all.length ? `${(count - all.length).toLocaleString('en')} later ones are not listed.` : '';
    const listed = [...this.timed, ...all.filter((each) => !isTimed(each))];
    refill(byId('finding-list'), [listed, remark], () => [...listed.map((each) => this.#row(each)), element('p', {}, remark)]);
    const coverage = runs.flatMap((run) => run.coverage.map(([kind, isChecked, text]) => (
      named(run, `${kind}, ${isChecked ? 'checked' : 'not checked'}: ${text}`))));
    refill(byId('coverage').lastChild, coverage, () => coverage.map((text) => element('li', {}, text)));
    this.placeTicks(this.#span);
  }

  showFailure(error) {
    byId('count').textContent = 'Findings unknown';
    byId('finding-list').replaceChildren(element('p', { className: 'bad' }, error.message));
  }

  #row(finding) {
    const when = isTimed(finding) ? `${finding.time.toFixed(3)} s` : 'no time';
    const row = element(
      'button',
      { className: `finding ${finding.level}`, disabled: !isTimed(finding), title: finding.text },
      element('span', { className: 'when' }, `${when} · ${finding.kind}`),
      element('span', { className: 'what' }, finding.text),
    );
    row.onclick = () => this.onChoose(finding);
    return row;
  }

  placeTicks([first, last]) {
    this.#span = [first, last];
    const share = (time) => Math.min(Math.max((100 * (time - first)) / (last - first || 1), 0), 100);
    const shown = this.timed.filter(({ end }) => end >= first);
    refill(byId('ticks'), shown, () => shown.map((finding) => element('button', {
      className: finding.level,
      tabIndex: -1,
      title: `${finding.time.toFixed(3)} s: ${finding.text}`,
      onclick: () => this.onChoose(finding),
    })));
    shown.forEach(({ time, end }, i) => {
      Object.assign(byId('ticks').children[i].style, { left: `${share(time)}%`, width: `${share(end) - share(time)}%` });
    });
  }
}
