// Building the page. Text only ever enters it as text nodes, so no name can become markup.

export const byId = (id) => document.getElementById(id);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** What a pane has under its title. */
export const bodyOf = (id) => byId(id).querySelector('.body');

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fill an element anew only if `data` has changed, so that a click or a selection survives. */
export function refill(parent, data, children) {
  const text = JSON.stringify(data);
  if (parent.filledWith !== text) parent.replaceChildren(...children());
  parent.filledWith = text;
}

/** Writing the same text again would make the browser lay the page out anew. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** A name that may be cut short, with the whole of it as a tooltip. */
export function nameTag(text, title = text) {
  return element('span', { className: 'name', title }, text);
}

/** A name that wraps after its dots and slashes. */
export function wrappingName(text, title = text) {
  const parts = text.split(/(?<=[./])/).flatMap((part) => [part, element('wbr')]);
  return element('span', { className: 'name', title }, ...parts);
}

/** How far a time is along a span, from 0 to 100. */
export function percentOf(time, [first, last]) {
  return clamp((100 * (time - first)) / (last - first || 1), 0, 100);
}

export const formatCount = (count) => count.toLocaleString('en');

export const formatTime = (time) => `${time.toFixed(3)} s`;

export function formatValue(value) {
  if (!Number.isFinite(value)) return '–';
  const size = Math.abs(value);
  if (Number.isInteger(value) && size < 1e15) return String(value);
  if (size < 1e-3) return value.toExponential(1);
  if (size < 1) return value.toFixed(4);
  if (size < 100) return value.toFixed(3);
  if (size < 1e9) return value.toFixed(2);
  return value.toExponential(3);
}
