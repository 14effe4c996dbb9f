"""TensorFlow's files: checkpoints, event files and GraphDefs. docs/formats.md describes them.

These modules import `protobuf`, so the rest of the package imports them on first use.
"""
