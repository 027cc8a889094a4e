// Builds elements, and updates them in place. A string only ever becomes a text node.

const PROPERTIES = /^(on[a-z]+|value|checked|data)$/;
const assigned = new WeakMap(); // each element's properties, as opposed to its attributes

/** `h("a.button", {href}, "Open")`. The attributes may be left out. */
export function h(selector, ...rest) {
  return build(selector, rest, (tag) => document.createElement(tag));
}

export function svg(selector, ...rest) {
  return build(selector, rest, (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
}

function build(selector, rest, create) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  const options = rest[0]?.constructor === Object ? rest.shift() : {};
  const properties = {};
  for (const [name, value] of Object.entries(options)) {
    if (PROPERTIES.test(name)) properties[name] = value;
    else if (value === false || value == null) continue;
    else if (name === "class") classes.push(value);
    else if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.setAttribute("class", classes.join(" "));
  element.append(...nodes(rest));
  assigned.set(Object.assign(element, properties), properties);
  return element;
}

// An absent child leaves an empty node, so that its siblings keep their places when it appears.
function nodes(children) {
  return children.flat(Infinity).map((child) => {
    if (child instanceof Node) return child;
    return document.createTextNode(child === false || child == null ? "" : child);
  });
}

/** Gives `parent` these children, but keeps focus, scrolling and selections where it can. */
export function patch(parent, ...children) {
  const keyOf = (node) => node?.dataset?.key;
  const keyed = new Map([...parent.childNodes].filter(keyOf).map((node) => [keyOf(node), node]));
  let next = parent.firstChild;
  for (const wanted of nodes(children)) {
    const old = keyOf(wanted) ? keyed.get(keyOf(wanted)) : keyOf(next) ? null : next;
    keyed.delete(keyOf(wanted));
    if (old?.nodeName === wanted.nodeName) {
      if (old === next) next = next.nextSibling;
      else parent.insertBefore(old, next);
      update(old, wanted);
    } else if (next && !keyOf(next)) {
      next.replaceWith(wanted);
      next = wanted.nextSibling;
    } else parent.insertBefore(wanted, next);
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

/** Runs `change`. If that takes the focused element away, the nearest link or button gets the focus. */
export function keepingFocus(root, change) {
  const around = [];
  for (let node = document.activeElement; root.contains(node); node = node.parentNode) around.push(node);
  change();
  if (!around.length || document.activeElement !== document.body) return;
  const nearby = around.filter((node) => node.isConnected).map((node) => node.querySelector("a[href], button"));
  (around[0].isConnected ? around[0] : (nearby.find(Boolean) ?? root)).focus({ preventScroll: true });
}

function update(old, wanted) {
  if (old instanceof Text) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!wanted.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name === "style") old.style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const drawsItself = old.localName.includes("-");
  if (!drawsItself) patch(old, [...wanted.childNodes]);
  const properties = assigned.get(wanted);
  for (const name of Object.keys(assigned.get(old))) {
    if (name.startsWith("on") && !(name in properties)) old[name] = null;
  }
  for (const [name, value] of Object.entries(properties)) {
    const isBeingTyped = name === "value" && old.matches("input:focus");
    if (old[name] !== value && !isBeingTyped) old[name] = value;
  }
  assigned.set(old, properties);
}
