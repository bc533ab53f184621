"""Analyses, one per module. Each registers sums in the plan and reads them after the pass."""

# Each module defines `plan_analysis(plan)`. It returns None if the analysis does not apply, and
# otherwise a function that builds a `Section`, or a list of them, from a `GrainResult`.
SECTION_MODULES = [
    "offenders",
    "comparisons",
    "incentives",
    "stages",
    "calibration",
    "latest_coverage",
]
