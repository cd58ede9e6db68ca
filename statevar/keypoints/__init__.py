"""Preprocessing and topology of keypoint time series."""
