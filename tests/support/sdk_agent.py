"""An agent on a real SDK, which uses a tool once. The words of a task's id say how it calls.

An SDK takes seconds to load, so this runs once. It does the tasks given as arguments with its own
variables, and prints what it got. Then it forks for each runner that connects, and takes on that
runner's variables and requests.
"""

import gc
import json
import os
import socketserver
import sys
from functools import partial
from pathlib import Path

SYSTEM, RESULT = "Find the number.", "it is 417"
GPT, CLAUDE = "gpt-6-astra", "claude-sonnet-5-5"
SCHEMA = {"type": "object", "properties": {"room": {"type": "string"}}}
TOOL = {"name": "look_up", "parameters": SCHEMA}


class StoppedReading(Exception):
    pass


def watched(stream, words, note):
    for event in stream:
        note(event)
        if "left" in words:
            stream.close()
            raise StoppedReading
        yield event


def chat_conversation(ask, opening):
    messages = [{"role": "system", "content": SYSTEM}, opening]
    tools = [{"type": "function", "function": TOOL}]
    reply = ask(messages=messages, tools=tools).choices[0].message
    messages.append(reply.model_dump(exclude_none=True))
    messages.append({"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": RESULT})
    ask(messages=messages, tools=tools)


def with_openai(words, opening, note):
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState

    client = openai.OpenAI(max_retries=0)

    def complete(**request):
        if "streamed" not in words:
            return note(client.chat.completions.create(model=GPT, **request))
        request |= {"stream_options": {"include_usage": True}} if "usage" in words else {}
        state = ChatCompletionStreamState()
        stream = client.chat.completions.create(model=GPT, stream=True, **request)
        for chunk in watched(stream, words, note):
            state.handle_chunk(chunk)
        return state.get_final_completion()

    def respond(items):
        tools = [{"type": "function", **TOOL}]
        create = partial(client.responses.create, model=GPT, instructions=SYSTEM, tools=tools)
        if "streamed" not in words:
            return note(create(input=items))
        return list(watched(create(input=items, stream=True), words, note))[-1].response

    note(client.models.list().data[0])
    if "chat" in words:
        return chat_conversation(complete, opening)
    output = respond([opening]).output
    result = {"type": "function_call_output", "call_id": output[-1].call_id, "output": RESULT}
    return respond([opening, *output, result])


def with_anthropic(words, opening, note):
    import anthropic

    client, tools = (
        anthropic.Anthropic(max_retries=0),
        [{"name": "look_up", "input_schema": SCHEMA}],
    )

    def ask(messages):
        request = {"model": CLAUDE, "system": SYSTEM, "messages": messages, "tools": tools}
        note(client.messages.count_tokens(**request))
        if "streamed" not in words:
            return note(client.messages.create(max_tokens=2000, **request))
        with client.messages.stream(max_tokens=2000, **request) as stream:
            list(watched(stream, words, note))
            return stream.get_final_message()

    content = ask([opening]).content
    result = {"type": "tool_result", "tool_use_id": content[-1].id, "content": RESULT}
    ask([opening, {"role": "assistant", "content": content}, {"role": "user", "content": [result]}])


def with_litellm(words, opening, note):
    import litellm

    model = f"anthropic/{CLAUDE}" if "messages" in words else f"openai/{GPT}"

    def complete(**request):
        """It makes up its own ids and times, so only the choices and the usage are noted."""
        reply = litellm.completion(model, stream="streamed" in words, max_retries=0, **request)
        if "streamed" in words:
            reply = litellm.stream_chunk_builder(list(reply))
        note(reply.choices[0])
        note(reply.usage)
        return reply

    chat_conversation(complete, opening)


def attempt(task):
    """All that the SDK gave it, and the error if there was one."""
    got = []

    def note(reply):
        got.append(reply.model_dump(mode="json", warnings=False))
        return reply

    try:
        SDK(task.split("-"), {"role": "user", "content": f"Task: {task}"}, note)
    except Exception as error:
        got.append(type(error).__name__)
    return got


class Runner(socketserver.StreamRequestHandler):
    def handle(self):
        os.environ.update(json.loads(self.rfile.readline()))
        for request in map(json.loads, self.rfile):
            got = attempt(request["id"])
            with Path(os.environ["OUTSIDE"], "got").open("a") as log:
                print(json.dumps([request["id"], got]), file=log)
            score = 0.5 if "left" in request["id"] else 1
            result = {"id": request["id"], "trial": request["trial"], "score": score}
            self.wfile.write(f"{json.dumps(result)}\n".encode())


gc.disable()  # an SDK then takes a third less to import
SDK = {"openai": with_openai, "anthropic": with_anthropic, "litellm": with_litellm}[sys.argv[1]]
results, sys.stdout = sys.stdout, sys.stderr
with socketserver.ForkingTCPServer(("127.0.0.1", 0), Runner) as server:
    direct = {task: attempt(task) for task in sys.argv[2:]}
    print(json.dumps([server.server_address[1], direct]), file=results, flush=True)
    server.serve_forever()
