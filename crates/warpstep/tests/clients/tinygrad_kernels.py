"""tinygrad programs, chosen by name. `# bug: NAME` marks a line that a finding must name."""

import sys

import numpy as np
from tinygrad import Device, Tensor, TinyJit


def correct():
    assert Device.DEFAULT == "CUDA"
    weights = np.random.default_rng(1).standard_normal((32, 32)).astype(np.float16)
    on_device = Tensor(weights).realize()

    @TinyJit
    def layer(x):
        return x.matmul(on_device, dtype="float").contiguous().softmax().realize()

    # The third call and those after it launch a graph.
    for seed in range(4):
        x = np.random.default_rng(seed).standard_normal((16, 32)).astype(np.float16)
        expected = np.exp(x.astype(float) @ weights.astype(float))
        expected /= expected.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(layer(Tensor(x).realize()).numpy(), expected, atol=1e-4)
    print("correct")


def bugs():
    # Its buffer is the one that tinygrad's cache would hand out next.
    (Tensor([1.0, 2.0, 3.0]) + 1).numpy()
    (Tensor.empty(3) + 1).numpy()  # bug: unset


globals()[sys.argv[1]]()
