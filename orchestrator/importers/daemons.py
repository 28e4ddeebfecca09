"""Whether a shell line leaves a process running after it, as far as its text tells."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"(?P<ignored>#.*|\\\n|\d*(?:<<<|<<|>>|[<>]&|>\||[<>])[ \t]*[\w./~-]*)"
    r"|(?P<operator>&&|\|[|&]?|&>|[&;()`\n])"
    r"""|(?P<word>(?:\\.|'[^']*'|"(?:\\[\s\S]|[^"\\])*+"|\$\(\([^()]*\)\)|[^\s&|;()<>`'"\\])++)"""
)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*+)\"""", re.DOTALL)
_KEYWORDS = {"{", "}", "!", "if", "then", "elif", "else", "while", "until", "do", "builtin"}

_SHELL = re.compile(r"(a|ba|da|k|z)?sh")
_TAKES_A_LINE = {"flock", "runuser", "script", "sg", "su"}  # after -c, as a shell does
# What follows these is only text, or runs under another host or service.
_RUNS_NOTHING_HERE = re.compile(
    r"echo|printf|logger|mailx?|[efp]?grep|pkill|pidof|killall|test|\[\[?|which|git"
    r"|(auto)?ssh|docker(-compose)?|podman|kubectl|systemctl|supervisorctl|systemd-run"
)
_SSH_OPTIONS = r"(-\w*[BbcDEeFIiJLlMmOoPpQRSWw] [^\s-]\S* |-\S+ )*"
# Each is matched from a program's name on, against words that are parted by one space.
_DETACHES = re.compile(
    r"(setsid|disown|daemonize|start-stop-daemon|--(daemon(ize)?|detach|fork|background)(=(yes|true))?"
    r"|screen (\S+ )*?-[A-Za-z]*d[A-Za-z]*"
    r"|tmux (\S+ )*?(new|new-session|start|start-server)"
    rf"|(auto)?ssh {_SSH_OPTIONS}([^\s-]\S* {_SSH_OPTIONS})?-[46AaCgKkMNnqTtvXxYy]*f\w*"
    r"|(service|rc-service|invoke-rc\.d) (\S+ ){1,3}?((re)?start|force-reload)"
    r"|(pm2|forever|pg_ctl(cluster)?) (\S+ )*?((re)?start|resurrect)"
    r"|(?!systemctl|supervisorctl)(\S+ctl|\S+\.sh|init\.d/\S+) (-k )?(re)?start)(?!\S)"
)
_MOST_ARGUMENTS, _DEEPEST = 24, 8  # keep the work in step with the line's length


def leaves_behind(line: str, *, dash: bool = False, depth: int = 0) -> str | None:
    """The part of the line that leaves a process. `dash` is Debian's sh, which reads `&>` as `&` and then `>`."""
    unwaited: list[list[str]] = [[]]  # for each open subshell, as `wait` knows only its own shell's children
    waits_at_exit = False
    for words, operator in _commands(line):
        if mark := _detaches(words, depth):
            return mark
        if words[:1] == ["wait"]:
            del unwaited[-1][: len(words) - 1 or None]
        waits_at_exit |= words[:2] == ["trap", "wait"]
        if operator == "&" or (operator == "&>" and dash):
            unwaited[-1].append(operator)
        elif operator == "(":
            unwaited.append([])
        elif operator == ")" and len(unwaited) > 1 and (left := unwaited.pop()):
            return left[0]
    return None if waits_at_exit else next((mark for marks in unwaited for mark in marks), None)


def is_shell(program: str) -> bool:
    return bool(_SHELL.fullmatch(_name(program)))


def is_dash(program: str) -> bool:
    return _name(program) in ("sh", "dash")


def _commands(line: str) -> Iterator[tuple[list[str], str]]:
    """Each simple command without its quotes, and the operator after it."""
    words: list[str] = []
    for token in _TOKEN.finditer(line):
        if token["operator"]:
            yield words, token["operator"]
            words = []
        elif (word := token["word"]) and (words or word not in _KEYWORDS):
            words.append(_QUOTED.sub(_unquote, word))
    yield words, ""


def _unquote(found: re.Match[str]) -> str:
    return found[1] or found[2] or re.sub(r'\\([\\"$`])', r"\1", found[3] or "")


def _detaches(words: list[str], depth: int) -> str | None:
    """Any word may be the program, since wrappers such as `sudo -u app nice` come in every shape."""
    plain = [re.sub(r"\s", "_", word[:200]) or "_" for word in words]
    for index, word in enumerate(words):
        name, after = _name(word), slice(index + 1, index + 1 + _MOST_ARGUMENTS)
        if found := _DETACHES.match(" ".join([re.sub(r"\s", "_", name[:200]), *plain[after]])):
            shown = found[0].split()
            return found[0] if len(shown) < 4 else f"{shown[0]} … {shown[-1]}"  # the rest may hold a secret
        if _RUNS_NOTHING_HERE.fullmatch(name):
            break
        if depth < _DEEPEST and (line := _inner_line(name, words[after])):
            return leaves_behind(line, dash=is_dash(name), depth=depth + 1)
    return None


def _inner_line(name: str, arguments: list[str]) -> str | None:
    if name == "eval":
        return " ".join(arguments)
    if is_shell(name) or name in _TAKES_A_LINE:
        for index, argument in enumerate(arguments):
            if argument.startswith("--command="):
                return argument.partition("=")[2]
            if re.fullmatch(r"-[abd-z]*c[a-z]*|--command", argument):
                return next((word for word in arguments[index + 1 :] if not word.startswith("-")), None)
            if name == "flock" and (is_shell(argument) or _RUNS_NOTHING_HERE.fullmatch(_name(argument))):
                break  # a later -c is that program's
    return None


def _name(program: str) -> str:
    folder, _, name = program.rpartition("/")
    return f"init.d/{name}" if folder.endswith("init.d") else name
