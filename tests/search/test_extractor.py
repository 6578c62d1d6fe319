"""The rule-based extractor: a cause is text that sets a failure apart."""

import json
import random
from collections import defaultdict

import pytest

from git_evolve.config.policy import Curriculum
from git_evolve.patterns.extractor import extract_by_rule
from git_evolve.patterns.pattern_commands import PatternCommands
from git_evolve.proposers.brief import Example
from git_evolve.records import Sighting
from git_evolve.store.state.registry import Registry
from support.project import json_lines

SETTINGS = Curriculum(kind="patterns", failures=1, successes=0)
TOOLS = ["search", "calendar", "mailer", "browser", "storage", "billing"]
SPELLINGS = {
    "bare": str,
    "quoted": "'{}'".format,
    "backticks": "`{}`".format,
    "snake_case": "{}_lookup".format,
    "capitalised": str.capitalize,
    "dotted": "{}.read".format,
    "digit": "s3_{}".format,
}
FAULTS = [
    "The tool {tool} timed out after {n}.5 s on order ORD-{n}7",
    "{tool} was denied access to /srv/run-{n}/data.csv",
    "The call to {tool} lacked the argument 'field{n}' for {person}",
    "Got an empty page from {tool} and went on, job_{n}",
]
PEOPLE = ["Maria Lopez", "Tom", "Aiko Tanaka", "Femi", "Greta"]
BOILERPLATE = "Reward: 0.0. The final state does NOT match the goal. See the details below."


def failure(number, feedback="", trace=None, task=None):
    return Example(f"task-{number}", task or {}, 0, feedback, trace)


def success(number, feedback="", trace=None):
    return Example(f"pass-{number}", {}, 1, feedback, trace)


def extract(failures, passes=(), batch=None, own_words=None, registry=None):
    """The tasks by label. Each call knows only the registry and the trials so far."""
    registry, size = registry or Registry(), batch or len(failures)
    for start in range(0, len(failures), size):
        now = failures[start : start + size]
        sightings = {each.id: Sighting(each.id, "commit") for each in now}
        commands = PatternCommands(registry, "extractor", SETTINGS, start, sightings)
        extract_by_rule(commands, now, own_words or {}, [*failures[:start], *passes])
        registry = commands.registry
    return {pattern.label: pattern.tasks for pattern in registry.patterns.values()}


def groups(patterns):
    return sorted(map(sorted, patterns.values()))


def planted(spell=str, faults=FAULTS):
    """A line for each failure, and the tasks of each of 24 causes, seen one to seven times."""
    chance = random.Random(0)
    causes = [(fault, tool) for fault in faults for tool in TOOLS]
    drawn = [cause for rank, cause in enumerate(causes) for _ in range(1 + rank % 7)]
    chance.shuffle(drawn)
    lines, truth = [], defaultdict(list)
    for n, (fault, tool) in enumerate(drawn):
        lines.append(fault.format(tool=spell(tool), n=n, person=chance.choice(PEOPLE)))
        truth[fault, tool].append(f"task-{n}")
    return lines, groups(truth)


def routine(number, *telling):
    chance = random.Random(number)
    steps = ["Opened the inbox", "Read the policy", "Error: cache miss, fetching it again"]
    steps += [f"Asked {tool} for item {chance.randrange(999)}" for tool in chance.sample(TOOLS, 4)]
    steps += telling
    chance.shuffle(steps)
    return {"steps": [{"n": n, "text": step} for n, step in enumerate(steps)]}


@pytest.mark.parametrize("batch", [None, 1, 3])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_24_causes_are_told_apart_however_the_tool_is_written(spelling, batch):
    lines, truth = planted(SPELLINGS[spelling])

    patterns = extract([failure(n, line) for n, line in enumerate(lines)], batch=batch)

    assert len(truth) == 24
    # "from Search" reads like "from Tom" until some statement has shown that Search is a tool.
    unsure = patterns.pop("Got an empty page from … and went on, …", [])
    assert len(unsure) <= (3 if spelling == "capitalised" and batch else 0)
    assert groups(patterns) == sorted([t for t in tasks if t not in unsure] for tasks in truth)
    assert f"The tool {SPELLINGS[spelling]('search')} timed out after … s on order …" in patterns


@pytest.mark.parametrize("spell", [str.capitalize, lambda tool: f"t_{TOOLS.index(tool)}"])
def test_a_word_that_looks_like_a_value_is_a_name_if_it_comes_back_in_other_statements(spell):
    lines, truth = planted(spell, ["No access to {tool} in run {n}", "Gave up on {tool} at {n}"])

    assert groups(extract([failure(n, line) for n, line in enumerate(lines)])) == truth


def test_people_whom_the_tasks_name_are_values_though_they_come_back():
    faults = ["Booked a room for {} twice", "Forgot to thank {}"]
    people = ["Tom", "Femi", "Greta"] * 6
    failures = [
        failure(n, faults[n % 2].format(person), task={"text": f"Help {person}."})
        for n, person in enumerate(people)
    ]

    assert list(extract(failures)) == ["Booked a room for … twice", "Forgot to thank …"]


@pytest.mark.parametrize("batch", [None, 3])
@pytest.mark.parametrize(
    ("spelling", "feedback"), [("bare", BOILERPLATE), ("quoted", "Wrong answer"), ("digit", "")]
)
def test_a_cause_is_found_among_the_routine_lines_of_a_trace(spelling, feedback, batch):
    lines, truth = planted(SPELLINGS[spelling])
    failures = [failure(n, feedback, routine(n, line)) for n, line in enumerate(lines)]
    passes = [success(n, trace=routine(-n)) for n in range(20)]

    assert groups(extract(failures, passes, batch)) == truth


def test_a_cause_may_be_spread_over_the_fields_of_a_call():
    def trace(**states):
        return [{"tool": tool, "state": states.get(tool, "done"), "ms": 7} for tool in TOOLS]

    failures = [failure(n, trace=trace(**{TOOLS[n % 2]: "stale"})) for n in range(4)]

    assert extract(failures, [success(n, trace=trace()) for n in range(3)]) == {
        "tool search: state: stale": ["task-0", "task-2"],
        "tool calendar: state: stale": ["task-1", "task-3"],
    }


def test_among_free_text_only_an_error_is_a_cause_but_other_fields_still_tell():
    words = "plan look again table seat price note reply window route offer guest".split()  # noqa: SIM905

    def trace(number, *telling):
        chance = random.Random(number)
        return routine(number, *(" ".join(chance.sample(words, 6)) for _ in range(5)), *telling)

    traces = [trace(n, "Why was my card denied?", "The search timed out") for n in range(3)]
    traces += [trace(n, "Why was my card denied?") for n in range(3, 9)]
    traces += [trace(9) | {"ending": "truncated"}]
    passes = [success(n, trace=trace(100 + n) | {"ending": "complete"}) for n in range(30)]

    assert extract([failure(n, trace=each) for n, each in enumerate(traces)], passes) == {
        "The search timed out": ["task-0", "task-1", "task-2"],
        "ending: truncated": ["task-9"],
    }


def test_the_answer_that_feedback_quotes_is_no_cause_even_if_no_pass_gives_it():
    failures = [failure(n, "expected top_up, got lost_card", {"text": "lost_card"}) for n in (0, 1)]

    assert extract(failures, [success(n, trace={"text": "top_up"}) for n in range(4)]) == {}


def test_a_trace_shows_its_cause_though_no_task_passes():
    causes = ["Kept the stale copy", "Skipped the last page"]
    failures = [failure(n, trace=["Read the policy", causes[n % 2]]) for n in range(6)]

    assert list(extract(failures)) == causes


def graded():
    """Feedback with a summary, a heading, a list of faults and a piece of advice."""
    never = "{}: was never called (or not as asked)".format
    used = "pay_bill: agent used amount={0}, cards=[{{'id': 'c{0}'}}], note='x; y'".format
    advice = "1 fact was not told to the user. State the total (e.g. with tax)."
    faults = [[never("move_seat")]] * 5 + [[never("refund"), never("move_seat")]] * 2
    faults += [[used(n), "get_user: agent used id='u1'"] for n in range(4)]
    texts = [f"{BOILERPLATE} Faults in the calls (your own): {'; '.join(f)}." for f in faults]
    texts += [BOILERPLATE, f"{BOILERPLATE} {advice}", f"{BOILERPLATE} {advice}"]
    harmless = "Reward: 1.0. Faults in the calls (your own): get_user: agent used id='u2'."
    return [failure(*each) for each in enumerate(texts)], [success(n, harmless) for n in range(5)]


def test_boilerplate_and_what_passes_say_too_are_no_patterns():
    patterns = extract(*graded())

    assert {label: len(tasks) for label, tasks in patterns.items()} == {
        "move_seat: was never called (or not as asked)": 7,
        "refund: was never called (or not as asked)": 2,
        "pay_bill: agent used …": 4,
        "… fact was not told to the user": 2,
    }


def test_boilerplate_is_left_behind_once_a_run_has_seen_other_symptoms():
    failures, passes = graded()
    random.Random(0).shuffle(failures)

    patterns = extract(failures, passes, batch=1)

    assert max(patterns, key=lambda label: len(patterns[label])).startswith("move_seat")


@pytest.mark.parametrize("batch", [None, 1])
@pytest.mark.parametrize("others", [0, 3])
def test_a_cause_that_all_or_most_failures_have_is_a_pattern(others, batch):
    failures = [failure(n, f"Ran out of steps at {n}", routine(n)) for n in range(20)]
    failures += [failure(20 + n, "Forgot the time zone") for n in range(others)]

    patterns = extract(failures, [success(n, trace=routine(-n)) for n in range(20)], batch)

    assert len(patterns["Ran out of steps at …"]) == 20
    assert len(patterns) == 1 + bool(others)


def test_a_fault_that_every_list_holds_beside_one_of_two_others_is_a_pattern():
    replies = ["Answered in prose", "Made up a name"]
    failures = [failure(n, f"{replies[n % 2]}; The prompt held no example") for n in range(6)]

    assert len(extract(failures)["The prompt held no example"]) == 6


@pytest.mark.parametrize("batch", [None, 1])
@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("No such file: /tmp/a1/x.csv", "No such file: C:\\data\\y.txt", True),
        ("Could not open report.csv", "Could not open notes.txt", True),
        ("Emailed Maria Lopez without invoice #4411", "Emailed Tom without invoice #9", True),
        ("job 7f3a-11 hit the step limit of 30", "job 99bc-02 hit the step limit of 50", True),
        ("The tool 'search_17' timed out", "The tool 'search_4' timed out", True),
        ("Bad sort order: expected new_first, got up", "Bad sort order: expected a, got b", True),
        ("Traceback:\n  f()\nKeyError: 'ab'", "Traceback:\n  g()\nKeyError: 'cd'", True),
        ("The tool `search` timed out.", "the tool search timed out", True),
        ("Traceback:\n  f()\nKeyError: 'a'", "Traceback:\n  f()\nValueError: 'a'", False),
        ("missing required argument 'x'", "missing required header 'x'", False),
        ("HTTP request timed out", "HTTP request was denied", False),
        ("search gave HTTP 429", "search gave HTTP 500", False),
        ("search said 'access denied'", "search said 'page not found'", False),
    ],
)
def test_particulars_do_not_make_a_second_cause(first, second, same, batch):
    patterns = extract([failure(0, first), failure(1, second)], batch=batch)

    assert groups(patterns) == ([["task-0", "task-1"]] if same else [["task-0"], ["task-1"]])


def test_a_plain_word_that_differs_in_every_failure_is_a_value():
    cities = "oslo lima rome kyiv baku doha riga bern suva apia".split()  # noqa: SIM905
    failures = [failure(n, f"sent the parcel to {city} twice") for n, city in enumerate(cities)]

    assert list(extract(failures)) == ["sent the parcel to … twice"]


@pytest.mark.parametrize(
    "feedback",
    [
        "",
        "wrong answer",
        "Incorrect. The correct answer is 42.",
        "Wrong. The answer is blue whale",
        "expected card_arrival, got refund",
        "3 of 5 tests failed",
        "AssertionError: assert 1 == 2",
    ],
)
def test_a_catch_all_is_no_pattern_but_an_error_in_the_trace_is(feedback):
    trace = [{"content": "ok\nError: disk quota exceeded on /a"}]

    assert extract([failure(0, feedback, ["all went well"])]) == {}
    assert list(extract([failure(0, feedback, trace)])) == ["Error: disk quota exceeded on …"]


def test_a_failure_may_show_several_symptoms_and_a_tasks_own_words_are_blanked():
    failures = [failure(0, "forgot to invite alice; skipped the confirmation")]

    patterns = extract(failures, own_words={"task-0": {"alice"}})

    assert list(patterns) == ["forgot to invite …", "skipped the confirmation"]


def test_a_label_alone_keeps_its_name_after_a_resume():
    commands = PatternCommands(Registry(), "extractor", SETTINGS, 0)
    commands.run("register", label="No access to Calendar in run …")

    patterns = extract([failure(0, "No access to Calendar in run 4")], registry=commands.registry)

    assert patterns == {"No access to Calendar in run …": ["task-0"]}


RUNNER = """
import json, sys
for request in map(json.loads, sys.stdin):
    said = json.load(open("evals/said.json"))[request["id"]]
    print(json.dumps({"id": request["id"], "trial": request["trial"], **said}))
"""


def patterns_of_a_run(project, said, rounds, policy):
    """Every `dev-` task fails in a way of its own. The run is stopped and resumed half way."""
    said |= {f"dev-{n}": {"score": 0, "feedback": "Lost the hidden key"} for n in range(4)}
    splits = {name: [t for t in said if t.startswith(name)] for name in ("task", "dev")}
    project.commit(
        {
            "evals/evolve.jsonl": json_lines({"id": task} for task in splits["task"]),
            "evals/dev.jsonl": json_lines({"id": task} for task in splits["dev"]),
            "evals/said.json": json.dumps(said),
            "evals/run.py": RUNNER,
        }
    )
    project.config["policy"] = policy
    project.configure(tasks={"private": None, "heldout": None})
    for _ in range(2):
        project.run(*[{"edits": []}] * rounds, flags=["--rounds", str(rounds // 2)])
    return {row["label"]: row["tasks"] for row in project.lines("pattern", "list")}


def test_a_run_that_draws_batches_lists_24_causes(project):
    lines, truth = planted(SPELLINGS["quoted"])
    said = {f"task-{n}": {"score": 0, "feedback": line} for n, line in enumerate(lines)}
    policy = {"extends": "activesaddler", "curriculum": {"draw_every": 1, "batch": 23}}

    assert groups(patterns_of_a_run(project, said, 4, policy)) == truth


@pytest.mark.slow
def test_a_run_finds_24_causes_in_traces_by_their_contrast_with_stored_passes(project):
    lines, truth = planted()
    said = {
        f"task-{n}": {"score": 0, "feedback": BOILERPLATE, "trace": routine(n, line)}
        for n, line in enumerate(lines)
    }
    said |= {f"task-{n}": {"score": 1, "trace": routine(n)} for n in range(100, 130)}
    policy = {"extends": "activesaddler", "curriculum": {"draw_every": 1, "batch": 60}}

    assert groups(patterns_of_a_run(project, said, 2, policy)) == truth


def test_retrieved_messages_and_labels_are_no_patterns_so_proposals_share_out_the_failures(project):
    topics = "card transfer top_up refund exchange pin".split()  # noqa: SIM905
    wordings = ["Why was my {} denied?", "There is an error with the {}", "{} refused again"]
    said = {}
    for n in range(48):
        topic = topics[n % 6]
        taken = "refund" if topic in topics[:2] else topic
        found = [{"text": text.format(topic), "label": f"{topic}_issue"} for text in wordings]
        said[f"task-{n}"] = {
            "score": int(taken == topic),
            "feedback": "" if taken == topic else f"expected {topic}_issue, got {taken}_issue",
            "trace": {"retrieved": found, "reply": {"text": f"{taken}_issue"}},
        }

    assert patterns_of_a_run(project, said, 2, "default") == {}
    first, second = ({each["id"] for each in brief["failures"]} for brief in project.briefs)
    assert [brief["target"] for brief in project.briefs] == [None, None]
    assert len(first) == len(second) == 5 and len(first | second) == 8  # all that were searched


def test_a_merged_patterns_label_follows_the_failures_that_it_has_now():
    old, new = "The calendar lost its lock", "The mailer was never called"
    commands = PatternCommands(Registry(), "person", SETTINGS, 0)
    for label in (old, new):
        commands.run("register", label=label)
    commands.run("merge", pattern="p2", into="p1")
    passes = [Example(f"p{n}", {}, 1, "", None) for n in range(4)]

    def label_after(*said):
        failures = [Example(f"t{n}", {}, 0, text, None) for n, text in enumerate(said)]
        seen = {failure.id: Sighting(failure.id, "commit") for failure in failures}
        filing = PatternCommands(commands.registry, "extractor", SETTINGS, 1, seen)
        extract_by_rule(filing, failures, {}, passes)
        commands.registry = filing.registry
        assert list(filing.registry.patterns) == ["p1", "p2"]
        return filing.registry.patterns["p1"].label

    assert [label_after(old, new, new), label_after(new, new), label_after(old)] == [old, new, new]
