"""Scripts for ONNX Runtime run after a change to the line that makes the session."""

import weakref

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import qkit
from support import gpus
from support.checks import assert_same
from support.foreign_arrays import address_of
from support.graphs import classifier, floats, single_op, sum_and_positive

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
X = np.float32([[1, -2, 3], [-4, 5, -6]])


def classify(make_session, path):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = make_session(str(path), options, providers=[CPU])
    first = session.get_inputs()[0]
    x = np.linspace(-1, 1, 3 * 8 * 8, dtype=np.float32).reshape(1, *first.shape[1:])
    names = [output.name for output in session.get_outputs()]
    return session.get_providers(), first.type, session.run(names, {first.name: x})[0]


def serve(make_session, path):
    session = make_session(
        path.read_bytes(), None, [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]
    )
    about = session.get_modelmeta()
    request = {"x": np.arange(2 * 3 * 8 * 8).reshape(2, 3, 8, 8).tolist()}
    run_options = ort.RunOptions()
    run_options.log_severity_level = 3
    (logits,) = session.run(output_names=[], input_feed=request, run_options=run_options)
    fields = about.producer_name, about.graph_name, about.description, about.version, about.domain
    return fields, about.custom_metadata_map, logits


def fill_in_place(make_session, path):
    session = make_session(path, providers=[CPU])
    x, y = np.zeros((2, 3, 8, 8), np.float32), np.zeros((2, 5), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("logits", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    results = []
    for value in 1, -2:
        x[...] = value
        session.run_with_iobinding(binding)
        results.append(y.copy())

    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(x + 5))
    binding.bind_output("logits")
    session.run_with_iobinding(binding)
    results += [*binding.copy_outputs_to_cpu(), binding.get_outputs()[0].numpy()]
    return binding.get_outputs()[0].shape(), np.stack(results)


@pytest.mark.parametrize("script", [classify, serve, fill_in_place])
def test_a_script(rng, tmp_path, script):
    model = classifier(rng)
    model.producer_name, model.doc_string, model.model_version = "a trainer", "Ten classes", 7
    onnx.helper.set_model_props(model, {"names": "cat, dog"})
    onnx.save(model, path := tmp_path / "model.onnx")
    *expected, wanted = script(ort.InferenceSession, path)
    *actual, got = script(qkit.InferenceSession, path)
    assert actual == expected
    np.testing.assert_allclose(got, wanted, atol=1e-4 * max(1, np.ptp(wanted)))


def test_the_bytes_of_a_saved_model(tmp_path):
    qkit.load(single_op("Relu", X)).save(tmp_path / "a.qkit")
    assert_same(qkit.Session((tmp_path / "a.qkit").read_bytes()).run(None, {"x": X})[0], X.clip(0))
    with pytest.raises(qkit.Error, match="the model's bytes: the file is cut short"):
        qkit.Session(single_op("Relu", X).SerializeToString()[:-9])


def test_a_list_must_fit_an_integer_input():
    session = qkit.Session(single_op("Neg", np.int32([1, 2])))
    assert_same(session.run(None, {"x": [1.0, 2]})[0], np.int32([-1, -2]))
    for values in [1.5, 2], [2**31, 0], ["1", "2"], [[1], 2]:
        with pytest.raises(qkit.Error, match="input 'x'"):
            session.run(None, {"x": values})


def test_providers_are_tried_in_order(mock, monkeypatch):
    providers = ["OpenVINOExecutionProvider", (CUDA, {"device_id": 0, "gpu_mem_limit": 9}), CPU]
    assert qkit.Session(sum_and_positive(), providers=providers).get_providers() == [CUDA, CPU]
    monkeypatch.setenv(gpus.VARIABLE, "absent.so")
    assert qkit.Session(sum_and_positive(), providers=providers).get_providers() == [CPU]


def options_with(entries=(), **attributes):
    options = ort.SessionOptions()
    for name, value in attributes.items():
        setattr(options, name, value)
    for key in entries:
        options.add_session_config_entry(key, "1")
    return {"sess_options": options}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (options_with(["session.set_denormal_as_zero"]), "would change results"),
        (options_with(optimized_model_filepath="a.onnx"), "optimized_model_filepath"),
        (options_with(enable_profiling=True), "--profile"),
        ({"sess_options": {}}, "SessionOptions"),
        ({"providers": CPU}, "must be a list"),
        ({"providers": ["cpu"]}, "is no provider"),
        ({"providers": [(CUDA, {"device_id": 1})]}, "CUDA_VISIBLE_DEVICES"),
        ({"providers": [CUDA], "provider_options": [{"use_tf32": 1}]}, "may change results"),
        ({"providers": [CPU], "target": "generic"}, "pass one of them"),
    ],
)
def test_what_qkit_lacks_is_an_error(arguments, message):
    with pytest.raises(qkit.Error, match=message):
        qkit.Session(sum_and_positive(), **arguments)


def test_a_run_that_is_told_to_stop():
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(qkit.Error, match="terminate"):
        qkit.Session(sum_and_positive()).run(None, {"a": X, "b": X}, options)


def test_a_wrong_binding_writes_nothing():
    session = qkit.Session(sum_and_positive())
    binding, total, short = session.io_binding(), np.ones_like(X), np.ones_like(X[:1])
    binding.bind_cpu_input("a", X)
    binding.bind_cpu_input("b", X)
    for name, array in {"sum": total, "positive": short}.items():
        binding.bind_output(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
    with pytest.raises(qkit.Error, match=r"\[2, 3\], but is bound to \[1, 3\]"):
        session.run_with_iobinding(binding)
    assert (total == 1).all()
    with pytest.raises(qkit.Error, match="element_type of 'sum' must be float32"):
        binding.bind_output("sum", "cpu", 0, np.float64, X.shape, total.ctypes.data)
    with pytest.raises(qkit.Error, match="needs the target 'cuda'"):
        binding.bind_output("sum", "cuda")


def test_an_output_keeps_its_ortvalue_alive():
    session = qkit.Session(sum_and_positive())
    binding, value = (
        session.io_binding(),
        ort.OrtValue.ortvalue_from_shape_and_type([2, 3], X.dtype),
    )
    binding.bind_cpu_input("a", X)
    binding.bind_cpu_input("b", X)
    binding.bind_ortvalue_output("sum", value)
    session.run_with_iobinding(binding)
    binding.bind_ortvalue_output("sum", binding.get_outputs()[0])
    binding.bind_cpu_input("b", 2 * X)
    session.run_with_iobinding(binding)
    total, watched = binding.get_outputs()[0].numpy()[1:], weakref.ref(value)
    assert_same(value.numpy(), 3 * X)
    del binding, value
    assert watched() is not None
    assert_same(total, 3 * X[1:])
    del total
    assert watched() is None


def test_a_binding_to_memory_on_the_gpu():
    session = qkit.Session(sum_and_positive(), providers=[CUDA])
    binding, a, total = session.io_binding(), qkit.DeviceArray(X), qkit.DeviceArray(X * 0)
    binding.bind_input("a", "cuda", 0, np.float32, X.shape, address_of(a))
    binding.bind_cpu_input("b", b := floats(np.random.default_rng(0), 2, 3))
    binding.bind_output("sum", "cuda", 0, np.float32, X.shape, address_of(total))
    binding.bind_output("positive")
    session.run_with_iobinding(binding)
    assert_same(total.numpy(), X + b)
    assert [value.device_name() for value in binding.get_outputs()] == ["cuda", "cpu"]
    assert_same(binding.copy_outputs_to_cpu()[1], X.clip(0))


def test_the_rarer_methods():
    model = sum_and_positive()
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "b"))
    seen = []
    for kind in ort.InferenceSession, qkit.InferenceSession:
        session = kind(path_or_bytes=model.SerializeToString(), disabled_optimizers=[])
        session.set_providers([CPU])
        session.disable_fallback()
        session.enable_fallback()
        (total,) = session.run_with_ort_values(["sum"], {"a": ort.OrtValue.ortvalue_from_numpy(X)})
        defaults = [it.name for it in session.get_overridable_initializers()]
        seen.append(
            (total.numpy().tolist(), total.data_type(), defaults, session.get_provider_options())
        )
    assert seen[0] == seen[1]
