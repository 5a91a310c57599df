"""Estimates and standard errors from one data set: the root of the corrected score, and its sandwich."""
