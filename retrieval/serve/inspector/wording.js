// Small pieces of English.

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export const memories = (count) => counted(count, "memory", "memories");

export const listed = (items) => new Intl.ListFormat("en-GB").format(items);

/** Leaves out the parts that are false or empty. */
export const dotted = (parts) => parts.filter(Boolean).join(" · ");

export const shortened = (text, length) =>
  text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;

export const quoted = (text) => `“${shortened(text, 80)}”`;

/** The server gives times in the store's zone, so they need no conversion. */
export const dayOf = (time) => time.slice(0, 10);
export const minuteOf = (time) => time.slice(0, 16).replace("T", " ");
