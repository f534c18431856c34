// The view, kept in the address after its #, so that a reload or a link shows the same.

// Browsers refuse to have the address changed on every frame.
const WRITE_AFTER_MS = 200;
const values = new URLSearchParams(location.hash.slice(1));
let timer = null;

export const recalled = (name) => values.get(name);

/** The list that `name` has, or null if the address says nothing of it. */
export function recalledList(name) {
  return values.has(name) ? values.getAll(name).filter(Boolean) : null;
}

/** The numbers that `name` has, if they are `count` finite ones. */
export function recalledNumbers(name, count) {
  const numbers = (values.get(name) ?? '').split('_').map(parseFloat);
  return numbers.length === count && numbers.every(Number.isFinite) ? numbers : null;
}

function itemsOf(value) {
  if (Array.isArray(value)) return value.length ? value : [''];
  return value ? [value] : [];
}

/** Keep a text or a list of them. An empty text or null is left out, and an empty list is not. */
export function remember(name, value) {
  const items = itemsOf(value);
  if (JSON.stringify(items) === JSON.stringify(values.getAll(name))) return;
  values.delete(name);
  for (const item of items) values.append(name, item);
  timer ??= setTimeout(writeAddress, WRITE_AFTER_MS);
}

export function writeAddress() {
  clearTimeout(timer);
  timer = null;
  const readable = String(values).replace(/%2F|%3A|%40/g, decodeURIComponent);
  history.replaceState(null, '', `#${readable}`);
}

export function rememberNumbers(name, numbers) {
  remember(name, numbers?.map((number) => Number(number.toFixed(6))).join('_'));
}

/** Give a text box or a menu its value from the address, and keep its changes there. */
export function keepValue(input, name, onChange) {
  input.value = recalled(name) ?? input.value;
  if (input.selectedIndex < 0) input.selectedIndex = 0;
  input.addEventListener(input.matches('select') ? 'change' : 'input', () => {
    remember(name, input.value);
    onChange();
  });
}

/** Open or close a pane as the address says, and keep what the user does to it there. */
export function keepPane(pane, onToggle = () => {}) {
  if (recalled(pane.id)) pane.open = recalled(pane.id) === 'open';
  const title = pane.firstElementChild;
  title.addEventListener('click', () => remember(pane.id, pane.open ? 'closed' : 'open'));
  pane.addEventListener('toggle', onToggle);
}

addEventListener('hashchange', () => {
  clearTimeout(timer);
  location.reload();
});
