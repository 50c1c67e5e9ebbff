"""What the lines above a text table say of it."""

import re

VICON_TITLE = r"^(Devices|Trajectories|Model Outputs|Joints|Segments)[,\t]*\n"
VICON_SECTION = re.compile(VICON_TITLE + r"([0-9]+\.?[0-9]*)[,\t]*$", re.M)
_RATE = re.compile(
    r"(?P<key>(?:sampl(?:e|ing)|frame|data|update|output|scan|measurement|acquisition|logging)"
    r"[ _-]?(?:rate|freq(?:uency)?)"
    r"|(?<![a-z])(?:fs|sfreq|srate|at(?= [0-9.]+ ?hz))|^\W*(?:rate|frequency))"
    r"(?P<before>[\s_]*[(\[]?(?:in )?k?hz[)\]]?)?[\s\"':=,;|]+"
    r"(?P<number>[0-9]+(?:[.,][0-9]+)?(?:e[+-]?[0-9]+)?)[\s\",;|]*(?P<after>[a-z/]*)",
    re.IGNORECASE,
)
_PERIOD = re.compile(
    r"(?:(?:sampl(?:e|ing)|log(?:ging)?|epoch|scan)[ _-]?(?:interval|period|length)|delta_x)"
    r"(?: ?[(\[](?P<before>[a-z:]+)[)\]])?[\s\"':=,;|]+"
    r"(?P<number>[0-9]+:[0-9]{2}:[0-9]{2}|[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)(?![0-9:]|,[0-9])[\s\",;|]*(?P<after>[a-z]*)",
    re.IGNORECASE,
)
SECONDS = {"us": 1e-6, "ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3, "s": 1, "sec": 1, "second": 1}
SECONDS |= {"min": 60, "minute": 60, "h": 3600, "hour": 3600}
HERTZ = {"hz": 1, "khz": 1000, "sps": 1, "fps": 1, "samples/s": 1}


def stated_rate(lines: list[str]) -> float | None:
    """In hertz. None unless the lines agree on one: some devices give each sensor its own."""
    if section := VICON_SECTION.match("".join(lines).lstrip()):
        return float(section[2]) or None
    # A logger that averages states its sensor's rate as well as the time between its rows.
    if periods := {_seconds(match) for line in lines for match in _PERIOD.finditer(line)} - {0}:
        return 1 / periods.pop() if len(periods) == 1 else None
    rates = set()
    for match in (match for line in lines for match in _RATE.finditer(line)):
        unit = re.search("k?hz", (match["before"] or "").lower())
        word = unit[0] if unit else match["after"].lower()
        # "Rate: 72" may be anything, and "Sample rate: 10 ms" is a period.
        is_vague = re.fullmatch(r"\W*(rate|frequency)", match["key"].lower()) is not None
        if word in HERTZ or not (is_vague or _is_time_unit(word)):
            digits = re.sub(r",(?=[0-9]{3}$)", "", match["number"]) if word != "khz" else match["number"]
            rates.add(float(digits.replace(",", ".")) * HERTZ.get(word, 1))
    return rates.pop() or None if len(rates) == 1 else None


def _seconds(period: re.Match[str]) -> float:
    """0 where the unit is in doubt. With none, only a fraction is surely in seconds."""
    if ":" in period["number"]:
        hours, minutes, seconds = map(int, period["number"].split(":"))
        return 3600 * hours + 60 * minutes + seconds
    number = float(period["number"])
    unit = (period["before"] or period["after"]).lower()
    return number * (SECONDS.get(unit) or SECONDS.get(unit.removesuffix("s"), 0) if unit else number < 1)


def _is_time_unit(word: str) -> bool:
    return re.fullmatch(r"[mun]?s(ec(ond)?s?)?|(milli|micro)seconds?|min(ute)?s?|h(our)?s?", word) is not None


def stated_names(lines: list[str], width: int) -> list[str]:
    """For a table with no header: BioSPPy's labels, the ends that OpenBCI names, and otherwise 0, 1 and so on."""
    text, names = "".join(lines), [*map(str, range(width))]
    if (labels := re.search(r"^\W*Labels:=(.*)", text, re.M)) and len(labels[1].split()) == width:
        return labels[1].split()
    for place, end in ((0, "First"), (-1, "Last")):
        if stated := re.search(rf"^\W*{end} Column = (\w+)", text, re.M):
            names[place] = stated[1]
    return names
