import errno
from pathlib import Path

import pytest

from sccs_ext.report._folder import Folder

OLD = {"report.html": b"old page", "tables/a.csv": b"old a", "tables/gone.csv": b"gone"}
NEW = {"tables/a.csv": b"new a", "figures/b.svg": b"new b", "report.html": b"new page"}


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("room", range(len(NEW) + 2))
def test_a_full_disk_leaves_the_old_report_and_a_retry_works(tmp_path, monkeypatch, room):
    Folder(tmp_path).write(OLD)
    before = files(tmp_path)
    write = Path.write_bytes
    count = iter(range(99))

    def until_full(path, content):
        if next(count) == room:
            write(path, content[:2])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", until_full)
    with pytest.raises(OSError, match="No space"):
        Folder(tmp_path).write(NEW)
    assert files(tmp_path) == before
    Folder(tmp_path).write(NEW)
    assert {name: content for name, content in files(tmp_path).items() if name != ".sccs-report"} == NEW
