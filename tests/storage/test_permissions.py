"""A file that is replaced stays as private as it was."""

import os
import stat

import pytest

from tfengine.storage import atomic


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o755, 0o400])
def test_a_replaced_file_has_its_mode_throughout(tmp_path, mode):
    (path := tmp_path / "file").write_text("old")
    path.chmod(mode)
    os.utime(path, (1, 1))
    with atomic.staged(path) as staging:
        staging.write_text("new")
        assert mode_of(staging) == mode | 0o600
    assert (mode_of(path), path.read_text()) == (mode, "new") and path.stat().st_mtime > 1


def test_a_new_file_has_the_usual_mode_and_a_replaced_folder_its_own(tmp_path):
    (tmp_path / "usual").touch()
    atomic.write_file(tmp_path / "new", b"")
    assert mode_of(tmp_path / "new") == mode_of(tmp_path / "usual")
    (folder := tmp_path / "folder").mkdir(0o700)
    with atomic.staged_directory(folder) as staging:
        (staging / "file").touch()
        assert mode_of(staging) == 0o700
    assert mode_of(folder) == 0o700 and (folder / "file").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file to any group.")
def test_a_group_is_kept_or_else_loses_its_rights(tmp_path, monkeypatch):
    (path := tmp_path / "file").touch(0o640)
    os.chown(path, 1234, 5678)
    atomic.write_file(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid, mode_of(path)) == (1234, 5678, 0o640)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "chown", refuse)
    atomic.write_file(path, b"newer")
    assert (path.stat().st_gid, mode_of(path)) == (os.getegid(), 0o600)
