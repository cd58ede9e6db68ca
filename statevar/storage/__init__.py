"""The run directory, its HDF5 files and their schema, and every other output file."""
