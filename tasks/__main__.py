"""`python -m tasks COMMAND …` is `celery --quiet -A tasks COMMAND …`, for the commands that Headway's roles run.

Celery's own entry point looks for `tasks` in the working directory. It also imports every command and plug-in that
there is, which costs each process up to 15 MB.
"""

import sys
from pkgutil import resolve_name

import click
from celery.bin.base import CLIContext

from tasks import app

COMMANDS = {"worker": "celery.bin.worker:worker", "beat": "celery.bin.beat:beat", "flower": "flower.command:flower"}

name = sys.argv[1]
celery = click.Group("celery", {name: resolve_name(COMMANDS[name])})
sys.exit(celery.main(obj=CLIContext(app, no_color=False, workdir=None, quiet=True), standalone_mode=False))
