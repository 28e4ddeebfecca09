"""The same few moves in the words of each kind of backend, so that one test can run over all of them."""

import itertools
import json
import re

from orchestrator.config.loader import load_fleet
from orchestrator.runtime.local import perform
from tests.support import claude, codex, messages, provider
from tests.support.provider import Provider, Status

SECRET_THOUGHT = "for its own backend only"
COMMAND, OUTPUT = "echo once >> ran; echo load 0.1", "load 0.1\n"


def try_job(folder, backends, more="", retries=0, tools=("shell",)):
    """Runs an agent on the backends that the text defines, in their order."""
    names = json.dumps(re.findall(r"^\[backends\.(\w+)\]", backends, re.MULTILINE))
    job = f'[jobs.j]\nprompt = "Check."\nbackends = {names}\nretries = {retries}\ntools = {json.dumps(tools)}\n{more}'
    (folder / "jobs.toml").write_text(f"{backends}\n{job}")
    return perform(load_fleet(folder / "jobs.toml").jobs["j"], lambda *_: None)


class StrictProvider(Provider):
    def objection(self, request):
        scripts = self._scripts[request.body["model"]]
        issued = b"".join(step for steps in scripts if type(steps) is list for step in steps if type(step) is bytes)
        for call in (call for message in request.body["messages"] for call in message.get("tool_calls", ())):
            too_long = len(call["id"]) > 40 and json.dumps(call["id"]).encode() not in issued
            if too_long or not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", call["function"]["name"]):
                return Status(400, {"error": {"message": "a tool call's id is too long, or its name is invalid"}})
        return None


class Http:
    """Each move answers one request."""

    def __init__(self, folder, tls=None):
        self.server = self.server_type(tls)

    def close(self):
        self.server.close()

    def backend(self, name, *moves):
        return self.server.model(name, *moves)

    def request(self, name):
        return self.server.requests[name][-1]

    def heard(self, name):
        return json.dumps(self.request(name).body)

    def hangs_in_tool(self):
        return self.calls("shell", command="sleep 600")

    def refuses(self, status, message="no"):
        return Status(status, {"error": {"message": message}})

    def is_silent(self):
        return provider.silence()


class OpenAI(Http):
    server_type = StrictProvider
    says, calls = staticmethod(provider.says), staticmethod(provider.calls)
    only_keeps_alive = staticmethod(provider.keepalives)

    def runs(self):
        call = {"index": 0, "id": "functions.shell:0", "function": {"name": "shell"}}
        call["function"]["arguments"] = json.dumps({"command": COMMAND})
        call["extra_content"] = {"google": {"thought_signature": SECRET_THOUGHT}}
        details = [{"type": "reasoning.encrypted", "data": SECRET_THOUGHT}]
        thought = provider.chunk(reasoning_content=SECRET_THOUGHT, reasoning_details=details)
        return [thought, provider.chunk(tool_calls=[call]), provider.chunk("stop"), provider.DONE]

    def calls_oddly(self):
        call = {"index": 0, "id": "|é" * 40, "function": {"name": "a tool.é" * 10, "arguments": '{"cut'}}
        return [provider.chunk("tool_calls", tool_calls=[call]), provider.DONE]

    def thinks_then_says(self, seconds, text):
        return [*provider.steadily(provider.chunk(reasoning="hm"), seconds), *self.says(text)]

    def breaks_off(self):
        return [provider.chunk(content="Web1 is")]

    def uses(self, fresh, cached, written):
        usage = {"prompt_tokens": fresh + cached, "completion_tokens": written}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        return [provider.chunk("stop", content="up"), provider.event({"choices": [], "usage": usage})]

    def results(self, name):
        return self.request(name).tool_results


class Anthropic(Http):
    server_type = messages.Messages
    says, calls = staticmethod(messages.says), staticmethod(messages.calls)

    def runs(self):
        use = messages.tool_use("shell", {"command": COMMAND})
        return messages.reply(messages.thinking(SECRET_THOUGHT, SECRET_THOUGHT), use, reason="tool_use")

    def calls_oddly(self):
        return messages.reply(messages.tool_use("a tool.é" * 10, '{"cut', id="toolu_" + "0" * 50), reason="tool_use")

    def only_keeps_alive(self):
        endless = itertools.cycle([step for data in messages.KEEPALIVES for step in (data, 0.05)])
        return messages.reply(messages.text("never", meanwhile=[endless]))

    def thinks_then_says(self, seconds, text):
        steps = provider.steadily(messages.delta(0, "thinking", thinking="hm"), seconds)
        return messages.reply(messages.thinking("", "signed", meanwhile=steps), messages.text(text))

    def breaks_off(self):
        return self.says("Web1 is")[:-2]

    def uses(self, fresh, cached, written):
        begun = messages.reply(messages.text("up"), input_tokens=fresh, cache_read_input_tokens=cached)[:-2]
        return [*begun, messages.stop("end_turn", written), messages.END]

    def results(self, name):
        blocks = [block for message in self.request(name).body["messages"] for block in message["content"]]
        return [block["content"] for block in blocks if block["type"] == "tool_result"]


class Cli:
    """One program plays all the moves."""

    def __init__(self, folder):
        self.folder = folder

    def close(self):
        pass

    def backend(self, name, *moves):
        return self.stand_in.backend(self.folder, *itertools.chain(*moves), name=name)

    def heard(self, name):
        return self.stand_in.invocation(self.folder, name)["prompt"]

    def results(self, name):
        return [json.loads(line)["result"] for line in self.heard(name).splitlines() if line.startswith("{")]

    def runs(self):
        return self.around([{"spawn": f"({COMMAND}; touch done) >/dev/null"}, {"wait_for": "done"}])

    def is_silent(self):
        return [600]


class Claude(Cli):
    stand_in = claude

    def says(self, text):
        return [claude.result(text, usage={"input_tokens": 10, "output_tokens": 3})]

    def around(self, work):
        thought = claude.stream("content_block_delta", delta={"thinking": SECRET_THOUGHT})
        return [thought, claude.tool_use("toolu_01", COMMAND), *work, claude.tool_result("toolu_01", OUTPUT)]

    def calls_oddly(self):
        call = "toolu_" + "0" * 50
        return [claude.tool_use(call, "", name="mcp__a.b__" + "long" * 20), claude.tool_result(call, "")]

    def hangs_in_tool(self):
        return [claude.tool_use("a", "sleep 600"), {"for_ever": [claude.heartbeat("a")]}]

    def refuses(self, status, message="no"):
        return [claude.result(message, is_error=True, api_error_status=status)]

    def only_keeps_alive(self):
        return [{"for_ever": [claude.stream("ping"), claude.stream("content_block_delta", delta={"text": ""})]}]

    def thinks_then_says(self, seconds, text):
        thought = claude.stream("content_block_delta", delta={"thinking": "hm"})
        return [*provider.steadily(thought, seconds), *self.says(text)]

    def breaks_off(self):
        return [claude.stream("content_block_delta", delta={"text": "Web1 is"})]

    def uses(self, fresh, cached, written):
        usage = {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": written}
        return [claude.result("up", usage=usage)]


class Codex(Cli):
    stand_in = codex

    def says(self, text):
        return [codex.message(text), codex.completed()]

    def around(self, work):
        started = codex.command_started("item_1", COMMAND)
        return [codex.reasoning(SECRET_THOUGHT), started, *work, codex.command_ended("item_1", OUTPUT)]

    def calls_oddly(self):
        return [codex.item("completed", "mcp_tool_call", server="a.b", tool="long/" * 20, arguments=[1])]

    def hangs_in_tool(self):
        return [codex.command_started("item_1", "sleep 600"), 600]

    def refuses(self, status, message="no"):
        return [codex.failed(f"unexpected status {status}: {message}")]

    def only_keeps_alive(self):
        return [{"for_ever": [codex.error("Reconnecting...")]}]

    def thinks_then_says(self, seconds, text):
        return [*provider.steadily(codex.reasoning("hm"), seconds), *self.says(text)]

    def breaks_off(self):
        return [codex.message("Web1 is")]

    def uses(self, fresh, cached, written):
        usage = {"input_tokens": fresh + cached, "cached_input_tokens": cached, "output_tokens": written}
        return [codex.message("up"), codex.completed(**usage)]


HTTP_KINDS = {"openai": OpenAI, "anthropic": Anthropic}
KINDS = HTTP_KINDS | {"claude-cli": Claude, "codex-cli": Codex}
