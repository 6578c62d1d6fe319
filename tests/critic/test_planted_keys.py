"""Keys of every known kind, in the places where tools print them. Each is made up at random."""

import ast
import json
import random
import string
import subprocess
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from git_evolve.redaction import holds_secret, redact, redact_json
from support.project import ROOT, behave, json_lines, make_tasks

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
    "h": "0123456789abcdef",
    "C": string.ascii_uppercase + "234567",
    "d": string.digits,
}
SHAPED = """
sk-ant-api03-{u:93}AA sk-proj-{u:120} sk-{a:48} sk-{h:32} sk-or-v1-{h:64} csk-{a:48} sk_{h:48}
xai-{a:80} pplx-{a:48} nvapi-{u:64} tvly-dev-{a:32} pa-{u:43} fc-{h:32} hf_{a:34}
npm_{a:36} gsk_{a:52} r8_{a:37} e2b_{h:40} sbp_{h:40} ntn_{a:46} secret_{a:43} lin_api_{a:40}
dop_v1_{h:64} shpat_{h:32} pcsk_{a:6}_{a:60} jina_{a:60} lsv2_pt_{h:32}_{h:10} tgp_v1_{u:43}
wandb_v1_{a:77} glsa_{a:32}_{h:8} sntrys_{b:90} fw_{a:24} dapi{h:32} AKIA{C:16} ASIA{C:16}
ABSK{b:110}= AIza{u:35} ya29.{u:90} GOCSPX-{u:28} 1//0{u:90} hvs.{u:90} ghp_{a:36}
ghs_{d:6}_{u:30}.{u:200}.{u:80} github_pat_{a:22}_{a:59} glpat-{u:20} pypi-AgEI{u:90}
dckr_pat_{u:27} ATATT{u:180} sk_live_{a:24} rk_test_{a:90} whsec_{a:32} SG.{u:22}.{u:43}
xoxb-{d:12}-{d:13}-{a:24} xapp-1-{C:11}-{h:64} hooks.slack.com/services/{C:9}/{C:11}/{a:24}
discord.com/api/webhooks/{d:18}/{u:68} {d:10}:AA{u:33} AGE-SECRET-KEY-1{C:58}
eyJ{u:33}.eyJ{u:60}.{u:43}
""".split()  # noqa: SIM905
SHAPED.append("-----BEGIN PRIVATE " + "KEY-----\n{b:64}\n{b:64}\n-----END PRIVATE KEY-----")
SHAPELESS = ["{h:32}", "{a:24}", "{u:43}", "{b:38}==", "{h:8}-{h:4}-{h:4}-{h:4}-{h:12}"]
VARIABLES = ["TOKEN", "AZURE_OPENAI_KEY", "DB_PASSWORD", "AWS_SECRET_ACCESS_KEY", "CO_API_KEY"]
FIELDS = ["accessToken", "token", "apiKey", "client_secret", "x-api-key", "openai_key", "password"]

NAMED = {
    "JSON": lambda key, pick: json.dumps({"user": "u1", pick(FIELDS): key}, indent=pick([None, 2])),
    "repr": lambda key, pick: f"Client({pick(FIELDS).replace('-', '_')}={key!r}, retries=2)",
    "YAML": lambda key, pick: f"service:\n  {pick(FIELDS)}: {key}\n  retries: 2",
    "XML": lambda key, pick: "<{0}>{1}</{0}>".format(pick(FIELDS), key),
    "query": lambda key, pick: f"GET /v1?{pick([*FIELDS, 'key', 'sig'])}={quote(key, '')}&n=2",
    "URL": lambda key, pick: "postgres://app:" + quote(key, "") + "@db.example.com/main",
    "header": lambda key, pick: f"> {pick(['api-key', 'X-Auth-Token', 'Authorization'])}: {key}\r",
    "scheme": lambda key, pick: f"-H 'Authorization: {pick(['Bearer', 'Basic', 'token'])} {key}'",
    "pairs": lambda key, pick: repr([(b"accept", b"*/*"), (b"x-api-key", key.encode())]),
    "cookie": lambda key, pick: f"{pick(['Cookie', 'set-cookie'])}: theme=dark; sid={key}; Path=/",
    "env": lambda key, pick: f"HOME=/root\n{pick(['', 'export '])}{pick(VARIABLES)}={key}\nTZ=UTC",
    "environ": lambda key, pick: f"environ({ {'HOME': '/root', pick(VARIABLES): key} })",
    "manifest": lambda key, pick: json.dumps([{"name": pick(VARIABLES), "value": key}]),
    "flag": lambda key, pick: f"deploy --{pick(['token', 'api-key'])}{pick(' =')}{key} --force",
    "coloured": lambda key, pick: f"\x1b[36m{pick(FIELDS)}\x1b[0m=\x1b[35m{key}\x1b[0m",
}
UNNAMED = {
    "prose": lambda key, pick: f"Incorrect key provided, {key}. Check it.",
    "own line": lambda key, pick: f"rejected\n{key}\n",
    "after a colour": lambda key, pick: f"ERROR\x1b[1;31m{key}\x1b[0m",
    "highlighted": lambda key, pick: f"found \x1b[01;31m\x1b[K{key[:4]}\x1b[m\x1b[K{key[4:]}",
    "path": lambda key, pick: f"404 for https://api.example.com/{key} today",
}
WRAPPINGS = {
    "as it is": lambda text: text,
    "JSON": lambda text: json.dumps({"log": text}),
    "escaped JSON": lambda text: json.dumps({"body": json.dumps({"log": text})}),
    "repr": lambda text: f"ToolError({text!r})",
    "coloured": lambda text: f"\x1b[2m12:00:01\x1b[0m \x1b[31m{text}\x1b[0m",
}


class Drawn:
    """Formats as so many random characters, and remembers them."""

    def __init__(self, alphabet, chance, parts):
        self.alphabet, self.chance, self.parts = alphabet, chance, parts

    def __format__(self, size):
        self.parts.append("".join(self.chance.choices(self.alphabet, k=int(size))))
        return self.parts[-1]


def plant(chance, shape, place, wrapping):
    """The text, and the pieces of its key that must not survive."""
    parts = []
    key = shape.format(**{name: Drawn(each, chance, parts) for name, each in ALPHABETS.items()})
    text = WRAPPINGS[wrapping]((NAMED | UNNAMED)[place](key, chance.choice))
    return text, [p[at : at + 12] for p in parts if len(p) >= 12 for at in (0, len(p) - 12)]


PLANTINGS = [(shape, place) for shape in SHAPED for place in NAMED | UNNAMED]
UNSHAPED_PLANTINGS = [(shape, place) for shape in SHAPELESS for place in NAMED]


@settings(max_examples=300)
@given(
    st.integers(0, 10**9),
    st.sampled_from(PLANTINGS) | st.sampled_from(UNSHAPED_PLANTINGS),
    st.sampled_from(list(WRAPPINGS)),
)
def test_a_planted_key_is_redacted_and_json_stays_json(seed, planting, wrapping):
    text, pieces = plant(random.Random(seed), *planting, wrapping)

    redacted = redact(text)

    assert [piece for piece in pieces if piece in redacted] == []
    assert holds_secret(text) or planting[0] in SHAPELESS
    if "JSON" in wrapping:
        assert json.loads(redacted).keys() == json.loads(text).keys()


@pytest.mark.slow
def test_no_planted_key_reaches_a_git_object_here_or_on_the_remote(project):
    chance, raw, pieces = random.Random(0), {}, []
    plantings = [(*each, chance.choice(list(WRAPPINGS))) for each in PLANTINGS]
    plantings += [(*each, wrapping) for each in UNSHAPED_PLANTINGS for wrapping in WRAPPINGS]
    chance.shuffle(plantings)
    for number in range(60):
        texts, own = zip(*(plant(chance, *each) for each in plantings[number::60]), strict=True)
        pieces += [piece for some in own for piece in some]
        parsed = [json.loads(text) for text in texts if text.startswith(('{"', '[{"'))]
        result = {"score": 0, "feedback": "\n".join(texts[:3]), "trace": [texts, parsed]}
        raw[f"task-{number}"] = f'{{"id": "task-{number}", "trial": TRIAL, {json.dumps(result)[1:]}'
    (project.outside / "results.json").write_text(json.dumps(raw))
    runner = (
        "import json, os, sys\n"
        "results = json.load(open(os.environ['OUTSIDE'] + '/results.json'))\n"
        "for asked in map(json.loads, sys.stdin):\n"
        "    print(results[asked['id']].replace('TRIAL', str(asked['trial']), 1))\n"
    )
    project.write(
        {"evals/run.py": runner, "evals/evolve.jsonl": json_lines(make_tasks("task", 60))}
    )
    project.configure(tasks={"dev": None}, policy={"gate": {"trials": 1}})
    remote = project.add_remote()
    project.will_propose(behave(" ".join(texts[:3]), solves=6))

    said = project.evolve("run").stderr + project.evolve("sync", "--traces").stderr

    stored = project.every_object() + project.every_object(remote)
    words = set((stored + said + json.dumps(project.briefs)).split())
    everything = " ".join(words)
    assert [piece for piece in pieces if piece in everything] == []
    assert project.every_object(remote).count("[secret]") > len(plantings)


@pytest.mark.parametrize(
    "text",
    [
        '+@pytest.mark.parametrize("a", [1])\n-@functools.cache\n+@app.route("/")',
        json.dumps("import x\n@pytest.fixture\ndef a(): return w@self.weights.t()\n\t@a.setter"),
        "git@github.com:acme/agent.git actions/checkout@v4.2.2 docker://ubuntu:22.04@sha256:9f86d0",
        "sk-learn-pipeline-classifier-v2 task-sk-2024-0001-refund-flow fix/sk-1234-retry-on-error",
        "ORD-415-555-0132 41111111-1111-1111-8111-411111111111 message 4111111111111111110",
        '{"order_id": 41111111' + '11111111, "traceId": "415-555-' + '0132"}',
        "commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b cache_key=9f86d081884c7d659a2feaa0c55ad01",
        '{"key": "9f86d081884c7d659a2feaa0c55ad015", "next_page_token": "CiAKGjBpNDd2Nmp2Zml2"}',
        "toolu_01A09q90qw90lq917835lq9 msg_01XFDUDYJgAACzvnptvVoYEL session_id=9f86d081884c7d65",
        'api_key=os.environ["API_KEY"], token=self.token, password=password)\n    token: str',
        'api_key: ${API_KEY}\neos_token="<|endoftext|>" {"token": " the"} token_count=123456',
        "She bakes 12 cookies: 1200+300=1500 in all, and the secret: nobody counts.",
    ],
)
def test_code_ids_and_hashes_are_left_as_they_are(text):
    assert redact(text) == text


def test_a_trace_keeps_its_ids_and_loses_its_cookies():
    key, number = "9f86d081" * 4, int("4" + "1" * 15)
    kept = {"order_id": number, "sha": key, "key": key, "token": "the", "cookies": "12"}
    trace = [kept, {"cookies": {"sid": key}}, ["x-api-key", key], {"card_id": str(number)}]

    assert redact_json(trace) == [
        kept,
        {"cookies": {"sid": "[secret]"}},
        ["x-api-key", "[secret]"],
        {"card_id": "[card]"},
    ]


def without_strings(code):
    tree = ast.parse(code)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.value = None
    return ast.dump(tree)


@pytest.mark.slow
def test_this_repository_passes_unchanged_but_for_the_keys_in_its_tests():
    listed = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    files = {name: (ROOT / name) for name in listed.split("\0") if (ROOT / name).is_file()}
    texts = {name: file.read_bytes().decode(errors="replace") for name, file in files.items()}
    changed = {n: r for n, t in texts.items() if "\0" not in t and (r := redact(t)) != t}

    assert len(texts) > 200
    assert [name for name in changed if not name.startswith("tests/")] == []
    for name in (name for name in changed if name.endswith(".py")):
        assert without_strings(changed[name]) == without_strings(texts[name]), name
