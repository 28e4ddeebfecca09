"""A job's own checks: `only_if` before the work, and `expect` after it."""

import asyncio
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import regex

from orchestrator.backends.context import TOOL_OUTPUT
from orchestrator.config.durations import show_duration
from orchestrator.config.templates import fill
from orchestrator.core.journal import Briefing
from orchestrator.core.printed import Printed
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.text import one_line
from orchestrator.tools.process import CannotStart, Program, describe_exit

if TYPE_CHECKING:
    from orchestrator.runtime.session import Session

PATTERN_TIME = 5.0
_SHELL_COULD_NOT = range(126, 160)  # not executable, not found, or killed by a signal


class _Result(NamedTuple):
    code: int
    output: str
    complaint: str  # its exit status and what it said, for a failure's detail


async def brief(session: "Session") -> str:
    """The run's prompt. Raises Failure if `only_if` says that there is nothing to do."""
    job = session.job
    if earlier := next((entry for entry in session.journal if isinstance(entry, Briefing)), None):
        return earlier.prompt
    values = {"previous_output": session.claim.previous_output}
    if job.only_if:
        check = await _run(session, "only_if", job.only_if, "", Reason.ONLY_IF_FAILED)
        if check.code:
            # A check that cannot run must not pass for one that found nothing to do.
            broken = check.code < 0 or check.code in _SHELL_COULD_NOT
            raise Failure(Reason.ONLY_IF_FAILED if broken else Reason.ONLY_IF, f"only_if gave {check.complaint}")
        values["only_if"] = check.output
    prompt = fill(job.prompt, values) + session.claim.input
    if job.only_if or prompt != job.prompt:
        session.record(Briefing(prompt))
    return prompt


async def verify(session: "Session", output: str) -> None:
    """Raises Failure unless the job's expectations hold."""
    job = session.job
    if pattern := job.expect_pattern:
        try:
            with session.watch.excused(PATTERN_TIME + 1):
                found = await asyncio.to_thread(
                    regex.search, pattern, output, regex.MULTILINE, concurrent=True, timeout=PATTERN_TIME
                )
        except TimeoutError:
            raise Failure(Reason.EXPECTATION, f"the pattern /{pattern}/ took too long to match") from None
        if not found:
            raise Failure(Reason.EXPECTATION, f"the output does not match the expected pattern /{pattern}/")
    if command := job.expect_command:
        check = await _run(session, "expect", command, output, Reason.EXPECTATION)
        if check.code:
            shown = command[2] if command[:2] == ("/bin/sh", "-c") else shlex.join(command)
            raise Failure(Reason.EXPECTATION, f"the expect command `{one_line(shown, 200)}` gave {check.complaint}")


async def _run(session: "Session", key: str, argv: Sequence[str], stdin: str, broken: Reason) -> _Result:
    """Runs the command under the bound of a tool named `key`. Raises Failure for `broken` if it gives no answer."""
    job, stdout, stderr = session.job, Printed(session.redact, TOOL_OUTPUT), Printed(session.redact, 1000)
    program = Program(argv, job.workdir, session.environment.for_program(job.env), stdin.encode())
    try:
        async with session.timer.bounded(key, key, "end the run"):
            code = await session.processes.run(program, stdout.add, stderr.add)
    except CannotStart as error:
        raise Failure(broken, f"{key} cannot start: {error}") from None
    except TimeoutError:
        bound = show_duration(session.watch.limits.tool_bound(key))
        raise Failure(broken, f"{key} outlasted its bound of {bound}") from None
    said = one_line(stderr.finish() or stdout.finish(), 300)
    return _Result(code, stdout.finish().rstrip("\n"), describe_exit(code) + (f": {said}" if said else ""))
