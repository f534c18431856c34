// Typed expressions. A series is plotted, and a value of the whole run is written out.

import { byId, element, formatValue } from './dom.js';
import { requestJson } from './requests.js';

/** Describe the channel with an expression's id, which is "=TEXT", a tab and an element's name. */
export function expressionChannel(id) {
  const [text, name] = id.slice(1).split('\t');
  return { id, name: name || text, group: text, unit: '' };
}

function sentence(text, { value, lack }) {
  if (lack) return `${text}: ${lack}`;
  return `${text} = ${Number.isFinite(value) ? formatValue(value) : value}`;
}

async function evaluate(text, tree, sides) {
  const results = await requestJson('expression', { text });
  const names = new Set(results.flatMap(({ elements = [] }) => elements));
  tree.add([...names].map((name) => `=${text}\t${name}`));
  const lines = [];
  results.forEach((result, place) => {
    if (result.elements) return;
    const run = sides.length > 1 ? `${sides[place].title}: ` : '';
    const className = result.lack ? 'bad' : '';
    lines.push(element('p', { className }, run + sentence(text, result)));
  });
  return lines;
}

export function listenToExpressions(tree, sides) {
  const answer = byId('answer');
  let askedCount = 0;
  byId('expression').hidden = false;
  byId('expression').onkeydown = async ({ key, target }) => {
    const text = target.value.replaceAll('\t', ' ').trim();
    if (key !== 'Enter' || !text) return;
    askedCount += 1;
    const number = askedCount;
    answer.replaceChildren(element('p', {}, 'Evaluating…'));
    const lines = await evaluate(text, tree, sides)
      .catch((error) => [element('p', { className: 'bad' }, error.message)]);
    if (number === askedCount) answer.replaceChildren(...lines);
  };
}
