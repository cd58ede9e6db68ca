"""Video files: containers, decoding, stated times and tone mapping."""
