"""FID, KID and structure at chosen settings, on the test split: python -m benchmarks.quality.scores RUN night=0 night=1

A setting is compared with the test photos of each parameter that it names, or as `night=0.5@DIR` with those in DIR.
The features are those of `pargan evaluate`, but each set is embedded once and no floor is computed.
"""

import sys
from pathlib import Path

import numpy as np

import pargan_tf
from pargan_tf.compat import compute_kernel_distance
from pargan_tf.config.parameters import parse_ranges, split_ranges
from pargan_tf.data.dataset import load_held_out_images
from pargan_tf.data.listing import list_files
from pargan_tf.data.splits import sample_items
from pargan_tf.evaluation.distances import compute_fid
from pargan_tf.evaluation.features import InceptionFeatures
from pargan_tf.evaluation.image_sets import GeneratedImages, ImageFiles
from pargan_tf.evaluation.structure import Structure
from pargan_tf.workflows.train import open_evaluation_data

MAX_IMAGE_COUNT, STRUCTURE_IMAGE_COUNT = 250, 20

if __name__ == "__main__":
    model, extract, structure = pargan_tf.load(sys.argv[1]), InceptionFeatures(), Structure()
    dataset = open_evaluation_data(model.config, Path(sys.argv[1]), None)
    sets = {
        name: ImageFiles(sample_items(x.test, MAX_IMAGE_COUNT), model.config) for name, x in dataset.domains.items()
    }
    sources = sets.pop(dataset.source)
    images = load_held_out_images(model.config, dataset, STRUCTURE_IMAGE_COUNT)
    tokens = list(map(structure.embed, images))
    settings = [argument.partition("@")[::2] for argument in sys.argv[2:]]
    ps = [split_ranges(parse_ranges(setting))[0] for setting, _ in settings]
    generated = extract(GeneratedImages(model, sources, [ps] * len(sources))).astype(np.float64)
    for (setting, directory), p, fake in zip(settings, ps, generated, strict=True):
        if directory:
            sets[directory] = ImageFiles(sample_items(list_files(Path(directory)), MAX_IMAGE_COUNT), model.config)
        outputs = (structure.embed(model.translate(image, p)) for image in images)
        print(f"{setting}: structure {np.mean(list(map(structure.compute_distance, tokens, outputs))):.3f}", end="")
        for name in [directory] if directory else p:
            real = extract(sets[name])[0].astype(np.float64)
            fid, kid = compute_fid(fake, real).value, compute_kernel_distance(fake, real)
            print(f"; to {name} ({len(fake)} and {len(real)} images) FID {fid:.1f}, KID {kid:.4f}", end="")
        print(flush=True)
