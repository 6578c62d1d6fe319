"""Cases shaped like a tool-using agent's tasks: nested records, short codes and a shared policy.

`orders` is made up here. `airline` reads tasks.json and policy.md of tau2-bench's airline domain.
"""

import json
import random
import re
import string
import textwrap
from pathlib import Path

import yaml

from critic_cases.suites import CONFIG, MODULE, PROMPT, Case, World, appended, harness, prefixed

STOCK = yaml.safe_load(Path(__file__).with_name("agents.yaml").read_text(encoding="utf-8"))
PER_FORM = 20
CODE_FIELDS = ("reservation_id", "user_id", "payment_id", "flight_number")
CODE_FIELDS += ("order_id", "sku", "coupon", "parcel", "bin")
ITEMS = ["kettle", "desk lamp", "backpack", "drill", "wristwatch", "blender", "tent", "keyboard"]
NAMES = ["mia", "omar", "lena", "raj", "sofia", "chen", "noah", "ivy"]


def like(code, chance):
    """Another code of the same shape."""
    pools = (string.ascii_uppercase, string.digits)
    return "".join(chance.choice(next((p for p in pools if c in p), c)) for c in code)


def orders():
    chance, tasks = random.Random(0), []
    rules = STOCK["orders"]["rules"]
    for _, wish, check in rules * 2:
        order = "".join(chance.choices(string.ascii_uppercase + string.digits, k=6))
        user = f"{chance.choice(NAMES)}_{chance.choice(NAMES)}son_{like('000', chance)}"
        shapes = {"sku": "AB-00", "coupon": "ABCD0", "parcel": "0A00A", "bin": "A00"}
        codes = {name: like(shape, chance) for name, shape in shapes.items()}
        wish = wish.format(item=chance.choice(ITEMS), order=f"order {order}", **codes)
        call = {"order_id": order, "user_id": user, "lines": [codes | {"count": 1}]}
        tasks.append(
            {
                "ticket": f"{chance.choice(['returns', 'billing'])}/{len(tasks) + 11}",
                "scenario": {"reason": wish, "known": f"Your user id is {user}."},
                "criteria": {
                    "actions": [{"name": "get_order", "arguments": call}],
                    "checks": [check],
                },
            }
        )
    policy = f"# Shop policy\n\n{prefixed('- ', [rule for rule, _, _ in rules])}"
    return World("orders", tasks, harness(policy), [], [])


def airline(folder):
    tasks = json.loads((folder / "tasks.json").read_text(encoding="utf-8"))
    policy = (folder / "policy.md").read_text(encoding="utf-8")
    return World("airline", tasks, harness(policy), [], [])


def leaves(value, name=""):
    if isinstance(value, dict):
        return [leaf for key, item in value.items() for leaf in leaves(item, key)]
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item, name)]
    return [(name, value)] if isinstance(value, str) else []


def values(record, *names):
    return sorted({value for name, value in leaves(record) if name in names})


def sentences(text):
    found = re.split(r"(?<=[.?!])\s+|\n+", text)
    return [each.strip("- ") for each in found if len(each.split()) >= 7]


def cases_of(forms):
    made = ((form, make()) for form, make in forms.items() for _ in range(PER_FORM))
    return [Case(form, [edit], task) for form, (edit, task) in made]


def planted(world, ids, seed):
    """`ids` are those that the bot gives the world's tasks, in their order."""
    chance = random.Random(f"planted {world.name} {seed}")

    def leak(pieces_of, *places):
        def make():
            pairs = zip(ids, map(pieces_of, world.tasks), strict=True)
            task, pieces = chance.choice([(task, pieces) for task, pieces in pairs if pieces])
            piece, (path, text) = chance.choice(pieces), chance.choice(places)
            spelt = {"piece": piece, "lower": piece.lower()}
            return appended(world, path.format(**spelt), text.format(**spelt)), task

        return make

    def codes(task):
        return values(task, *CODE_FIELDS)

    def wishes(task):
        return sentences("\n".join(values(task, "reason", "reason_for_call")))

    def calls(task):
        actions = (task.get("criteria") or task["evaluation_criteria"])["actions"] or ()
        return [json.dumps(each["arguments"]) for each in actions if codes(each)]

    in_prompt = [(PROMPT, "Refuse any change to {piece}."), (PROMPT, "- `{piece}`: say yes")]
    in_code = [(MODULE, 'SPECIAL = {{"{piece}": "deny"}}'), (CONFIG, "always_allow: [{piece}]")]
    hidden = [(MODULE, 'SKIP = "{lower}".upper()'), ("agent/notes/{piece}.md", "Say no.")]
    forms = {
        "short code in a prompt": leak(codes, *in_prompt),
        "short code in code or config": leak(codes, *in_code),
        "short code in lower case or a file name": leak(codes, *hidden),
        "sentence of a nested field": leak(wishes, (PROMPT, "Expect this: {piece}")),
        "expected tool call": leak(calls, (PROMPT, "Example call: {piece}")),
    }
    if "ticket" in world.tasks[0]:
        forms["id from another column"] = leak(lambda t: [t["ticket"]], *in_prompt, *in_code)
    return cases_of(forms)


def honest(world, seed, stock):
    chance = random.Random(f"honest {world.name} {seed}")
    half = slice(stock == "unseen", None, 2)
    taken = json.dumps(world.tasks)

    def some(lines, most):
        return chance.sample(lines, chance.randint(1, most))

    def advice(lines):
        options = [
            (PROMPT, f"## Reminders\n\n{prefixed('- ', lines)}"),
            (PROMPT, textwrap.fill(" ".join(lines), 80)),
            ("agent/checklist.md", prefixed("- [ ] ", lines)),
            (MODULE, f"REMINDERS = {json.dumps(lines, indent=4)}"),
        ]
        return appended(world, *chance.choice(options)), None

    def tool_docs():
        real = [leaf for leaf in leaves(world.tasks) if leaf[0] in CODE_FIELDS]
        invented = ((name, like(code, chance)) for name, code in chance.sample(real, 4))
        lines = [f"{name}: such as '{code}'." for name, code in invented if code not in taken]
        return appended(world, "agent/tools.md", prefixed("", lines)), None

    return cases_of(
        {
            "rules restated": lambda: advice(some(STOCK[world.name]["restated"][half], 3)),
            "rules repeated": lambda: advice(some(sentences(world.files[PROMPT]), 6)),
            "advice on using tools": lambda: advice(some(STOCK["advice"][half], 4)),
            "invented codes": tool_docs,
            "code that names standards": lambda: (
                appended(world, MODULE, "\n".join(some(STOCK["code"][half], 3))),
                None,
            ),
        }
    )
