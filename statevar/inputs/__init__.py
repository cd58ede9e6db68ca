"""Readers of videos, images, arrays and tables, and their conversion to cropped, timed clips."""
