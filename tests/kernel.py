"""Rerun lessons with papermill in one kernel, since a new one imports libraries for seconds.

nbval gives each lesson a kernel of its own, which shows that it runs alone.
"""

from pathlib import Path

import nbformat
import shortcuts
from jupyter_client import KernelManager
from papermill import execute_notebook

_START = """
import os, pytest, runpy
os.chdir({cwd!r})
runpy.run_path({shortcuts!r})["take_shortcuts"](pytest.MonkeyPatch())
%reset -f in
%reset -f
"""
_OPTIONS = {"progress_bar": False, "request_save_on_cell_execute": False}  # save once, at the end


class SharedKernel(KernelManager):
    def client(self, **options):
        """papermill opens a connection for each notebook, and leaves it to the kernel's owner."""
        self.connection = super().client(**options)
        return self.connection

    def rerun(self, notebook, output, parameters, cwd="."):
        """Run in `cwd`, with none of an earlier notebook's variables or input history."""
        start = _START.format(cwd=str(Path(cwd).resolve()), shortcuts=shortcuts.__file__)
        notebook.cells.insert(0, nbformat.v4.new_code_cell(start))
        try:
            execute_notebook(notebook, output, parameters, km=self, **_OPTIONS)
        finally:
            self.connection.stop_channels()
