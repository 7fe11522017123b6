"""A scripted model server on loopback, for runs that take the path of a real model."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentlab.core.records import Reply, RequestedCall
from agentlab.core.trajectory import Usage
from agentlab.gateway.wires import PATHS, Conversation, read_request
from agentlab.rehearsal.rendering import render

KEY = "sk-dummy-5f3a9c1e7b2d4086"
PROVIDERS = ("ACME", "DEEPSEEK", "OPENAI", "ANTHROPIC", "OPENROUTER", "GOOGLE", "OPENCODE")
USAGE = Usage(input_tokens=1000, cache_read_tokens=200, output_tokens=50, reasoning_tokens=10)


@dataclass
class Asked:
    wire: str
    headers: dict
    body: dict
    conversation: Conversation

    def answer(self, reply, usage=USAGE):
        conversation = self.conversation
        return render(
            self.wire, reply, usage, conversation.model, conversation.stream, tools=conversation.tools
        )

    @property
    def results(self):
        return [result for message in self.conversation.messages for result in message.results]


def calls(*pairs, tag="c"):
    """A reply that calls tools, each given as (name, arguments)."""
    return Reply(
        calls=[RequestedCall(call_id=f"{tag}{n}", tool=t, arguments=a) for n, (t, a) in enumerate(pairs)]
    )


def in_turn(*turns):
    """A model that makes each list of calls in turn, and then says that it is done."""

    def model(asked):
        step = sum(message.role == "assistant" for message in asked.conversation.messages)
        return asked.answer(
            calls(*turns[step], tag=f"s{step}c") if step < len(turns) else Reply(text="Done.")
        )

    return model


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        wire = next(wire for wire, path in PATHS.items() if self.path.split("?")[0].endswith(path))
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, content_type, chunks = self.server.respond(
            Asked(wire, headers, body, read_request(wire, body))
        )
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.writelines(chunks)

    def log_message(self, *args):
        pass


class ModelEndpoint(ThreadingHTTPServer):
    """`model` answers the requests that offer tools, and `aside` the others. `asked` lists the former."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.asked, self.asides = [], []
        self.model = in_turn()
        self.aside = lambda asked: asked.answer(Reply(text="OK."))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def respond(self, asked):
        if not asked.conversation.tools:
            self.asides.append(asked)
            return self.aside(asked)
        self.asked.append(asked)
        return self.model(asked)

    def dotenv(self):
        url = f"http://127.0.0.1:{self.server_port}/v1"
        return "".join(f"{name}_BASE_URL={url}\n{name}_API_KEY={KEY}\n" for name in PROVIDERS)


def declare_model(project, extra=""):
    """Give acme/m a price: a reply with `USAGE` costs $0.0012."""
    with (project / "data" / "experiments" / "edit-tools.toml").open("a") as file:
        file.write(f'\n[models."acme/m"]\nprices = {{ input = 1, output = 2, cache_read = 0.5 }}\n{extra}\n')
