"""Chat Completions for a scripted agent, on a bare socket, since an SDK takes a second to load."""

import json
import os
import socket


def chat(messages, url=None, key=None, **more):
    """Returns the model's message. Raises OSError, with the body, for any status but 200."""
    _, _, address, path = (url or os.environ["OPENAI_BASE_URL"]).split("/", 3)
    host, port = address.split(":")
    body = json.dumps({"model": "gpt-4o", "messages": messages, **more}).encode()
    head = (
        f"POST /{path}/chat/completions HTTP/1.0\r\nHost: {address}\r\n"
        f"Authorization: Bearer {key or os.environ['OPENAI_API_KEY']}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with socket.socket() as connection:
        connection.connect((host, int(port)))
        connection.sendall(head.encode() + body)
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    if (status := int(head.split()[1])) != 200:
        raise OSError(f"Error code: {status} - {body.decode()}")
    return json.loads(body)["choices"][0]["message"]
