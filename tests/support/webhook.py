import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import until


class Webhook(ThreadingHTTPServer):
    """Answers with `status`, and keeps what it accepted apart from what it refused."""

    def __init__(self):
        self.status, self.accepted, self.refused = 200, [], []
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = hook.status
                (hook.accepted if status == 200 else hook.refused).append(body | {"headers": dict(self.headers)})
                self.send_response(status)
                self.end_headers()

            def log_message(self, *args):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.table = f'[notify.ops]\nwebhook = "{self.url}"\n'
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def events(self, count):
        until(lambda: len(self.accepted) >= count, f"{count} notices")
        return [notice["event"] for notice in self.accepted]

    def close(self):
        self.shutdown()
        self.server_close()
