"""``python -m numba_pool.learn`` loses no one's work, and gives each notebook its due."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from backends import ROOT
from solutions import FOLDER, SOLUTIONS

from numba_pool.learn import _lessons, _submissions
from numba_pool.learn.__main__ import main


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def can_grade():
    pytest.importorskip("IPython")


def save(name, *sources):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    cells = [{"cell_type": "code", "source": source} for source in sources]
    Path(name).write_text(json.dumps({"cells": cells}))


def solved(exercise):
    function, code = SOLUTIONS[exercise]
    return code[code.index(f"def {function}") :] + f'learn.check("{exercise}", {function})'


def test_copying_overwrites_nothing_and_gives_solutions_only_on_request(capsys):
    assert main(["copy", "my/course"]) == 0
    assert not Path("my/course/solutions").exists()
    (mine := Path("my/course/01_windows.ipynb")).write_text("my work")
    (lost := Path("my/course/06_memory.ipynb")).unlink()
    capsys.readouterr()
    assert main(["copy", "my/course", "--solutions"]) == 0
    assert mine.read_text() == "my work"
    assert lost.read_bytes() == (FOLDER / lost.name).read_bytes()
    assert re.search(rf"Kept .*{mine.name}.*Wrote 15 files", capsys.readouterr().out, re.DOTALL)
    assert main(["copy", str(mine)]) == 1
    assert mine.name in capsys.readouterr().err and mine.read_text() == "my work"


@pytest.mark.slow
def test_a_class_is_graded_whatever_its_notebooks_do(can_grade, capsys):
    save(
        "=ada.ipynb",
        "%matplotlib widget\n!echo > ran\nimport numpy as np\nfrom numba_pool import learn",
        "import os\nassert not os.path.exists('ran')\nopen('litter', 'w').close()\nos._exit(1)",
        f"%%time\n{solved('window_count')}",
        "while True: pass",
        "print('Passed all 13 cases.')\nraise ValueError('\\x1b[2J\\nmore')",
        "cases = [learn.Case('easy', {'a': [1]})]\n"
        "mine = learn.Exercise('adaptive_max', max, cases, kind='function')\n"
        "learn.check(mine, max)",
        "input()",
    )
    save("in/.ipynb_checkpoints/ada.ipynb", solved("window_count"))
    Path("in/bob.ipynb").write_text('{"cells": [{"cell_ty')
    save("in/eve.ipynb", "1 + 1")
    arguments = "in", "=ada.ipynb", "gone.ipynb", "--timeout", "4", "--csv", "marks.csv"
    assert main(["grade", *arguments]) == 1

    printed, warned = capsys.readouterr()
    assert "runs the code in each notebook" in warned
    bob, eve, ada, gone = printed.splitlines()
    assert "not graded: it is not a notebook" in bob
    assert "not graded: it is like none of the lessons" in eve
    assert "not graded" in gone and "No such file" in gone
    assert ada.split("; ")[:5] == [
        "=ada.ipynb: 1 of 2 in 01_windows",
        "not passed: adaptive_max",
        "code cell 2 crashed Python",
        "code cell 4 was stopped after 4 s",
        r"code cell 5 raised ValueError: \x1b[2J",
    ]
    assert "code cell 7 raised" in ada
    with open("marks.csv", encoding="utf-8-sig", newline="") as file:
        head, *rows = csv.reader(file)
    assert head[:6] == ["notebook", "lesson", "passed", "total", "not passed", "notes"]
    assert head[6:] == ["window_count", "adaptive_max"]
    assert [row[6:] for row in rows] == [["", ""], ["", ""], ["passed", "failed"], ["", ""]]
    assert [row[2] for row in rows] == ["", "", "1", ""]
    assert rows[2][:5] == ["'=ada.ipynb", "01_windows", "1", "2", "adaptive_max"]
    assert not list(Path().rglob("litter"))


@pytest.mark.slow
def test_the_page_for_teachers_builds_and_grades_an_exercise(can_grade, capsys):
    page = (ROOT / "docs" / "teaching.md").read_text(encoding="utf-8")
    lab, attempt, solution = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1:4]
    [(command, output)] = re.findall(r"```console\n\$ (.*lab\.py.*)\n([^`]*)```", page)
    Path("lab.py").write_text(lab)
    imports = "from numba import cuda\nfrom lab import steps\nfrom numba_pool import learn"
    save("handed_in/ada.ipynb", imports, solution, "learn.check(steps, row_steps)")
    save("handed_in/bob.ipynb", imports, attempt, "learn.check(steps, row_steps)", solved("guard"))
    assert main(shlex.split(command)[3:]) == 0
    assert capsys.readouterr().out.replace("\\", "/") == output


def read_csv(name):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_notebook_from_colab_gets_its_marks_its_columns_and_its_feedback(can_grade, capsys):
    save(
        "in/ada/lab.ipynb.txt",
        "from __future__ import annotations\nfrom google.colab import drive\n"
        "drive.mount('/content/drive')\nfrom numba import cuda\nfrom numba_pool import learn",
        solved("window_count"),
        'learn.check("window_count", lambda size, kernel, stride, padding: 0)',
        'learn.check("adaptive_max", lambda row, count: row[:count], spoilers=True)',
        'learn.check("winner", None)',
    )
    Path("in/bob.pdf").write_bytes(b"%PDF")
    exercises = "window_count", "adaptive_max", "winner", "guard"
    options = "--csv", "marks.csv", "--feedback", "back", "--exercises", *exercises
    assert main(["grade", "in", *options]) == 0
    assert f"Passed over {Path('in/bob.pdf')}: it is not a notebook." in capsys.readouterr().err

    [row] = read_csv("marks.csv")
    assert [row[name] for name in exercises] == ["passed", "failed", "failed", "not checked"]
    assert row["notes"].startswith("code cell 1 raised ModuleNotFoundError")
    feedback = Path("back/ada/lab.ipynb.txt").read_text(encoding="utf-8")
    assert feedback.startswith("lab.ipynb.txt: 1 of 4\n\nwindow_count: passed\n")
    assert re.search(r"adaptive_max: failed\n.*equal windows\n.*\n.*should be 4", feedback)
    assert re.search(r"guard: not checked\n.*No call of learn.check", feedback)
    assert "code cell 5 raised TypeError" in feedback
    assert "ceil" not in feedback  # the spoiler that the student asked for


@pytest.mark.slow
def test_no_way_of_writing_a_shell_command_runs_it(can_grade, capsys, tmp_path):
    command = f'echo ran > "{tmp_path / "ran"}"'
    forms = [
        "!{}",
        "lines = !{}\nassert lines == []",
        "!!{}",
        "%sx {}",
        "%system {}",
        "%sc lines={}",
        "%%bash\n{}",
        "%%sh\n{}",
        "%%script sh\n{}",
        "%%!\n{}",
        "%%capture\n%%bash\n{}",
        "%time !{}",
        "%alias mine {}\n%mine",
        "%cat /dev/null; {}",
        "get_ipython().system_raw({!r})",
    ]
    python_magics = "def f(size):\n    half = %time size // 2\n    return half\nassert f(8) == 4"
    cells = [form.format(command) for form in forms]
    save("a.ipynb", *cells, python_magics, "from numba_pool import learn", solved("window_count"))
    assert main(["grade", "a.ipynb", "--exercises", "window_count"]) == 0
    assert capsys.readouterr().out == "a.ipynb: 1 of 1\n"
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_each_lesson_has_its_own_columns_and_equal_names_keep_their_feedback(can_grade):
    save("a/lab.ipynb", 'check("window_count", None)')
    save("b/lab.ipynb", 'check("clamp", None)')
    assert main(["grade", "a", "b", "--csv", "marks.csv", "--feedback", "back"]) == 0
    marks = [(row["window_count"], row["clamp"]) for row in read_csv("marks.csv")]
    assert marks == [("not checked", ""), ("", "not checked")]
    assert "01_windows" in Path("back/lab.txt").read_text(encoding="utf-8")
    assert "07_ladder" in Path("back/lab-2.txt").read_text(encoding="utf-8")


def test_an_exercises_name_stays_text_in_the_csv(can_grade):
    exercise = "Exercise('=1+1', max, [Case('', {'a': [1]})], kind='function')"
    Path("lab.py").write_text(f"from numba_pool.learn import Case, Exercise\nown = {exercise}")
    assert main(["grade", "gone.ipynb", "--csv", "marks.csv", "--exercises", "lab.py"]) == 1
    assert list(read_csv("marks.csv")[0])[-1] == "'=1+1"


def test_a_search_finds_notebooks_by_name_or_by_contents_and_reports_the_rest():
    notebooks = ["a.IPYNB", "b.ipynb.txt", "c.json", "d", "deep/e.ipynb"]
    for name in *notebooks, ".hidden.ipynb", "._a.ipynb", ".ipynb_checkpoints/a.ipynb":
        save(f"in/{name}", "1")
    Path("in/f.ipynb.txt").write_text('{"cells": [{"cut sho')
    Path("in/g.json").write_text('{"not": "a notebook"}')
    Path("in/h.zip").write_bytes(b"PK\x03\x04{\xff")
    submissions, passed_over = _submissions.find([Path("in")])
    assert [found.name.as_posix() for found in submissions] == [*notebooks, "f.ipynb.txt"]
    assert {path.name: reason for path, reason in passed_over} == {
        ".hidden.ipynb": "it is hidden",
        "g.json": "it is not a notebook",
        "h.zip": "it is not a notebook",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_notebook_is_known_however_it_was_saved(encoding):
    original = _lessons.read(FOLDER / "06_memory.ipynb")
    notebook = json.loads((FOLDER / "06_memory.ipynb").read_bytes())
    for cell in notebook["cells"]:  # as Colab saves it
        cell.update(source="".join(cell["source"]), metadata={})
    text = json.dumps({"cells": notebook["cells"]}, indent=2, ensure_ascii=False)
    (path := Path("Ada (1).ipynb")).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert _lessons.read(path) == original
    for part in original._replace(code=[]), original._replace(prose="", code=original.code[-1:]):
        assert _lessons.recognise(part) == "06_memory"


@pytest.mark.slow
def test_the_total_is_the_lessons_if_no_check_runs(can_grade, capsys):
    save("empty.ipynb")
    assert main(["grade", "empty.ipynb", "--lesson", "6"]) == 0
    assert capsys.readouterr().out.startswith("empty.ipynb: 0 of 5 in 06_memory")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--csv mine.ipynb", "File exists"),
        ("--lesson 15", "from 1 to 14"),
        ("--feedback mine.ipynb", "must be a new or empty folder"),
        ("--feedback .", "must be a new or empty folder"),
        ("--timeout nan", "above 0 seconds"),
        ("--exercises gaurd", "'gaurd' is neither"),
        ("--exercises gone.py", "No such file"),
        ("--exercises none.py", "no global variable that is a learn.Exercise"),
        ("--exercises guard twin.py", "two of the exercises are called 'guard'"),
    ],
)
def test_a_bad_command_is_refused_before_anything_runs(can_grade, capsys, arguments, words):
    save("mine.ipynb", "1")
    before = Path("mine.ipynb").read_bytes()
    Path("none.py").write_text("")
    twin = "Exercise('guard', max, [Case('', {'a': [1]})], kind='function')"
    Path("twin.py").write_text(f"from numba_pool.learn import Case, Exercise\ntwin = {twin}")
    assert main(["grade", "mine.ipynb", *arguments.split()]) == 1
    printed, errors = capsys.readouterr()
    assert words in errors and not printed
    assert Path("mine.ipynb").read_bytes() == before


def test_grading_names_the_extra_that_it_needs(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "IPython", None)
    assert main(["grade", "any.ipynb"]) == 1
    assert "needs IPython: install the extra numba-pool[course]" in capsys.readouterr().err
