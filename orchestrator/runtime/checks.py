"""A job's own checks: `only_if` before the work, and `expect` after it."""

import asyncio
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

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


async def brief(session: "Session") -> str:
    """The run's prompt. Raises Failure if `only_if` says that there is nothing to do."""
    job = session.job
    if earlier := next((entry for entry in session.journal if isinstance(entry, Briefing)), None):
        return earlier.prompt
    values = {"previous_output": session.claim.previous_output}
    if job.only_if:
        code, values["only_if"], complaint = await _run(session, "only_if", job.only_if, "", Reason.ONLY_IF_FAILED)
        if code:
            # A check that cannot run must not pass for one that found nothing to do.
            broken = code < 0 or code in _SHELL_COULD_NOT
            raise Failure(Reason.ONLY_IF_FAILED if broken else Reason.ONLY_IF, f"only_if gave {complaint}")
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
        code, _, complaint = await _run(session, "expect", command, output, Reason.EXPECTATION)
        if code:
            shown = command[2] if command[:2] == ("/bin/sh", "-c") else shlex.join(command)
            raise Failure(Reason.EXPECTATION, f"the expect command `{one_line(shown, 200)}` gave {complaint}")


async def _run(session: "Session", key: str, argv: Sequence[str], stdin: str, broken: Reason) -> tuple[int, str, str]:
    """The exit code, the standard output, and words for a failure."""
    job, stdout, stderr = session.job, Printed(session.redact, TOOL_OUTPUT), Printed(session.redact, 1000)
    program = Program(argv, job.workdir, session.environment.for_program(job.env), stdin.encode())
    try:
        async with session.timer.bounded(key, key, "end the run"):
            code = await session.processes.run(program, stdout.add, stderr.add)
    except CannotStart as error:
        raise Failure(broken, f"{key} cannot start: {error}") from None
    except TimeoutError:
        raise Failure(
            broken, f"{key} outlasted its bound of {show_duration(session.watch.limits.tool_bound(key))}"
        ) from None
    said = one_line(stderr.finish() or stdout.finish(), 300)
    return code, stdout.finish().rstrip("\n"), describe_exit(code) + (f": {said}" if said else "")
