"""`headway drill`, as the user sees it."""

import signal
from functools import partial

from orchestrator.cli.progress import watch_run
from orchestrator.cli.render import line, show
from orchestrator.cli.runs import print_run
from orchestrator.drill.scenes import SCENES
from orchestrator.drill.stage import open_stage
from orchestrator.store import runs


def perform() -> bool:
    """Whether every scene ended in the recovery that it should."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    show(line("Starting a throwaway Redis, beat, monitor and worker. Your own jobs and data are not touched."))
    recovered = 0
    with open_stage() as stage:
        for number, scene in enumerate(SCENES, 1):
            show(line(), line((f"{number}/{len(SCENES)}  {scene.title}", "bold")), line(scene.story), line())
            run = watch_run(stage.store, stage.begin(scene.job), partial(stage.direct, scene))
            print_run(run, partial(runs.journal, stage.store, run.id))
            faults = scene.faults(run, stage.folder)
            recovered += not faults
            verdict = (f"Not recovered: {'; '.join(faults)}.", "red") if faults else (scene.moral, "green")
            show(line(), line(verdict))
    show(line(), line((f"{recovered} of {len(SCENES)} faults were recovered from.", "bold")))
    return recovered == len(SCENES)
