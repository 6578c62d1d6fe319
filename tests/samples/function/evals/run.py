import asyncio

from agent import answer


async def solve(word):
    await asyncio.sleep(0)
    reply = answer(word)
    return {"output": reply, "tokens": 100, "usd": 0.01, "trace": [f"replied {reply}"]}
