// The findings: their count in the header, their list, and their ticks on the time bar.

import { byId, element, formatCount, formatTime, percentOf, refill } from './dom.js';

const isTimed = (finding) => finding.time !== null;
const GRAVE_LEVELS = ['ERROR', 'FATAL', 'WARN'];

function remarkOn(count, listedCount) {
  if (!count) return 'None, in what was looked at.';
  const leftOut = count - listedCount;
  return leftOut > 0 ? `${formatCount(leftOut)} later ones are not listed.` : '';
}

function coverageText([kind, isChecked, text]) {
  return `${kind}, ${isChecked ? 'checked' : 'not checked'}: ${text}`;
}

export class Findings {
  /** Those with a time, which the plots mark. */
  timed = [];
  #span = [0, 0];

  constructor(onChoose) {
    this.onChoose = onChoose;
    byId('count').hidden = false;
    byId('count').textContent = 'Looking for findings…';
    byId('count').onclick = () => {
      byId('findings').open = true;
      byId('findings').scrollIntoView();
    };
  }

  /** Each of `runs` has a `title`, a `count`, its first `findings`, and its `coverage`. */
  show(runs) {
    const named = (run, text) => (runs.length > 1 ? `${run.title}: ${text}` : text);
    const all = runs.flatMap((run, place) => (
      run.findings.map((finding) => ({ ...finding, place, text: named(run, finding.text) }))
    ));
    this.timed = all.filter(isTimed).sort((a, b) => a.time - b.time);

    const count = runs.reduce((sum, run) => sum + run.count, 0);
    const levels = new Set(all.map(({ level }) => level));
    byId('count').textContent = `${formatCount(count)} finding${count === 1 ? '' : 's'}`;
    byId('count').className = GRAVE_LEVELS.find((level) => levels.has(level)) ?? '';

    const listed = [...this.timed, ...all.filter((finding) => !isTimed(finding))];
    const remark = remarkOn(count, all.length);
    refill(byId('finding-list'), [listed, remark], () => [
      ...listed.map((finding) => this.#row(finding)),
      element('p', {}, remark),
    ]);

    const checks = runs.flatMap((run) => (
      run.coverage.map((check) => named(run, coverageText(check)))
    ));
    const checkList = byId('coverage').lastChild;
    refill(checkList, checks, () => checks.map((text) => element('li', {}, text)));
    this.placeTicks(this.#span);
  }

  showFailure(error) {
    byId('count').textContent = 'Findings unknown';
    byId('finding-list').replaceChildren(element('p', { className: 'bad' }, error.message));
  }

  #row(finding) {
    const when = isTimed(finding) ? formatTime(finding.time) : 'no time';
    const row = element(
      'button',
      { className: `finding ${finding.level}`, disabled: !isTimed(finding), title: finding.text },
      element('span', { className: 'when' }, `${when} · ${finding.kind}`),
      element('span', { className: 'what' }, finding.text),
    );
    row.onclick = () => this.onChoose(finding);
    return row;
  }

  placeTicks(span) {
    this.#span = span;
    const shown = this.timed.filter(({ end }) => end >= span[0]);
    refill(byId('ticks'), shown, () => shown.map((finding) => element('button', {
      className: finding.level,
      tabIndex: -1,
      title: `${formatTime(finding.time)}: ${finding.text}`,
      onclick: () => this.onChoose(finding),
    })));
    shown.forEach(({ time, end }, place) => {
      const { style } = byId('ticks').children[place];
      style.left = `${percentOf(time, span)}%`;
      style.width = `${percentOf(end, span) - percentOf(time, span)}%`;
    });
  }
}
