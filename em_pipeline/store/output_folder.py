"""`output`, a symbolic link to one folder of store/results/, so that all of its files are replaced in one step.

The link is for the user. The store never follows it to find anything, and makes it anew in a copy that has lost it.
"""

import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from uuid import uuid4

from em_pipeline.core.errors import PipelineError
from em_pipeline.store.files import draft_in, file_sizes, flush, keep_only, link_files, remove
from em_pipeline.store.manifest import Output

RESULTS = Path("store/results")
LONGEST_LINK = 100  # bytes


class OutputFolder:
    def __init__(self, project: Path) -> None:
        self.link = project / "output"
        self._results = project / RESULTS

    def path(self, output: Output) -> Path:
        return self._results / output.folder

    def is_whole(self, output: Output) -> bool:
        return output.files.items() <= file_sizes(self.path(output)).items()

    def write(self, generation: int, fill: Callable[[Path], None], previous: Output | None) -> Output:
        """A new folder, on the disk. Files that the user saved in the previous one are in it too."""
        with draft_in(self._results) as draft:
            draft.mkdir()
            fill(draft)
            output = Output(folder=f"{generation}-{uuid4().hex[:8]}", files=file_sizes(draft))
            if previous:
                link_files(self.path(previous), draft, self.users_files(previous))
            for path in (*draft.rglob("*"), draft):
                if not path.is_symlink():
                    flush(path)
            draft.rename(self.path(output))
        flush(self._results)
        return output

    def users_files(self, output: Output) -> list[str]:
        return sorted(file_sizes(self.path(output)).keys() - output.files.keys())

    def is_free(self) -> bool:
        """Whether `output` is missing, or is a link that em-pipeline made."""
        if not self.link.is_symlink():
            return not self.link.exists()
        return self.link.readlink().is_relative_to("store") or self.link.resolve().is_relative_to(self._results)

    def make_room(self, output: Output | None) -> None:
        """A copy may have followed the link, or made it a file that holds its target. Anything else is the user's."""
        if self.is_free():
            return
        if not self.link.is_symlink():
            if self.link.is_dir() and (output or not any(self.link.iterdir())):
                if output:
                    self._take_in(output)
                return remove(self.link)
            if self.link.is_file() and self._holds_a_target():
                return remove(self.link)
        raise PipelineError(
            f"{self.link} exists, and em-pipeline did not make it. Move it away, or use another project folder."
        )

    def show(self, output: Output) -> None:
        if not (self.link.is_symlink() and self.link.readlink() == RESULTS / output.folder):
            with draft_in(self._results) as draft:
                draft.symlink_to(RESULTS / output.folder)
                draft.replace(self.link)

    def prune(self, keep: Collection[str]) -> None:
        keep_only(self._results, keep)

    def _holds_a_target(self) -> bool:
        return self.link.stat().st_size < LONGEST_LINK and self.link.read_bytes().startswith(b"store/")

    def _take_in(self, output: Output) -> None:
        for name in file_sizes(self.link).keys() - output.files.keys():
            (target := self.path(output) / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.link / name, target)
