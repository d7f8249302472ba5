// Describes a page, and brings the document into line with a description. Elements are changed in
// place, so focus, selection and scrolling survive an update. A string only ever becomes text.

/**
 * Attributes, and: `key` (identity among siblings), `on…` (handlers), `style` (properties), `value`
 * (of an input) and `modal` (whether a dialog is open).
 * @typedef {Record<string, any>} Props
 */
/** @typedef {{ tag: string, props: Props, children: (View | string)[] }} View */
/** @typedef {View | string | number | false | null | undefined} Child */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Props>} */
const applied = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `td.number`.
 * @param {Props} props
 * @param {(Child | Child[])[]} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const shown = children.flat().flatMap((child) => {
    if (typeof child === "number") return [String(child)];
    return child ? [child] : [];
  });
  return { tag, props: { key: selector, ...props, class: [...classes, props.class ?? ""].join(" ").trim() || null }, children: shown };
}

/**
 * @param {Element} root
 * @param {View[]} views
 */
export function draw(root, views) {
  const focused = document.activeElement;
  const shelters = [];
  for (let it = focused?.parentElement; it; it = it.parentElement) {
    if (it.hasAttribute("tabindex")) shelters.push(it);
  }
  patchChildren(root, views);
  // When the row that had the focus goes, the keyboard carries on from its panel.
  if (focused && !focused.isConnected) shelters.find((it) => it.isConnected)?.focus({ preventScroll: true });
  for (const dialog of root.querySelectorAll("dialog")) {
    if (!applied.get(dialog)?.modal) dialog.close();
    else if (!dialog.open) dialog.showModal();
  }
}

/**
 * @param {Element} parent
 * @param {(View | string)[]} views
 */
function patchChildren(parent, views) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const identity = node instanceof Element ? `${node.localName} ${applied.get(node)?.key}` : "";
    spare.set(identity, [...(spare.get(identity) ?? []), node]);
  }
  const nodes = views.map((view) => {
    if (typeof view !== "string") {
      const old = spare.get(`${view.tag} ${view.props.key}`)?.shift();
      return patch(/** @type {HTMLElement} */ (old ?? create(parent, view.tag)), view);
    }
    const text = spare.get("")?.shift() ?? document.createTextNode("");
    if (text.nodeValue !== view) text.nodeValue = view;
    return text;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving an element would blur it, so the others move around the one with the focus.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Element} parent
 * @param {string} tag
 */
function create(parent, tag) {
  const drawing = tag === "svg" || parent.namespaceURI === SVG;
  return drawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

/**
 * @param {HTMLElement} element
 * @param {View} view
 */
function patch(element, { props, children }) {
  const before = applied.get(element) ?? {};
  applied.set(element, props);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "value") {
      if (Reflect.get(element, name) !== value) Reflect.set(element, name, value);
    } else if (value === before[name] || name === "key" || name === "modal") {
      continue;
    } else if (name === "style") {
      Object.assign(element.style, value);
    } else if (name.startsWith("on")) {
      Reflect.set(element, name, value ?? null);
    } else if (value === null || value === undefined) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, String(value));
    }
  }
  patchChildren(element, children);
  return element;
}
