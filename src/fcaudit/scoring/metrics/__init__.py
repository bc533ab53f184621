"""Metric definitions, each a formula over sums.

A function decorated with `@metric` receives a MetricContext, named `t` to keep formulas short.
Its docstring is the published formula, in which y is the actual, f the forecast and e = f − y.
"""
