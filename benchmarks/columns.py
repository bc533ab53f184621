"""Column names of the generated tables. Imports nothing, because the timed peers import it."""

MODELS = ["base_model", "biased_model", "noisy_model"]
MEASURES = ["actual", *MODELS]
ID_COLUMNS = ["sku", "category", "store"]

PLANNING_ID_COLUMNS = ["Product ID", "Location ID"]
OVERRIDE_STAGE = "Sales Override"
STAGES = ["Statistical Forecast", "Planner Forecast", OVERRIDE_STAGE, "Consensus Forecast"]
# The override is mostly null, so `score` would drop most rows if it were one of the models.
COMPLETE_STAGES = [stage for stage in STAGES if stage != OVERRIDE_STAGE]
