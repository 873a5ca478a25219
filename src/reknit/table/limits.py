"""Stated limits, each well above real use. Input past one is refused before any training."""

MAX_COLUMNS = 5_000
MAX_FEATURES = 6_000  # of the default engine, whose time grows with their cube
MAX_LEVELS = 20_000
MAX_CELL_CHARACTERS = 100_000
MAX_EXPRESSION_CHARACTERS = 5_000
MAX_EXPRESSION_DEPTH = 200
MAX_IMPUTATIONS = 1_000
MAX_NUMBER = 1e300

FEW_VISITS = 12  # a schedule up to this long is a study's plan, and no stream of readings
FEWEST_PATIENTS = 5  # behind any label, date or extreme in a model file or a default report
