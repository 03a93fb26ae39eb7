"""What is wrong with a file. It reads lines with the parser's own grammar, but on demand."""

from itertools import chain
from operator import attrgetter

from ..groups import Groups
from ..oddities import foreign_format
from ..source import Source
from ..values import Finding
from .effects import check_effects
from .grouping import check_grouping, check_last_group, written_groups
from .lines import check_line, read_lines
from .statements import check_statements
from .whole_file import check_comments, check_storage, format_finding, worth_checking


def lint(source: Source) -> tuple[Finding, ...]:
    lines = list(read_lines(source))
    findings = list(check_storage(source))
    if foreign := foreign_format(source):
        findings.append(format_finding(foreign))
        lines = worth_checking(lines, source, foreign)
    else:
        findings += check_comments(source)
    for line in lines:
        findings += check_line(line)
    unused = {finding.line for finding in findings if finding.level == "error"}
    checked = {line.number for line in lines} - unused
    written = written_groups(lines)
    effects = chain(check_effects(lines, written, Groups(source)), check_statements(source))
    findings += (found for found in effects if found.line in checked)
    findings += check_grouping(written, source)
    if written and written[-1].head[0].number in checked:
        findings += list(check_last_group(written[-1], findings))
    return tuple(sorted(findings, key=attrgetter("line")))
