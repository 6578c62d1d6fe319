"""A scripted agent with three weaknesses, and edits that each mend or break some of its tasks."""

import json

from support.project import edit, make_tasks

SYMPTOMS = ["The tool timed out", "Skipped the second page", "Forgot the time zone"]
TIMEOUTS, PAGES, ZONES = range(20, 32), range(32, 40), range(40, 44)


def with_three_weaknesses(project):
    """Twenty tasks pass. The rest fail in three ways, of unequal reach."""
    project.use_default_policy(solves=20)
    tasks = make_tasks("task", 44)
    for symptom, numbers in zip(SYMPTOMS, (TIMEOUTS, PAGES, ZONES), strict=True):
        for number in numbers:
            tasks[number]["symptom"] = symptom
    project.write_suite(tasks)
    project.configure(budget={"rollouts": 900, "proposals": 70})
    return project


def patch(name, fixes=(), breaks=(), **more):
    behaviour = {f"fixes {name}": list(fixes), f"breaks {name}": list(breaks), **more}
    return edit({f"agent/patch-{name}.json": json.dumps(behaviour)}, f"Patch {name} helps.")


def play(project, *steps):
    """A run whose budget ends after these proposals."""
    project.configure(budget={"proposals": len(steps)})
    return project.run(*steps)


def verdicts(entries):
    return [entry["verdict"] for entry in entries]


def patches(project, revision="evolve/main"):
    names = project.git("ls-tree", "--name-only", f"{revision}:agent").split()
    return [name[6:-5] for name in names if name.startswith("patch-")]
