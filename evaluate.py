"""The same as `pargan evaluate`."""

from pargan_tf.cli import main

if __name__ == "__main__":
    main("evaluate")
