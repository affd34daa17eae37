"""A folder that the user may also keep files in. A list of hashes tells ours from theirs."""

import re
import shutil
from hashlib import file_digest, sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from sccs_ext._exceptions import Refusal
from sccs_ext._utils.findings import listed
from sccs_ext._utils.interrupts import uninterrupted

_LIST = ".sccs-report"
_HEADER = "Files that sccs.report wrote, and may replace."
_ENTRY = re.compile(r"^([0-9a-f]{64})  (\w+\.html|(?:tables|figures)/[\w-]+\.(?:csv|svg|pdf))$", re.MULTILINE)


class Folder:
    """Where a report goes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.known = set[tuple[str, str]]()
        for place in (path, path / "tables", path / "figures"):
            if place.exists() and not place.is_dir():
                raise Refusal(
                    "file_exists", f"{place} is a file, where the report needs a folder. Choose another folder."
                )
        if (path / _LIST).exists():
            text = (path / _LIST).read_text(encoding="utf-8")
            if not text.startswith(_HEADER):
                raise Refusal("file_exists", f"{path / _LIST} was not written by a report. Choose another folder.")
            self.known = set(_ENTRY.findall(text))
        self._check(["report.html", "explore.html"])

    def write(self, files: dict[str, bytes]) -> None:
        """Write these files, and remove those of an earlier report that are left over.

        All goes to a hidden folder first, so that a full disk or Ctrl-C leaves the earlier report whole.
        """
        self._check(list(files))
        written = {(sha256(content).hexdigest(), name) for name, content in files.items()}
        left_over = [name for name in {name for _, name in self.known} - set(files) if self._ours(name)]
        # Both reports are listed during the moves, so that even a killed process leaves no file unaccounted for.
        moves = [(_LIST, _listing(self.known | written)), *files.items(), (_LIST, _listing(written))]
        self.path.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f"{_LIST}-", dir=self.path) as staging:
            for number, (name, content) in enumerate(moves):
                Path(staging, str(number)).write_bytes(content)
                (self.path / name).parent.mkdir(exist_ok=True)
            with uninterrupted():
                for name in left_over:
                    (self.path / name).unlink()
                for number, (name, _) in enumerate(moves):
                    shutil.move(Path(staging, str(number)), self.path / name)

    def _ours(self, name: str) -> bool:
        if (self.path / name).is_symlink() or not (self.path / name).is_file():
            return False
        with (self.path / name).open("rb") as file:
            return (file_digest(file, "sha256").hexdigest(), name) in self.known

    def _check(self, names: list[str]) -> None:
        present = [name for name in names if (self.path / name).exists() or (self.path / name).is_symlink()]
        if foreign := [name for name in present if not self._ours(name)]:
            raise Refusal(
                "file_exists",
                f"{self.path} holds {listed(foreign, 4)}, which no report wrote or which has changed since. "
                "Nothing was written. Move it away, or choose another folder.",
            )


def _listing(entries: set[tuple[str, str]]) -> bytes:
    lines = [_HEADER, *(f"{digest}  {name}" for digest, name in sorted(entries))]
    return ("\n".join(lines) + "\n").encode()
