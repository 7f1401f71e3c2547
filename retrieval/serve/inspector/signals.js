// Each signal of the ranking in plain words: its name, what it measures, and how a sentence says
// that a memory does better on it than others.

const SIGNALS = {
  keywords: [
    "Shared words",
    "It has the query's words. Rare ones count most.",
    "has more of the query's words",
  ],
  keywords_alone: [
    "Shared words, alone",
    "Words count for more when meaning cannot be compared.",
    "has more of the query's words",
  ],
  meaning: [
    "Similar meaning",
    "As a whole, it means something close to the query.",
    "is closer in meaning",
  ],
  tokens: [
    "Similar words",
    "Each word of the query has a close word in it.",
    "has words like those of the query",
  ],
  commonplace: [
    "Specific text",
    "A generic text resembles any query, so it is held back.",
    "is more specific",
  ],
  earlier_meaning: [
    "Earlier topic",
    "It means something close to the earlier messages.",
    "fits the earlier messages better",
  ],
  earlier_keywords: [
    "Earlier words",
    "It has words of the earlier messages.",
    "has words from the earlier messages",
  ],
  nearby: [
    "Turns around it",
    "The turns just before or after it match the query.",
    "is next to a turn that matches",
  ],
  same_day: [
    "Same day",
    "Other memories of that day match the query.",
    "is from a day with other good matches",
  ],
  named_speaker: [
    "Named person",
    "It is by or about the person whom the query names.",
    "is by or about the person named",
  ],
  assistant_wanted: [
    "Right speaker",
    "The query asks for the assistant's words, or for the user's.",
    "was said by the side that the query asks about",
  ],
  assistant_asked: [
    "Assistant's words",
    "The query asks what the assistant said.",
    "was said by the assistant",
  ],
  by_assistant: [
    "Speaker's role",
    "Tuning found that the assistant's turns do better, or worse.",
    "was said by the side that tuning favours",
  ],
  in_period: [
    "Named time",
    "It is from the time that the query names, or about it.",
    "fits the time that the query names",
  ],
  near_period: [
    "Near the time",
    "Nothing is from the time that the query names, but this is near it.",
    "is nearer to the time that the query names",
  ],
  order_asked: [
    "First or latest",
    "The query asks for the first or the latest.",
    "fits the order in time that the query asks for",
  ],
  in_session: [
    "In a conversation",
    "The query asks where a conversation left off.",
    "is part of a conversation",
  ],
  outdated: [
    "Up to date",
    "A memory is held back if a later one says much the same.",
    "has no later memory that says much the same",
  ],
  replaces: [
    "Replaces a match",
    "It seems to replace an earlier memory that matches the query.",
    "seems to replace an earlier match",
  ],
  replaced: [
    "Not replaced",
    "A memory is held back if a later one seems to replace it, even in other words.",
    "does not seem to have been replaced",
  ],
  recency: ["Recent", "A newer memory wins a near tie.", "is newer"],
  importance: [
    "Importance",
    "The importance that was given, or else estimated.",
    "counts as more important",
  ],
  kind_asked: [
    "Kind asked for",
    "It is a preference, a how-to, an event or a time, as the query asks.",
    "is the kind of memory that the query asks for",
  ],
  statement: [
    "A statement",
    "In a conversation, telling counts for more than asking.",
    "tells something rather than asks",
  ],
  tells_fact: [
    "Tells a fact",
    "In a conversation, it tells something that is worth remembering.",
    "tells something worth remembering",
  ],
  passages: [
    "Short text",
    "A long memory has many chances to match, so it is held back.",
    "is shorter",
  ],
  length: ["Says more", "In a list by time, longer memories come first.", "says more"],
};

export function signal(id) {
  const spaced = id.replaceAll("_", " ");
  const [name, meaning, advantage] = SIGNALS[id] ?? [spaced, "", `does better on ${spaced}`];
  return { id, name, meaning, advantage };
}
