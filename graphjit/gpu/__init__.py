"""The GPU back end. Nothing here imports CUDA until a GPU has been found and is needed."""
