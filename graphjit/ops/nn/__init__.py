"""The ops of neural networks. `graphjit.nn` builds TensorFlow's functions from them."""
