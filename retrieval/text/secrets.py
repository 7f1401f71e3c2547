"""Replace the credentials in a text."""

import re
from collections.abc import Callable
from functools import cache

MASK = "[secret]"

# The patterns are compiled on first use, because most texts need few of them.
_compiled = cache(re.compile)

_PRIVATE_KEY = r"""(?x)(?P<value>-----BEGIN[A-Z0-9 ]{0,20}\ PRIVATE\ KEY(?:\ BLOCK)?-----
    (?:(?:\s|\\+[rn])++(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]*)*
    (?:(?:[\s"'>]|\\+[rn])*+[A-Za-z0-9+/=]{16,}+)+
    (?:(?:[\s"'>.…]|\\+[rn]|[A-Za-z0-9+/=]){0,200}?-----END[A-Z0-9 ]{1,40}-----)?)"""
_KNOWN_SHAPE = r"""(?ax)(?:(?<![\w-])|(?<=\\n))(?P<value>
    (?:sk-|[sr]k_(?:live|test)_|whsec_|github_pat_|gl(?:pat|ptt|rt|dt|cbt)-|xox[a-z][-.]|xapp-
      |GOCSPX-|ya29\.|1//0|pypi-Ag|dckr_pat_|sb_secret_|lsv2_|tvly-|pcsk_|nvapi-|hv[sb]\.|sq0csp-
      |sntry[su]_|ATATT|AGE-SECRET-KEY-|SG\.[\w-]{22}\.|\d{8,10}:AA)[\w-]{16,}(?:\.[\w-]{16,})*=*
    |(?:gh[pousr]_|hf_|npm_|gsk_|xai-|pplx-|r8_|sk_|sbp_|do[opr]_v1_|shp(?:at|ss|ca)_|lin_api_|ntn_
      |secret_|dapi)[A-Za-z0-9]{30,}
    |AIza[\w-]{30,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]+)*
    |[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,})"""
_WEBHOOK = r"""(?ax)(?:hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/
    |webhook\.office\.com/webhookb2/|hooks\.zapier\.com/hooks/catch/|api\.telegram\.org/bot)
    (?P<value>[\w/@:-]{12,})"""
_HEADER = r"""(?aix)(?:\bbearer|authorization\W{1,6}(?:basic|token|bot|api-?key))\ +
    (?P<value>[\w~+/-][\w.~+/-]{6,}[\w~+/-]=*)"""
_IN_URL = r"""://[^\s:/?#"'`]*:(?!\d+[/?#,])(?P<value>[^\s/"`]+)@(?=[\w\[$<{])"""
_IN_COMMAND = r"""(?x)(?:\bcurl\ [^\n|]{0,200}?(?<=\ )(?:-u|--user)\ ?["']?[^\s:]{1,80}:
    |\b(?:mysql\w{0,5}|mariadb)\ [^\n|]{0,200}?(?<=\ )-p["']?
    |\b(?:sshpass|(?:docker|podman)\ login[^\n|]{0,200}?)\ -p\ ?["']?)(?P<value>[^\s"'`]+)"""
_NAMES = ("pass", "pwd", "secret", "token", "key", "auth", "credential")
_ASSIGNMENT = r"""(?aix)(?<![\w-])(?P<prose>(?<=\w\ ))?(?P<flag>--)?
    (?P<name>[\w-]{0,60}?(?:pass(?:w(?:or)?d|phrase)?|pwd|secret|token
      |(?:api\ )?key|auth|credentials?)
      (?:_?\d+|[_-](?:base|value|prod|production|dev|staging|test|live|old|new))?)
    (?P<sign>(?:\\?["']]?)?(?:[ ]*:[ ]*str(?:ing)?(?=[ ]*=))?[ \t]*(?::=|=>|=(?!=)|:(?!:))[ \t]*
      |(?(flag)[ ]+(?!-)|(?!)))
    (?P<quote>\\?["']|`)?
    (?P<value>(?(quote)(?:(?!(?P=quote))(?:\\.|[^\n\\])){1,4096}+(?=(?P=quote))
      |(?![{(\[]|[a-z_][a-z_.:]{0,80}[(\[])
       (?:(?![;&,]\w[\w ]{0,30}=|\\n|</)(?!["'`])[!-~])+(?<![.,;:)}\]\\])))"""
_CARD = r"""(?ax)(?<![\w/=+#-])(?<!\d[.,])(?P<value>
    (?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|35\d\d|6011|6[245]\d\d)
      (?P<gap>[ -]?)\d{4}(?P=gap)\d{4}(?P=gap)\d{4}
    |3[04678]\d\d[ -]?\d{6}[ -]?\d{4,5})(?![\w-]|[.,]\d{3})"""
_PLACEHOLDER = r"""(?ix)\[secret]|^[<\[].*[>\]]$|^<
    |^\$(?:[{(]|[a-z_]+$|(?-i:[A-Z_\d]+$))|\$\{|\{\{|^\{.*}$
    |^%(?:s$|\(|\w+%$)|xxx|\*\*\*|\.\.\.|…|your|placeholder|redacted|[_-]here$|^\W*$
    |^(?:(?:my|the|some|new|old|test|fake|dummy|example|db|api|access|auth|user)?[\W_]?
        (?:pass(?:word)?|pwd|secret|token|key))+$
    |^(?:true|false|null|none|nil|undefined|yes|no|on|off|str|string|bytes|int|bool
        |any|required|optional)$"""


def masked(text: str) -> str:
    """The text with "[secret]" in place of each credential. Masking it again changes nothing."""
    lower = text.lower()
    for hints, pattern, is_secret in _RULES:
        if any(map(lower.__contains__, hints)):
            text = _replaced(text, pattern, is_secret)
    return text


def _replaced(text: str, pattern: str, is_secret: Callable[[re.Match[str]], object]) -> str:
    kept: list[str] = []
    at = 0
    for found in _compiled(pattern).finditer(text):
        if is_secret(found):
            kept += text[at : found.start("value")], MASK
            at = found.end("value")
    return "".join(kept) + text[at:]


def _is_filled_in(found: re.Match[str]) -> bool:
    return not _compiled(_PLACEHOLDER).search(found["value"])


def _is_random(found: re.Match[str]) -> bool:
    value = found["value"]
    is_mixed = re.search(r"[A-Za-z]\d+[A-Za-z]|\d{6}|[a-z][A-Z]{2}[a-z]", value)
    return bool(is_mixed) and not re.search(r"(?i)x{6}|your[_-]", value)


def _is_assigned(found: re.Match[str]) -> bool:
    name, sign, value = found["name"], found["sign"], found["value"]
    if not _is_filled_in(found):
        return False
    is_random = len(value) >= 16 and " " not in value and _is_random(found)
    if not re.search(r"(?i)passw|phrase|secret|_p(ass|wd)|(api|access|auth).?(key|token)", name):
        return is_random and name.lower() != "key"
    if found["quote"] or found["flag"] or (name.isupper() and sign == "="):
        return True
    if found["prose"] is not None and sign.startswith(":") and name.isalpha():
        return is_random
    return bool(re.search(r"[\d!@#$%^]", value))


def _passes_luhn(found: re.Match[str]) -> bool:
    digits = [int(one) for one in reversed(found["value"]) if one.isdigit()]
    return sum(digits[::2] + [sum(divmod(2 * one, 10)) for one in digits[1::2]]) % 10 == 0


# A pattern is tried only on a text that holds one of its hints, in any case.
_RULES = (
    (("private key",), _PRIVATE_KEY, bool),
    (("://",), _IN_URL, _is_filled_in),
    (("hooks", "telegram"), _WEBHOOK, _is_random),
    (("bearer", "authorization"), _HEADER, _is_random),
    ((" -u", " --user", " -p"), _IN_COMMAND, _is_filled_in),
    (_NAMES, _ASSIGNMENT, _is_assigned),
    (("",), _KNOWN_SHAPE, _is_random),
    (("",), _CARD, _passes_luhn),
)
