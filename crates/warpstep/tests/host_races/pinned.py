"""A result that is read before its copy has been waited for, under Python's handler for crashes."""

import faulthandler
import subprocess
import sys

import numpy as np
from numba import cuda

faulthandler.enable()
stream = cuda.stream()
data, out = cuda.to_device(np.arange(64.0)), cuda.pinned_array(128)
data.copy_to_host(out[:64], stream=stream)  # @download
out[64:] = 1
subprocess.run(["true"], check=True)
if sys.argv[1:]:
    stream.synchronize()
assert out[63] == 63  # @pinned
