"""The HTML report, in a real browser, and the export of trials."""

import csv
import json
import re
from pathlib import Path

import pytest

from support.browser import chromium, visit
from support.project import behave, json_lines, make_tasks

HOSTILE = '</style></svg><img src=x onerror="document.title=1"> {{ 7*7 }} $\\frac$ 漢字'
MEASURES = """
const texts = [...document.querySelectorAll("svg text")];
return {
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  requests: performance.getEntriesByType("resource").length,
  charts: [...document.querySelectorAll("section:has(svg)")].map(section => section.id),
  smallest: Math.min(...texts.map(text => text.getBoundingClientRect().height)),
  inks: [...new Set(texts.filter(text => !text.closest("#graph"))
    .map(text => getComputedStyle(text).fill))],
  paper: getComputedStyle(document.querySelector("section")).backgroundColor,
};
"""


def write_report(project, *flags):
    return Path(project.json("report", *flags)["page"])


def contrast(*colours):
    """As WCAG 2 defines it."""

    def luminance(colour):
        parts = (int(part) / 255 for part in re.findall(r"\d+", colour))
        linear = (p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts)
        return sum(w * p for w, p in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05

    return max(map(luminance, colours)) / min(map(luminance, colours))


@pytest.mark.slow
def test_the_page_is_readable_in_both_themes_and_on_a_phone_with_no_console_errors(finished):
    page, papers = write_report(finished), set()

    with chromium() as browser:
        for width, scheme in ((1280, "light"), (360, "dark")):
            visit(browser, page, width, scheme)
            found = browser.execute_script(MEASURES)

            assert browser.get_log("browser") == []
            assert found["charts"] == ["spend", "graph", "priority", "yield", "money"]
            assert (found["overflow"], found["requests"]) == (0, 0)
            assert found["smallest"] >= 8
            assert min(contrast(ink, found["paper"]) for ink in found["inks"]) >= 4.5
            papers.add(found["paper"])
        rows = browser.find_element("id", "grid").text

    assert len(papers) == 2
    assert "task-20" in rows and "dev-22 (dev)" in rows and "held-" not in rows


@pytest.mark.slow
@pytest.mark.parametrize(("run", "charts"), [("paper", 5), ("patterns", 6), ("early", 5)])
def test_each_policy_has_its_charts(finished, run, charts):
    assert write_report(finished, "--name", run).read_text().count("<svg") == charts


def test_a_run_that_has_measured_nothing_has_a_page(project):
    project.world(errors="all")
    project.evolve("run", status=3)

    page = write_report(project).read_text()

    assert "Nothing has been measured yet" in page
    assert re.findall(r'<section id="(\w+)"', page) == ["headline"]


@pytest.mark.slow
def test_a_run_that_accepted_nothing_has_no_empty_panel_and_names_its_edits_in_full(project):
    hypothesis = "Answering at once, without looking anything up first, saves a whole step. " * 3
    project.run(behave(hypothesis.strip(), solves=1))
    page = write_report(project)

    with chromium() as browser:
        for width in (1280, 360):
            visit(browser, page, width, "light")
            sections = browser.find_elements("css selector", "section")

            assert [each.get_attribute("id") for each in sections[:2]] == ["headline", "effects"]
            assert "nothing to merge" in sections[0].text
            assert hypothesis.strip() in sections[1].text
            shown = "svg, td, .row, details, article"
            assert all(each.find_elements("css selector", shown) for each in sections[1:])
            assert browser.execute_script(MEASURES)["overflow"] == 0


@pytest.mark.slow
def test_the_export_has_each_trial_that_was_paid_for(project, tmp_path):
    project.configure(policy={"candidates": 2})
    project.run(behave(solves=7, usd=0.5), behave(solves=1))
    project.evolve("test")

    project.evolve("report", "--trials", tmp_path / "trials.jsonl")

    rows = [json.loads(line) for line in (tmp_path / "trials.jsonl").read_text().splitlines()]
    number = {4: None, 7: 1, 1: 2}
    assert len(rows) == len(project.calls)
    assert {(r["candidate"], r["task"], r["trial"], r["score"]) for r in rows} == {
        (number[solves], c["id"], c["trial"], float(c["task"]["n"] < solves))
        for c in project.calls
        for solves in [c["agent"]["solves"]]
    }
    assert {row["split"] for row in rows} == {"evolve", "heldout"}
    assert {row["usd"] for row in rows if row["candidate"] == 1} == {0.5}


@pytest.mark.slow
def test_user_text_stays_text_in_the_page_and_in_a_spreadsheet(project, tmp_path):
    tasks, formulas = make_tasks("task", 10), ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1"]
    for task, formula in zip(tasks[5:], formulas, strict=True):
        task |= {"id": f"{formula.strip()} {task['n']}", "symptom": f'{formula},"\n漢字'}
    tasks[0]["id"] = HOSTILE
    project.write({"evals/evolve.jsonl": json_lines(tasks)})
    project.configure(components={"$<b>x_^$": ["agent/*.json"]})
    project.run(behave(HOSTILE, "$<b>x_^$", solves=5))

    page = write_report(project, "--trials", tmp_path / "trials.csv")

    with (tmp_path / "trials.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 40
    assert not [cell for row in rows for cell in row.values() if re.match(r"\s*[-=+@]", cell)]
    assert any(row["feedback"].startswith("'=1+1,\"") and "漢字" in row["feedback"] for row in rows)
    with chromium() as browser:
        visit(browser, page, 360, "light")
        assert browser.get_log("browser") == []
        assert browser.find_elements("css selector", "img, script, svg b") == []
        assert HOSTILE in browser.find_element("id", "candidates").text
        assert browser.execute_script(MEASURES)["overflow"] == 0


@pytest.mark.slow
def test_the_page_opens_both_sides_of_a_changed_task_and_keeps_their_text_as_text(project):
    project.commit({"agent/behaviour.json": '{"solves": 4, "usd": 0.2, "metrics": {"steps": 6}}'})
    said = {"also": {"output": HOSTILE}, "trace": ["x" * 900], "metrics": {"steps": 5}}
    project.run(behave(solves=9, breaks=[1], usd=0.1, **said))
    page = write_report(project)

    with chromium() as browser:
        for width, scheme in ((1280, "light"), (360, "dark")):
            visit(browser, page, width, scheme)
            section = browser.find_element("id", "changes")
            assert "broken task-1 1.00 → 0.00" in section.text and "fixed task-8" in section.text
            assert "worked on" not in section.text
            section.find_element("css selector", "summary").click()

            assert HOSTILE in section.text and "worked on task-1" in section.text
            assert browser.execute_script(MEASURES)["overflow"] == 0
            assert browser.get_log("browser") == [] and "git-evolve" in browser.title
            left, right = (
                side.rect for side in section.find_elements("css selector", "[open] .sides > div")
            )
            assert (left["y"] == right["y"]) == (width > 600)
        candidates = browser.find_element("id", "candidates").text

    assert (
        "dollars: $0.20 -> $0.10, -50%; steps: 6 -> 5, -1" in candidates
        and "broken: task-1" in candidates
    )
