"""The programs that train the weights in the package. See docs/weights.md."""
