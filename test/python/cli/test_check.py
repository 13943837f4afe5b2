"""`qkit check`."""

from qkit import _check
from qkit._check_models import CASES
from qkit._cli import main
from support import gpus, hosts


def read_rows(text):
    rows = (line.replace("|", "").split() for line in text.splitlines() if line.startswith("|"))
    return {target: cells for target, *cells in rows}


def test_every_target_of_this_machine(capsys):
    assert main(["check"]) == 0
    text = capsys.readouterr().out
    rows = read_rows(text)
    assert rows["target"] == list(CASES)
    for target in *hosts.NATIVE, *gpus.list_targets():
        assert rows[target] == ["same"] * len(CASES)
    assert "\nGPU: " in text


def test_a_wrong_byte_and_a_missing_driver_are_reported(capsys, monkeypatch, mock):
    def run(model, feed, target):
        right = real_run(model, feed, target)
        return right[:-1] + bytes([right[-1] ^ 1]) if target == "generic" else right

    real_run = _check._run
    monkeypatch.setattr(_check, "_run", run)
    monkeypatch.setattr(_check, "CASES", {"table": CASES["table"]})
    monkeypatch.setenv(gpus.VARIABLE, "absent.so")
    assert main(["check"]) == 1
    text = capsys.readouterr().out
    assert read_rows(text)["generic"] == ["DIFFERS"]
    assert "no NVIDIA driver" in text
    assert main(["check", "--target=cuda"]) == 1
    assert "no NVIDIA driver" in capsys.readouterr().err
