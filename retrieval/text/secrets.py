"""Replace the credentials in a text."""

import re
from functools import cache

MASK = "[secret]"
_MOST_PASSES = 4

# The patterns are compiled on first use, because most texts need few of them.
_compiled = cache(re.compile)

# Of each match, only the group "value" is replaced.
_PRIVATE_KEY = r"""(?x)(?P<value>-----BEGIN[A-Z0-9 ]{0,20}\ PRIVATE\ KEY(?:\ BLOCK)?-----
    (?:(?:\s|\\+[rn])++(?:Proc-Type|DEK-Info|Version|Comment):[\w .,:/()-]{1,80}+){0,4}
    (?:(?:[\s"'>]|\\+[rn])*+[A-Za-z0-9+/=]{16,}+)++
    (?:[\s"'>.…\\A-Za-z0-9+/=]{0,200}-----END[A-Z0-9 ]{1,40}-----)?)"""
_KNOWN_SHAPE = r"""(?ax)(?:(?<![\w-])|(?<=\\n))(?P<value>
    (?:sk-|[sr]k_(?:live|test)_|whsec_|github_pat_|gl(?:pat|ptt|rt|dt|cbt)-|xox[a-z][-.]|xapp-
      |GOCSPX-|ya29\.|1//0|pypi-Ag|dckr_pat_|sb_secret_|lsv2_|tvly-|pcsk_|nvapi-|hv[sb]\.|sq0csp-
      |sntry[su]_|ATATT|AGE-SECRET-KEY-|SG\.[\w-]{22}\.|\d{8,10}:AA)[\w-]{16,}(?:\.[\w-]{16,})*=*
    |(?:gh[pousr]_|hf_|npm_|gsk_|xai-|pplx-|r8_|sk_|sbp_|do[opr]_v1_|shp(?:at|ss|ca)_|lin_api_|ntn_
      |secret_|dapi)[A-Za-z0-9]{30,}
    |AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]+)*|[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}
    |(?P<aws>AKIA|ASIA)[A-Z0-9]{16}\b)"""
_WEBHOOK = r"""(?ax)(?:hooks\.slack\.com/\w+/|discord(?:app)?\.com/api/webhooks/
    |webhook\.office\.com/webhookb2/|hooks\.zapier\.com/hooks/catch/|api\.telegram\.org/bot)
    (?P<value>[\w/@:-]{12,})"""
_HEADER = r"""(?aix)(?:authorization\W{1,6}(?:basic|bearer|token|bot|api-?key)
    |\bbearer(?=\ [\w.~+/-]{16}))\ +(?P<value>(?!(?-i:[A-Z]?[a-z_.-]+)(?![\w=]))[\w.~+/-]{8,}=*)"""
_IN_URL = r"""(?x)://[^\s:/?\#"'`\[]*:(?!(?:\d{1,5}|(?i:port))[/?,])
    (?P<value>(?:(?!://)[^\s@"`])*+(?:@[^\s@/?"`,]*)*)@(?=[\w\[$<{])"""
_IN_COMMAND = r"""(?ax)(?:\bcurl\ [^\n|]{0,200}?(?<=\ )(?:-u|--user)\ ?["']?[^\s:]{1,80}:
    |\b(?:mysql\w{0,5}|mariadb)\ [^\n|]{0,200}?(?<=\ )-p(?!ort)["']?
    |\b(?:sshpass|(?:docker|podman)\ login[^\n|]{0,200}?)\ -p\ ?["']?
    |(?:\ PASSWORD|(?i:with\ password|identified\ by))\ ')(?P<value>[^\s"'`]+)"""
_NAMES = ("pass", "pw", "secret", "token", "key", "auth", "cred")
_ASSIGNMENT = r"""(?aix)(?:(?<![\w:-])|(?<=\\n))(?=[\w-]++[ \t]*+(?:[^a-z]|key)|--)
    (?P<prose>(?<=\w\ ))?(?P<flag>--)?
    (?P<name>(?:api\ |access\ |secret\ )?[\w-]{0,60}?
      (?:pass(?:w(?:or)?d|phrase)?|pwd?|secret|token|key|auth|credentials?)
      (?:_?\d+|[_-](?:base|value|prod|production|dev|staging|test|live|old|new))?)
    (?P<sign>(?:(?:\\?["']]?|\*\*)?(?::\ ?str(?:ing)?(?=\ ?=))?[ \t]*+(?::=|=>|=(?!=)|:(?:\*\*\ )?)
      |>(?=[^<\s]{1,200}</)|\s+value:  # XML, and Kubernetes' lists of variables
      |(?-i:(?<=[A-Z]))["'],(?=\ ?["'])|(?(flag)\ (?!-)|(?!)))[ \t]*+)
    (?:b?(?P<quote>\\?["']|`))?
    (?![\w-]{0,60}(?:pass|password|pwd|secret|token|key)=)  # Of two names, the second counts.
    (?P<value>(?(quote)(?![\s),;])(?:(?!(?P=quote))(?:\\.|[^\n\\]))++(?=(?P=quote))
      # A value without quotes is no call, attribute or type, and ends before the next setting.
      |(?![:{\[]|(?-i:(?<![A-Z]=)\(|[a-z_.]{3,80}[(\[]|(?<![A-Z]=)[A-Za-z_]\w{0,80}+
         (?:\.(?:[a-z_]{2}|[A-Z][a-z]{3}|\w{1,40}\()
           |(?<=[a-z]{3}|[A-Z_]{3}|[a-z\d]{2}\d)(?:[(\[]|<\w|::|->))))
       (?:(?![;&,]\w[\w ]{0,30}=|\\n|</|["'`])[!-~])+(?<![.,;:)}\]\\])))
    (?=(?P<after>(?=\ --?\w)|[^\r\n]?))"""
# What may follow a setting's value after each sign, besides a flag or the end of the line.
_ENDS = {"=": " ;&\"'`", ": ": "", " ": "`"}
_CARD = r"""(?ax)(?P<value>[2-6](?<![\w/+-].)(?<!\d\..)
    (?:(?:(?<=4)\d{3}|(?<=5)[1-5]\d\d|(?<=2)[2-7]\d\d|(?<=3)5\d\d|(?<=6)(?:011|[245]\d\d))
        (?P<gap>[ \xa0-]?)\d{4}(?P=gap)\d{4}(?P=gap)\d{4}
      |(?<=3)[04678]\d\d[ -]?\d{6}[ -]?\d{4,5}))(?![\w-]|\.\d)"""
# A variable, a path, a type, or what stands for a credential in an example.
_STAND_IN = r"""(?ix)\[secret|\$\{|\{\{|\bxxx|x{5}|\*\*\*|\.\.\.|…|your[\W_]|placeholder|redacted
    |^(?:<[\w /|-]+(?:>|$)|\{[\w.]+}?$|\$\(|%\(\w+\)|[~.]*/(?-i:[A-Za-z][a-z]+/)|[~.]/|[a-z]+://|your)
    |[_-]here$|^(?:\W*|\[.*]|\+[a-z_.]+\+|%\w+%|[a-z]+(?:-[a-z]+)?[_-]
      |(?:(?:my|new|db|api)[_-]?)?(?:password|secret|token|key)|pass|pwd|value
      |(?-i:[A-Z]+(?:_[A-Z]+)+|\$[A-Z][A-Z\d_]*|\$[a-z_][A-Za-z_]*
        |[A-Z]\w*(?:Key|Types?|Array|Bytes|Str))|(?:[a-z_]+\.)+\w*(?:password|secret|token|key)
      |true|false|null|none|undefined|str|string[!?]?|bytes|any|bool|boolean|required|optional)$"""
_RANDOM = r"[A-Za-z]\d+[A-Za-z]|[A-Za-z]\d{6}|\d{6}[A-Za-z]|[a-z][A-Z]{2}[a-z]|[A-Za-z\d]{16}"


def masked(text: str) -> str:
    """The text with "[secret]" in place of each credential. Masking it again changes nothing."""
    # A mask can make a neighbour recognisable, as where two credentials touch.
    for _ in range(_MOST_PASSES):
        before, text = text, _masked_once(text)
        if text == before:
            break
    return text


def _masked_once(text: str) -> str:
    lower = text.lower()
    # Each pattern has a quicker test that rules it out for most texts.
    for is_possible, pattern, is_secret in (
        ("private key" in lower, _PRIVATE_KEY, bool),
        ("://" in text, _IN_URL, _is_filled_in),
        ("hooks" in text or "telegram" in text, _WEBHOOK, _is_random),
        ("bearer" in lower or "authorization" in lower, _HEADER, _is_filled_in),
        (_compiled(r" (?:-[up]|--user|password '|by ')").search(lower), _IN_COMMAND, _is_filled_in),
        (any(map(lower.__contains__, _NAMES)), _ASSIGNMENT, _is_assigned),
        (_compiled(r"[A-Z0-9_-][A-Za-z0-9_.:-]{15}").search(text), _KNOWN_SHAPE, _is_random),
        (True, _CARD, _passes_luhn),
    ):
        if is_possible:
            edges = [0]
            for found in filter(is_secret, _compiled(pattern).finditer(text)):
                edges += found.span("value")
            kept = zip(edges[::2], [*edges[1::2], len(text)], strict=True)
            text = MASK.join(text[start:end] for start, end in kept)
    return text


def _is_filled_in(found: re.Match[str]) -> bool:
    return not _compiled(_STAND_IN).search(found["value"])


def _is_random(found: re.Match[str]) -> bool:
    value = found["value"]
    is_mixed = found.groupdict().get("aws") or _compiled(_RANDOM).search(value)
    return bool(is_mixed) and not re.search(r"(?i)x{6}|your[_-]", value)


def _is_assigned(found: re.Match[str]) -> bool:
    """The surer the name is to stand for a credential, the plainer its value may be."""
    name, sign, value = found["name"], found["sign"], found["value"]
    if len(value) < 3 or name.lower().endswith(value.lower()) or not _is_filled_in(found):
        return False
    is_random = bool(re.fullmatch(r"(?=.*\d)[\w+/=:~-]{16,}", value)) and _is_random(found)
    is_variable = sign == "=" and name.isupper()
    # "The wifi password: plum-42" is a sentence, and not a setting.
    if found["prose"] is not None and ":" in sign and name.isalpha() and not found["quote"]:
        return is_random
    if re.search(r"(?i)passw|phrase|secret|[_-]p(ass|wd)|(api|access|auth).?(key|token)", name):
        if found["quote"]:
            return " " not in value or (value[0].islower() and value[-1].isalnum())
        # In code a bare word is a variable, but there a comma or a bracket usually follows it.
        is_last = value.isalpha() and sign in _ENDS and found["after"] in _ENDS[sign]
        return is_last or is_variable or bool(re.search(r"[\d!@#$%^]", value))
    if "key" in name.lower():
        is_id = not name.isupper() and re.fullmatch(r"[\da-f-]+", value)
        return is_random and not is_id and "pub" not in name.lower()
    is_mixed = bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[^\s#_]{6,}", value))
    return is_random or is_mixed or (is_variable and len(value) >= 10)


def _passes_luhn(found: re.Match[str]) -> bool:
    digits = [int(one) for one in reversed(found["value"]) if one.isdigit()]
    return sum(digits[::2] + [sum(divmod(2 * one, 10)) for one in digits[1::2]]) % 10 == 0
