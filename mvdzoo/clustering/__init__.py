"""Neighbours, partitions and cluster counts: plain functions of a feature matrix."""
