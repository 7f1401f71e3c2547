"""A captured turn, without what nobody said and what its speaker marked as private."""

import re
from functools import cache

# The patterns are compiled on first use, because most turns need none of them.
_compiled = cache(re.compile)
# Stands where something was dropped. It is free for that, since NUL is replaced first.
_GAP = "\0"
_MOST_PASSES = 6

_PRIVATE = r"(?i)(<(?:(?<!`<)/?private\s*>|/?private\s*>(?!`)))"
_REASONING = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad)"
_REMINDERS = r"system[-_]reminder|ide_[a-z_]+|environment_(?:context|details)|task-notification"
_CODE = r"^[ \t]*(?P<fence>````?|~~~).*?\n[ \t]*(?P=fence)|(?<!`)`+[^`\n]+`+"
# What Claude Code and Codex write in the user's name. It counts only at the start of a turn.
_OPENINGS = ("[Request interrupted by user", "Caveat: The messages", "# ", "What you remember:")
_NOTICE = r"""(?sx)[\s\0]*(?:
    <((?:local-)?command-[\w-]+|bash-(?:input|std\w+)|teammate-message|user-prompt-submit-hook
      |user_(?:instructions|shell_command|action)|turn_aborted|skill|subagent_notification
      |recommended_plugins|hook_prompt|goal_context|codex_internal_context)[ >].*?(?:</\1>|\Z)
    |</?image(?:\ name=[^<>]*)?>(?=\s*(?:</?image|\Z))|(?<=>)\s*</image>
    |<user-memory-input>|\[Request\ interrupted\ by\ user[^]\n]*]?
    |What\ you\ remember:(?=\n\n|\s*\Z)
    |Caveat:\ The\ messages\ below\ were\ generated[^\n]*
    |\#\ AGENTS\.md\ instructions.*?(?:</INSTRUCTIONS>|\Z)
    |\#\ (?:Context\ from\ my\ IDE|Files\ mentioned\ by).*?\n\#\#\ My\ request(?:\ for\ Codex)?:)"""
_HEADING = r"""(?mx)^[ \t]*+(?:
    (?:[^\n\0]{1,40}|(?=[^\n\0]{0,200}(?i:memor|remember|recall))[^\n\0]{1,200})[:：]\**
    |(?:\#+\ |\*\*|\[|==|--)[^\n\0]{1,60})\s*+\0"""
# Each of these is replaced in turn, so a heading or wrapper goes if only a gap is left under it.
_INSERTED = (
    # The entries of memsift's own prompt, and the remark that MCP's `recall` may add.
    r"""(?mx)(?:^|(?<=[:：>"\0]))[ \t]*+-\ \[(?:\d{4}-\d\d-\d\d(?:\ \d\d:\d\d)?|undated),
        \ (?:from\ .{1,512}?,\ )??id\ .*?(?:\n[ \t].*?)*?
        (?=</[\w-]*(?:memor|context)|$(?!\n[ \t]))""",
    r"(?m)^(?:Nothing relevant is remembered\.\n)?\(Search by meaning is down, .*",
    _HEADING,
    r"<([\w-]++)[^<>]*>\s*\0[\s\0]*</\1>|<([\w-]{0,20}memor[\w-]{0,20})>\s*</\2>",
    r"(?m)^(```|~~~|---)\w*\s+\0[\s\0]*^\1$",
    _HEADING,
    # A gateway's metadata about the sender, with the time that it puts before the message.
    r"""(?mx)^[A-Z][\w ]{0,40}\(untrusted[\w ,]{0,40}\):\s*```json(?s:.*?)(?:\n```|\Z)
        (?:\s*\[(?:message_id:|[A-Z][a-z]{2}\ \d{4}-)[^]\n]{1,80}])*""",
    r"(?<=</task-notification>)\s+(?:Read the output file|Full transcript available).*",
    r"</user-memory-input>\s*\Z",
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
        if not (
            ("<" in text and ">" in text)
            or ("]" in text and ("- [undated, " in text or "- [" in text))
            or ("(" in text and ("(untrusted" in text or "(Search by meaning" in text))
            or text.lstrip().startswith(_OPENINGS)
        ) or _GAP not in (marked := _with_gaps(text, role)):
            return text
        text = _compiled(r"(?<!\s)\s*\0[\s\0]*").sub(_widest_space, marked).strip()
    # Dropping one wrapper can expose another, but only a crafted text does so this often.
    return ""


def _with_gaps(text: str, role: str | None) -> str:
    text = _without_private_pairs(text)
    for pattern in _INSERTED:
        text = _compiled(pattern).sub(_GAP, text)
    start = 0
    while role in ("user", None) and (notice := _compiled(_NOTICE).match(text, start)):
        start = notice.end()
    return _without_blocks(_GAP + text[start:] if start else text, role)


def _without_private_pairs(text: str) -> str:
    kept: list[str] = []
    opened = []
    for at, piece in enumerate(_compiled(_PRIVATE).split(text)):
        kept.append(piece)
        if at % 2 and piece[1] != "/":
            opened.append(len(kept) - 1)
        elif at % 2 and opened:
            kept[opened.pop() :] = [_GAP]
    return "".join(kept)


def _without_blocks(text: str, role: str | None) -> str:
    """Drop reminders, reasoning and unclosed private text. A tag in code or prose is a mention."""
    names = _REMINDERS if role == "user" else f"{_REMINDERS}|{_REASONING}"
    blocks = rf"""(?imsx)(?P<code>{_CODE})|<private\s*>.*
        |(?:^|(?<=\0))[ \t]*<(?P<first>{names})(?:\ [^<>]*)?>.*?(?:</(?P=first)>|\Z)
        |(?<!\w\ )<(?P<tag>{names})>(?:(?!<(?:{names})>).)*?</(?P=tag)>
        |<(?P<tight>{names})>(?![ .,?])(?:(?!<(?:{names})>).)*?</(?P=tight)>
        |(?P<end>(?<![ "'(>])</{_REASONING}>|</{_REASONING}>$)"""
    kept, at = [], 0
    is_in_reasoning = role in ("assistant", None)
    for found in _compiled(blocks).finditer(text):
        before, at = text[at : found.start()], found.end()
        kept.append(before)
        is_in_reasoning = is_in_reasoning and not _compiled(f"<{_REASONING}>").search(before)
        if code := found["code"]:
            kept.append(_compiled(r"(?is)<private\s*>(?!`).*[^`~\n]").sub(_GAP, code))
        elif not found["end"]:
            kept.append(_GAP)
        else:
            # Some chat templates hold the opening tag, so the reply has only the closing one.
            kept = [_GAP] if is_in_reasoning else [*kept, found["end"]]
    return "".join(kept) + text[at:]


def _widest_space(gap: re.Match[str]) -> str:
    """Of the spaces around what was dropped, the last of those with the most lines."""
    return max(reversed(gap[0].split(_GAP)), key=lambda space: space.count("\n")) or " "
