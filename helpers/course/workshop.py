"""Learners' copies of the lessons: no solutions and no outputs."""

import inspect
import re
import shutil
from pathlib import Path

import nbformat

from helpers.course.exercises import exercises
from helpers.errors import VocabError
from helpers.files.hub import NameOrPath
from helpers.files.output import staged_output

_FOLDED = re.compile(r"(?s)<details>.*?</details>(<br>)?\s*")
_DIAGNOSIS = re.compile(r"\.diagnose\([^)]*\)")


def write_workshop(course: Path, out: NameOrPath) -> int:
    """Copy the lessons of the checkout `course`, and the pages that they link to; count them."""
    lessons = sorted(course.glob("notebooks/*.ipynb"))
    if not lessons:
        raise VocabError(f"{course} has no notebooks folder; run this in the course's checkout.")
    with staged_output(out, [course / "notebooks", course / "docs"]) as folder:
        skipped = shutil.ignore_patterns("*.py*", "site")
        shutil.copytree(course / "docs", folder / "docs", ignore=skipped)
        (folder / "notebooks").mkdir()
        for lesson in lessons:
            notebook = nbformat.read(lesson, 4)
            for cell in notebook.cells:
                if cell.cell_type == "code":
                    cell.outputs, cell.execution_count = [], None
                    cell.source = _blank(cell.source, "exercise" in cell.metadata.get("tags", []))
                else:
                    cell.source = _FOLDED.sub("", cell.source).strip()
            notebook.cells = [
                cell
                for cell in notebook.cells
                if cell.source and "solution" not in cell.metadata.get("tags", [])
            ]
            nbformat.write(notebook, folder / "notebooks" / lesson.name)
    return len(lessons)


def _blank(source: str, is_exercise: bool) -> str:
    """A code cell as it was before anyone answered its exercise or named a cause in it."""
    pattern = r"(?m)^(?:def |check\(\W?)(\w+)" if is_exercise else r"(?m)^check\(\W?(\w+)"
    for name in re.findall(pattern, source):
        if exercise := exercises().get(name):
            parameters = ", ".join(inspect.signature(exercise.reference).parameters)
            return f'def {name}({parameters}):\n    return None  # your code\n\n\ncheck("{name}")'
    return _DIAGNOSIS.sub('.diagnose("")', source)
