"""A command job: one program and no model. Whatever it prints is its progress."""

from orchestrator.backends.context import Context
from orchestrator.core.reasons import Failure, Reason
from orchestrator.core.watchdog import Event
from orchestrator.tools.process import Program, describe_exit


async def run(context: Context) -> str:
    def printed(data: bytes) -> None:
        context.watch.saw(Event.OUTPUT)
        context.print(data)

    job = context.job
    program = Program(job.command, job.workdir, context.environment.for_program(job.env))
    if code := await context.processes.run(program, printed):
        raise Failure(Reason.EXIT_STATUS, describe_exit(code))
    return context.printed()
