"""TensorFlow's native library in a child process: op definitions, shapes, values and sessions."""
