"""`python -m tasks …` is `celery -A tasks …`, without looking for `tasks` in the working directory."""

import sys

from tasks import app

sys.exit(app.start(sys.argv[1:]))
