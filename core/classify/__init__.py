"""Classifying images, after [C] and [A]: regions of interest, features and classifiers."""
