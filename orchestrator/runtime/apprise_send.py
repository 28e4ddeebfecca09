"""Sends one message through Apprise. It runs as a contained script, since Apprise has no overall timeout."""

import json
import sys

if __name__ == "__main__":
    import apprise

    message = json.load(sys.stdin)
    sender = apprise.Apprise()
    if not sender.add(message["url"]):
        sys.exit("Apprise does not know this URL")
    if not sender.notify(message["body"], message["title"], message["type"], body_format=apprise.NotifyFormat.TEXT):
        sys.exit("Apprise could not send the message")
