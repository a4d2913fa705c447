"""The same as `pargan train`."""

from pargan_tf.cli import main

if __name__ == "__main__":
    main("train")
