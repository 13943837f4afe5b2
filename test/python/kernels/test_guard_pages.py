"""No kind of kernel reaches past a buffer, on any target that this host can run.

The sizes are odd, so that vectors have tails. A kernel that reads an input or writes a result
is right beside a guard.
"""

import numpy as np
import pytest

import qkit
from support.bag_graphs import recommender, recommender_feeds
from support.binary_graphs import binary_classifier
from support.graphs import floats
from support.guards import assert_stays_in_bounds
from support.network_texts import Network, pair_safe_weights


def layers(network, x):
    return [
        network.conv(x, 19),
        network.conv(x, 5, (3, 3), strides=(2, 2), weights=pair_safe_weights),
        network.depthwise(x),
        network.matmul(x, 7),
    ]


def pools_and_moves(network, x):
    return [
        network.pool("max_pool", x, (2, 3)),
        network.pool("avg_pool", x, (3, 2), (2, 2)),
        network.concat(x, x),
        network.transpose(x, 0, 3, 1, 2),
        network.add(x, x),
        network.softmax(x),
    ]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("kernels", [layers, pools_and_moves])
def test_layers_pools_and_moves(rng, tmp_path, load_mlir, kernels, dtype):
    network = Network(rng)
    text = network.text(*kernels(network, network.input(5, 7, 3, dtype=dtype)))
    assert_stays_in_bounds(tmp_path, load_mlir(text), network.feeds(3))


def test_a_layer_that_is_wide_enough_for_winograd(rng, tmp_path, load_mlir):
    network = Network(rng)
    y = network.conv(network.input(13, 15, 64), 67, (3, 3), weights=pair_safe_weights)
    assert_stays_in_bounds(tmp_path, load_mlir(network.text(y)), network.feeds(1))


def test_binary_layers(rng, tmp_path):
    model = qkit.quantize(binary_classifier(rng))
    assert model.binary_share > 0
    assert_stays_in_bounds(tmp_path, model, {"x": floats(rng, 3, 3, 8, 8)})


def test_tables(rng, tmp_path):
    model = qkit.quantize(recommender(rng), embedding_bits=4)
    assert_stays_in_bounds(tmp_path, model, recommender_feeds(rng, 5))
