// Builds elements. A string only ever becomes a text node, so a memory's text stays text.

export const byId = (id) => document.getElementById(id);

/**
 * `name` is a tag with any classes, as in "p.faint". An object of properties may come before the
 * children. Children that are false or null are left out.
 */
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const { key, ...properties } = children[0]?.constructor === Object ? children.shift() : {};
  const made = Object.assign(document.createElement(tag), properties);
  if (classes.length) made.classList.add(...classes);
  // When a view is drawn again, the focus returns to the element with the same key.
  if (key) made.dataset.key = key;
  made.append(...present(children));
  return made;
}

export const present = (children) => children.flat(Infinity).filter(Boolean);

export const button = (text, onclick, key = text) =>
  element("button", { type: "button", onclick, key }, text);

export const folded = (summary, ...children) =>
  element("details", element("summary", summary), children);

/** Remembers where the focus is. The result puts it back there, or on `fallback`, if it was lost. */
export function holdFocus() {
  const held = document.activeElement;
  return (fallback) => {
    if (held === document.body || document.activeElement !== document.body) return;
    const same = document.querySelector(`[data-key="${CSS.escape(held.dataset.key ?? "")}"]`);
    for (const candidate of present([held, same, fallback])) {
      if (document.activeElement === document.body) candidate.focus({ preventScroll: true });
    }
  };
}
