// Reads JSON without rounding. Metadata often holds ids that are too long for JavaScript's numbers.

const isRounded = (value, source) => !Number.isSafeInteger(value) && /^-?\d+$/.test(source);

/** Such a number becomes an object that JSON.stringify writes with its original digits. */
export const parseJson = (text) =>
  JSON.parse(text, (_, value, { source } = {}) =>
    isRounded(value, source) ? JSON.rawJSON(source) : value,
  );
