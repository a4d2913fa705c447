"""Wall time of the other commands, start-up included: python -m benchmarks.speed.commands SOFT_RUN PHOTOS"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.reliability.soak import PARGAN
from pargan_tf.data.listing import list_files

if __name__ == "__main__":
    run, photos = sys.argv[1], list_files(Path(sys.argv[2]))
    with tempfile.TemporaryDirectory() as temporary:
        out = Path(temporary)
        commands = {
            "--help": ["--help"],
            "train --dry-run": ["train", "--task", Path(run, "config.yaml"), "--dry-run", "--out", out / "run"],
            "export": ["export", run, "--out", out / "export"],
            "latent": ["latent", run, "--out", out / "latent.png"],
            "sweep, one strip": ["sweep", run, photos[0], "--out", out / "strip.png"],
            "sweep, 8 strips at 720 px": ["sweep", run, *photos[:8], "--size", 720, "--out", out / "strips.png"],
            "sweep, a GIF": ["sweep", run, photos[0], "--out", out / "small.gif"],
            "sweep, a GIF at 720 px": ["sweep", run, photos[0], "--size", 720, "--out", out / "large.gif"],
            "evaluate, 10 samples": ["evaluate", "--model", run, "--samples", 10],
            "evaluate, 250 samples": ["evaluate", "--model", run, "--samples", 250],
            "report, 10 samples": ["report", run, "--samples", 10, "--out", out / "small"],
            "report, 100 samples": ["report", run, "--out", out / "large"],
        }
        for index, (name, arguments) in enumerate(commands.items()):
            uncached = os.environ | {"HF_HUB_CACHE": HF_HUB_CACHE, "XDG_CACHE_HOME": str(out / f"cache{index}")}
            start = time.perf_counter()
            subprocess.run([*PARGAN, *map(str, arguments)], check=True, capture_output=True, env=uncached)
            print(f"{name:28}{time.perf_counter() - start:7.1f} s", flush=True)
