// Builds elements. Text only ever becomes a text node, so nobody's words are read as markup.

const builder = (create) => (name, attributes = {}, ...children) => {
  const [tag, ...classes] = name.split('.');
  const element = create(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith('on')) element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true ? '' : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...nodes(children));
  return element;
};

export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag));

function nodes(children) {
  return children.flat(Infinity).filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : document.createTextNode(printable(String(child)))));
}

// printable spells out the characters that would hide or reorder the text around them.
export function printable(text) {
  return text.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

// patch changes only what differs, so that focus, selections and animations outlast a refresh.
export function patch(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((fresh, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) old.replaceWith(fresh);
    else if (old instanceof Element) update(old, fresh);
    else if (old.data !== fresh.data) old.data = fresh.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  [old.onclick, old.onchange] = [fresh.onclick, fresh.onchange];
  patch(old, ...fresh.childNodes);
}
