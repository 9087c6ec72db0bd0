"""Copy the lessons that download a model, with parameters that use the tiny one, for nbval.

python -m course.offline FOLDER LESSON...
"""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import papermill

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for lesson in map(Path, sys.argv[2:]):
        parameters = import_module(f"course.lessons.lesson_{lesson.name[:2]}").RERUN
        papermill.execute_notebook(lesson, folder / lesson.name, parameters, prepare_only=True)
