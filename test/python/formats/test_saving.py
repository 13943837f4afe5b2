"""A save loses nothing and exposes nothing, whatever stops it."""

import os
import re
import resource
import signal
import stat
from contextlib import contextmanager

import pytest

import qkit
from support.graphs import classifier, floats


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


@pytest.mark.parametrize("mode", [0o600, 0o664], ids=oct)
def test_the_mode_is_kept(save, path, mode):
    path.touch()
    path.chmod(mode)
    save(path)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_size > 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept(rng, tmp_path):
    (path := tmp_path / "m.qkit").touch()
    os.chown(path, 1234, 5678)
    qkit.load(classifier(rng)).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_links_are_followed_even_to_a_file_that_is_new(save, path):
    (store := path.parent / "store").mkdir()
    path.symlink_to("store/latest")
    (store / "latest").symlink_to("v1")
    for _ in range(2):
        save(path)
        assert path.is_symlink() and (store / "latest").is_symlink()
        assert (store / "v1").stat().st_size > 64
        (store / "v1").write_bytes(b"old")


def test_a_link_to_itself_stays(rng, tmp_path):
    (path := tmp_path / "m.qkit").symlink_to("m.qkit")
    with pytest.raises(qkit.Error, match="symbolic links"):
        qkit.load(classifier(rng)).save(path)
    assert path.is_symlink()


def test_the_longest_name(rng, tmp_path):
    model, path = qkit.load(classifier(rng)), tmp_path / ("m" * 250 + ".qkit")
    model.save(path)
    assert repr(qkit.load(path)) == repr(model)


def test_a_model_does_not_tell_where_it_was_read_from(tmp_path):
    text = """
    func.func @model(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = qkit.relu %x : tensor<2xf32>
      return %y : tensor<2xf32>
    }"""
    for name in "secret", "other":
        (tmp_path / f"{name}.mlir").write_text(text)
        qkit.load(tmp_path / f"{name}.mlir").save(tmp_path / f"{name}.qkit")
    content = (tmp_path / "secret.qkit").read_bytes()
    assert content == (tmp_path / "other.qkit").read_bytes()
    assert tmp_path.name.encode() not in content


@pytest.mark.parametrize(("keywords", "held"), [({}, 0), ({"samples": True}, 4)])
def test_statistics_hold_inputs_only_if_asked(rng, tmp_path, keywords, held):
    samples = floats(rng, 4, 3, 8, 8)
    qkit.calibrate(classifier(rng), samples).save(tmp_path / "a.qstats", **keywords)
    content = (tmp_path / "a.qstats").read_bytes()
    assert sum(sample.tobytes() in content for sample in samples) == held
