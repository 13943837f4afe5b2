"""Whatever stops a save, the old file stays whole."""

import os
import re
import resource
import signal
import stat
from contextlib import contextmanager

import pytest
from graphs import classifier, floats

import qkit


@pytest.fixture(params=["model.qkit", "model.onnx", "seen.qstats", "rows.qtable", "report.html"])
def path(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def save(path, rng):
    model, samples = qkit.load(classifier(rng)), floats(rng, 4, 3, 8, 8)
    match path.suffix:
        case ".qkit":
            return model.save
        case ".onnx":
            return model.export_onnx
        case ".qstats":
            return qkit.calibrate(model, samples).save
        case ".qtable":
            return qkit.Table.quantize(floats(rng, 40, 16)).save
        case ".html":
            return qkit.compare(model, model, samples).save


@contextmanager
def disk_full_after(size, handler=signal.SIG_IGN):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    earlier = signal.signal(signal.SIGXFSZ, handler)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, earlier)


def write_old_file(save, path):
    """Returns some places at which a save may be cut off."""
    save(path)
    size = path.stat().st_size
    path.write_bytes(b"old")
    return 0, size // 2, size - 1


def test_a_full_disk_gives_an_error_and_leaves_no_other_file(save, path):
    for size in write_old_file(save, path):
        with pytest.raises(qkit.Error, match=re.escape(path.name)), disk_full_after(size):
            save(path)
        assert list(path.parent.iterdir()) == [path]
        assert path.read_bytes() == b"old"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_process_that_is_killed(save, path):
    for size in write_old_file(save, path):
        if not (child := os.fork()):
            # Like SIGKILL, this signal lets nothing clean up, and it comes at a known byte.
            try:
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                with disk_full_after(size, signal.SIG_DFL):
                    save(path)
            finally:
                os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGXFSZ
        assert path.read_bytes() == b"old"


def test_a_pipe_or_a_device_is_not_replaced(save, path):
    os.mkfifo(path)
    with pytest.raises(qkit.Error, match="not a regular file"):
        save(path)
    assert stat.S_ISFIFO(path.stat().st_mode)
