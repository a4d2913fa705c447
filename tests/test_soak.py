import sys

import pytest

from benchmarks.reliability.soak import measure_memory


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_is_flat_over_a_short_soak(tmp_path):
    for megabytes in measure_memory(tmp_path, 1000, "fast").values():
        # oneDNN's cache of kernels for each image size fills during the first fifth.
        assert len(megabytes) >= 2 and megabytes[-1] < 1.08 * megabytes[len(megabytes) // 3]
