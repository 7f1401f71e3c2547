"""A captured turn, without what nobody said and what its speaker marked as private."""

import re
from functools import cache

# The patterns are compiled on first use, because most turns need none of them.
_compiled = cache(re.compile)
# This stands where something was dropped. No text holds it, since NUL is replaced first.
_GAP = "\0"
_MOST_PASSES = 8
_OPENINGS = ("<", "[", "Caveat:", "# AGENTS", "# Context", "# Files", "What you remember:")

# A tag that stands alone between backticks is only mentioned.
_PRIVATE = r"(?ai)(<(?!(?<=`<)(?<!\w`<)/?private>`)/?private\s*>)"
_CODE = r"^[ \t]*(?P<fence>````?|~~~).*?\n[ \t]*(?P=fence)|(?<![\w`])`+[^`\n]+`+"
_REASONING = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad)"
_REMINDERS = r"system[-_]reminder|ide_[a-z_]+|environment_(?:context|details)|task-notification"
_REMINDERS += "|(?:hook|session)_context"
_TAG = rf"(?ai)</?(?:private|[\w-]{{0,20}}memor|(?:{_REASONING}|{_REMINDERS})[ >])"
# What Claude Code, Codex or an app writes in the user's name. It counts only at a turn's start.
_NOTICE = r"""(?sx)[\s\0]*+(?:
    <((?:local-)?command-[\w-]+|bash-(?:input|std\w+)|teammate-message|user-prompt-submit-hook
      |user_(?:instructions|shell_command|action)|turn_aborted|skill|subagent_notification
      |recommended_plugins|hook_prompt|goal_context|codex_internal_context)[ >].*?(?:</\1>|\Z)
    |<image(?:\ name=[^<>]*)?>(?=\s*(?:</image>|\Z))|</image>|<user-memory-input>
    |\[Request\ interrupted\ by\ user[^]\n]*]?|What\ you\ remember:(?=\n\n|\s*\Z)
    |Caveat:\ The\ messages\ below\ were\ generated[^\n]*
    |\#\ AGENTS\.md\ instructions.*?(?:</INSTRUCTIONS>|\Z)
    |\#\ (?:Context\ from\ my\ IDE|Files\ mentioned\ by).*?\n\#\#\ My\ request(?:\ for\ Codex)?:)"""
_INSERTED = (
    # An entry of memsift's own prompt, and the remark that MCP's `recall` may add.
    r"""(?mx)(?:^|(?<=[:：>.?!]))([ \t]*+)-\ \[(?:\d{4}-\d\d-\d\d(?:\ \d\d:\d\d)?|undated),\x20
        (?>(?:from\ (?:(?!-\ \[).)+?,\ )?id\ )(?:(?!-\ \[).)+?](?!\S)
        (?s:.*?)(?=</[\w-]{0,20}(?i:memor|context)|$(?!\n\1(?:\ \ |\t)))
        |^(?:Nothing\ relevant\ is\ remembered\.\n)?\(Search\ by\ meaning\ is\ down,.*""",
    # The wrapper and then the heading around the gap that those have left.
    r"""(?mx)<([\w-]++)[^<>]*>\s*+(?:[^\n\0<]{0,200}:\s*+)?\0[\s\0]*</\1>
        |<([\w-]{0,20}(?i:memor)[\w-]{0,20})(?:\ [^<>]*)?>(?:[^<\0]*+\0[^<]*+|\s*)</\2>
        |^(```|~~~|---)\w*\s+\0[\s\0]*^\3$""",
    r"""(?mx)(?:^|(?<=[.?!]\ ))[ \t]*+(?=[^\n\0]{1,200}+\s*+\0)
        (?:(?:[^\n\0.,?!]{1,40}|(?=[^\n\0]*(?i:memor|remember|recall))[^\n\0.,?!]+)[:：]\**
          |\#+\ [^\n\0?]{1,60}|(?:\[|\*\*|==|--)[^\n\0?]{1,60}[]*=-])\s*+\0""",
    # A gateway's metadata about the sender, with the time that it puts before the message.
    r"""(?mx)^[A-Z][\w ]{0,40}\(untrusted[\w ,]{0,40}\):\s*```json(?s:.*?)(?:\n```|\Z)
        (?:\s*\[(?:message_id:|[A-Z][a-z]{2}\ \d{4}-)[^]\n]{1,80}])*""",
    r"(?<=</task-notification>)\s+(?:Read the output file|Full transcript available).*",
    r"</user-memory-input>\s*\Z",
    # Reasoning as Mistral's models, Open WebUI and gpt-oss mark it.
    r"""(?sx)\A\s*(?:\[THINK].*?(?:\[/THINK]|\Z)|<details\ type="reasoning".*?(?:</details>|\Z)
        |<\|channel\|>analysis.*?(?:<\|channel\|>final<\|message\|>|\Z))""",
)


def spoken(text: str, role: str | None) -> str:
    """What was said in a turn, or "" if nothing was. `role` may also be a person's name.

    Text with nothing to drop is returned as it is, and so is any result of this function.
    """
    text = text.replace("\0", "\ufffd")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            text = re.sub("[\ud800-\udfff]", "\ufffd", text)
    for _ in range(_MOST_PASSES):
        # Looking for one character is several times quicker than looking for a word.
        is_suspect = (
            ("<" in text and _compiled(_TAG).search(text))
            or ("[" in text and _compiled(r"- \[[\du]").search(text))
            or ("(" in text and ("(untrusted" in text or "(Search by meaning" in text))
            or text.lstrip().startswith(_OPENINGS)
        )
        if not is_suspect or _GAP not in (marked := _with_gaps(text, role)):
            return text
        text = _compiled(r"(?<!\s)\s*+\0[\s\0]*").sub(_widest_space, marked).strip()
    # Dropping one wrapper can expose another, but only a crafted text does so this often.
    return ""


def _with_gaps(text: str, role: str | None) -> str:
    # Private text has a pass to itself, or the words before it could be taken for a heading.
    if _GAP in (marked := _without_private_pairs(text)):
        return marked
    for pattern in _INSERTED:
        text = _compiled(pattern).sub(_GAP, text)
    start = 0
    while role in ("user", None) and (notice := _compiled(_NOTICE).match(text, start)):
        start = notice.end()
    return _without_blocks(_GAP + text[start:] if start else text, role)


def _without_private_pairs(text: str) -> str:
    kept, opened = [], []
    for at, piece in enumerate(_compiled(_PRIVATE).split(text)):
        kept.append(piece)
        if at % 2 and piece[1] != "/":
            opened.append(len(kept) - 1)
        elif at % 2 and opened:
            kept[opened.pop() :] = [_GAP]
    return "".join(kept)


def _without_blocks(text: str, role: str | None) -> str:
    """Drop reminders, reasoning and unclosed private text, but no tag that is only mentioned."""
    names = _REMINDERS if role == "user" else f"{_REMINDERS}|{_REASONING}"
    # A block that starts a turn or a line may still be open, unless a named person wrote it.
    starts = r"(?:\A|(?<=\0))\s*+|^(?=<[\w:-]+>[^ ])"
    starts = starts if role in ("user", "assistant", None) else "(?!)"
    blocks = rf"""(?aimsx)(?P<code>{_CODE})|<private\s*>.*
        |(?:{starts})<(?P<first>{names})(?:\ [^<>]*)?>.*?(?:</(?P=first)>|\Z)
        |(?!(?<=\w\ )<[\w:-]+>(?:[.,?]|\ (?-i:[a-z])))  # These are words in a sentence.
            <(?P<tag>{names})>(?:(?!<(?:{names})>).)*?</(?P=tag)>
        |(?P<end>(?<![ "'(])</{_REASONING}>|</{_REASONING}>$)"""
    kept, at = [], 0
    # Some chat templates hold the opening tag, so that a reply has only the closing one.
    may_be_open = role in ("assistant", None)
    for found in _compiled(blocks).finditer(text):
        before, at = text[at : found.start()], found.end()
        kept.append(before)
        may_be_open = may_be_open and not _compiled(f"<{_REASONING}>").search(before)
        if code := found["code"]:
            kept.append(_compiled(r"(?is)<private\s*>(?!`).*[^`~\n]").sub(_GAP, code))
        elif found["end"] and may_be_open:
            kept = [_GAP]
        else:
            kept.append(found["end"] or _GAP)
    return "".join(kept) + text[at:]


def _widest_space(gap: re.Match[str]) -> str:
    """Of the spaces around what was dropped, the last of those with the most lines."""
    return max(reversed(gap[0].split(_GAP)), key=lambda space: space.count("\n")) or " "
