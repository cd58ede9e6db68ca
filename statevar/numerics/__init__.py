"""Numerical utilities that are independent of video and of the models."""
