// The signals of the ranking in plain words.

/** Each one's name, and what it measures. */
const SIGNALS = {
  keywords: ["Shared words", "It has the query's words. Rare ones count most."],
  keywords_alone: ["Shared words, alone", "Words count for more when meaning cannot be compared."],
  meaning: ["Similar meaning", "As a whole, it means something close to the query."],
  tokens: ["Similar words", "Each word of the query has a close word in it."],
  commonplace: ["Specific text", "A generic text resembles any query, so it is held back."],
  earlier_meaning: ["Earlier topic", "It means something close to the earlier messages."],
  earlier_keywords: ["Earlier words", "It has words of the earlier messages."],
  nearby: ["Turns around it", "The turns just before or after it match the query."],
  same_day: ["Same day", "Other memories of that day match the query."],
  named_speaker: ["Named person", "It is by or about the person whom the query names."],
  assistant_wanted: [
    "Right speaker",
    "The query asks for the assistant's words, or for the user's.",
  ],
  assistant_asked: ["Assistant's words", "The query asks what the assistant said."],
  by_assistant: ["Speaker's role", "Tuning found that the assistant's turns do better, or worse."],
  in_period: ["Named time", "It is from the time that the query names, or about it."],
  near_period: [
    "Near the time",
    "Nothing is from the time that the query names, but this is near it.",
  ],
  order_asked: ["First or latest", "The query asks for the first or the latest."],
  in_session: ["In a conversation", "The query asks where a conversation left off."],
  outdated: ["Up to date", "A memory is held back if a later one says much the same."],
  replaces: ["Replaces a match", "It seems to replace an earlier memory that matches the query."],
  replaced: [
    "Not replaced",
    "A memory is held back if a later one seems to replace it, even in other words.",
  ],
  recency: ["Recent", "A newer memory wins a near tie."],
  importance: ["Importance", "The importance that was given, or else estimated."],
  kind_asked: [
    "Kind asked for",
    "It is a preference, a how-to, an event or a time, as the query asks.",
  ],
  statement: ["A statement", "In a conversation, telling counts for more than asking."],
  tells_fact: ["Tells a fact", "In a conversation, it tells something that is worth remembering."],
  passages: ["Short text", "A long memory has many chances to match, so it is held back."],
  length: ["Says more", "In a list by time, longer memories come first."],
};

/** How a sentence says that a memory does better on one than others do. */
const ADVANTAGES = {
  keywords: "has more of the query's words",
  keywords_alone: "has more of the query's words",
  meaning: "is closer in meaning",
  tokens: "has words like those of the query",
  commonplace: "is more specific",
  earlier_meaning: "fits the earlier messages better",
  earlier_keywords: "has words from the earlier messages",
  nearby: "is next to a turn that matches",
  same_day: "is from a day with other good matches",
  named_speaker: "is by or about the person named",
  assistant_wanted: "was said by the side that the query asks about",
  assistant_asked: "was said by the assistant",
  by_assistant: "was said by the side that tuning favours",
  in_period: "fits the time that the query names",
  near_period: "is nearer to the time that the query names",
  order_asked: "fits the order in time that the query asks for",
  in_session: "is part of a conversation",
  outdated: "has no later memory that says much the same",
  replaces: "seems to replace an earlier match",
  replaced: "does not seem to have been replaced",
  recency: "is newer",
  importance: "counts as more important",
  kind_asked: "is the kind of memory that the query asks for",
  statement: "tells something rather than asks",
  tells_fact: "tells something worth remembering",
  passages: "is shorter",
  length: "says more",
};

export function signal(id) {
  const spaced = id.replaceAll("_", " ");
  const [name, meaning] = SIGNALS[id] ?? [spaced, ""];
  return { id, name, meaning, advantage: ADVANTAGES[id] ?? `does better on ${spaced}` };
}
