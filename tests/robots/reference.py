"""A slow and obvious reading of docs/matching.md. It shares no code with the product."""

import re
import string
import unicodedata

WIDE_BLANKS = "".join(
    character
    for character in map(chr, range(0x80, 0x3001))
    if character.isspace()
    or re.match(
        "ZERO WIDTH SPACE|ARABIC LETTER MARK|LEFT-TO-RIGHT|RIGHT-TO-LEFT|POP DIRECT|FIRST STRONG",
        unicodedata.name(character, ""),
    )
)
UNRESERVED = (string.ascii_letters + string.digits + "-._~").encode()
RESERVED = b"/?=&:;,@!+()"
KEYS = {
    "agent": (b"user-agent", b"useragent", b"user agent"),
    "allow": (b"allow",),
    "disallow": (b"disallow", b"dissallow", b"dissalow", b"disalow", b"diasllow", b"disallaw"),
}


def blanked(line):
    """The same length, with every blank as spaces."""
    text = line.decode("utf-8", "surrogateescape").replace("\udca0", " ")
    for blank in "\t\v\f" + ("" if line.isascii() else WIDE_BLANKS):
        text = text.replace(blank, " " * len(blank.encode()))
    return text.encode("utf-8", "surrogateescape")


def records(body):
    for mark in (b"\xef\xbb\xbf", b"\xef\xbb", b"\xef"):
        if body.startswith(mark):
            body = body[len(mark) :]
            break
    for number, line in enumerate(body.splitlines(), 1):
        written = line.split(b"#")[0]
        line = blanked(written).rstrip()
        end = len(line)
        line = line.lstrip()
        words = re.fullmatch(rb"((?i:user agent)|[^\s:]+) +(\S+)", line)
        value_first = (
            words
            and words[2].lower().startswith((b"/", b"*", b"http://", b"https://"))
            and any(words[1].lower() in spellings for spellings in KEYS.values())
        )
        if b":" in line and not value_first:
            key, value = line.split(b":", 1)
        elif words := re.fullmatch(rb"(\S+) +(\S+)", line):
            key, value = words.groups()
        else:
            continue
        for kind, spellings in KEYS.items():
            if written[end - len(line) :][: len(key)].lower().startswith(spellings):
                yield number, kind, written[end - len(value.lstrip()) : end]


def groups(body):
    found = []
    for number, kind, value in records(body):
        if kind == "agent":
            if not found or found[-1]["rules"]:
                found.append({"agents": [], "rules": []})
            found[-1]["agents"].append((number, blanked(value).lower().decode("latin-1")))
        elif found:
            found[-1]["rules"].append((number, kind == "allow", value))
    return found


def names(value, name):
    if name == "*":
        return re.match(r"\*($| )", value)
    return name and name in (re.match("[a-z0-9_-]*", value)[0], re.match("[a-z_-]*", value)[0])


def normalise(octets, special=b""):
    pieces = []
    for piece in re.findall(rb"%[0-9a-fA-F]{2}|.", octets, re.DOTALL):
        octet = int(piece[1:], 16) if len(piece) == 3 else piece[0]
        stays = UNRESERVED if len(piece) == 3 else UNRESERVED + RESERVED + b"%" + special
        pieces.append(chr(octet) if octet in stays else f"%{octet:02X}")
    for at, piece in enumerate(pieces):
        if piece == "%" and re.match("[0-9a-fA-F]{2}", "".join(pieces[at + 1 : at + 3])):
            pieces[at] = "%25"
    return "".join(pieces)


def matches(pattern, path):
    """Track every place in the path that the pattern so far can reach."""
    places = {0}
    for character in pattern:
        if not places:
            return False
        if character == "*":
            places = set(range(min(places), len(path) + 1))
        elif character == "$":
            places &= {len(path)}
        else:
            places = {at + 1 for at in places if path[at : at + 1] == character}
    return bool(places)


def decoded(text):
    before, mark, query = text.partition("?")
    return before + mark + query.replace("%2F", "/").replace("%3A", ":")


def remove_dot_segments(rest):
    """The steps of RFC 3986, 5.2.4, for a path that starts with a slash."""
    output = ""
    while rest:
        segment = re.match("/[^/]*", rest)[0]
        rest = rest[len(segment) :]
        if segment in ("/.", "/.."):
            rest = rest or "/"
            if segment == "/..":
                output = output.rpartition("/")[0]
        else:
            output += segment
    return output


def check(body, path, name):
    """(allowed, reason, rule's line, group's line) for a path as bytes and a lower-case name."""
    for candidate in (name, "*"):
        chosen = [
            (lines[0], group["rules"])
            for group in groups(body)
            if (lines := [line for line, value in group["agents"] if names(value, candidate)])
        ]
        if chosen:
            break
    first_group = chosen[0][0] if chosen else None
    path, mark, query = normalise(path.rstrip().split(b"#")[0]).partition("?")
    path = remove_dot_segments(path) + mark + query
    if path == "/robots.txt":
        return True, "robots_txt", None, first_group
    matching = []
    for group_line, rules in chosen:
        for line, allows, value in rules:
            pattern = normalise(value.removesuffix(b"$"), b"*") + "$" * value.endswith(b"$")
            second_try = "?" in pattern and matches(decoded(pattern), decoded(path))
            if pattern and (matches(pattern, path) or second_try):
                matching.append((len(pattern), allows, -line, group_line))
    if not matching:
        return True, "no_match" if chosen else "no_group", None, first_group
    _, allows, line, group_line = max(matching)
    return allows, "rule", -line, group_line


def summary(verdict):
    """One of the product's verdicts in the same form."""
    rule, group = verdict.rule, verdict.group
    return verdict.allowed, verdict.reason, rule and rule.line, group and group.line
