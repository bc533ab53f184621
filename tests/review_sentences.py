"""An oracle for the sentences of a review. It recomputes each figure from the input rows."""

import math
import re
from dataclasses import dataclass
from statistics import NormalDist

import polars as pl

NUMBER = r"([+-]?\d[\d,]*(?:\.\d+)?)"
PERIOD = r"\d{4}-\d\d"
LEAD_TIME, SERVICE_LEVEL = 2, 90
ERROR = pl.col("planner") - pl.col("actual")
# Each function takes a StatedScope and the words that its pattern captures as {word}. It returns
# the figures that the pattern captures as {number}.
FUNCTION_BY_PATTERN = {}


@dataclass(frozen=True)
class StatedScope:
    """The input `rows`, with the periods and the lag that `text` states."""

    rows: pl.DataFrame
    text: str
    first_period: str
    last_period: str
    lag: int

    def select_rows(self, **labels):
        """Return the scored rows of this scope that have `labels`."""
        is_in_range = pl.col("month").is_between(
            pl.lit(self.first_period), pl.lit(self.last_period)
        )
        return self.rows.drop_nulls().filter(is_in_range, lag=self.lag, **labels)

    def select_named_periods(self, **labels):
        """Return the scored rows with `labels` of each period that `text` names."""
        periods = re.findall(f"in ({PERIOD})", self.text)
        rows = self.rows.drop_nulls()
        return [rows.filter(month=period, lag=self.lag, **labels) for period in periods]


def parse_scope(rows, text):
    """Return the scope that `text` states, which defaults to the last period of `rows` at lag 1."""
    periods = re.search(f"From ({PERIOD}) to ({PERIOD}):", text)
    first, last = periods.groups() if periods else (rows["month"].max(),) * 2
    lag = re.search(r"[Aa]t lag (\d+)", text)
    return StatedScope(rows, text, first, last, int(lag[1]) if lag else 1)


def assert_figures_match(rows, text):
    """Assert that every number in `text` is recomputed from `rows`, and has the right value."""
    scope, unchecked_text = parse_scope(rows, text), text
    for pattern, compute_figures in FUNCTION_BY_PATTERN.items():
        fields = re.findall(r"\{(\w+)\}", pattern)
        expression = pattern.replace("{number}", NUMBER).replace("{word}", r"(\w+)")
        for match in re.finditer(expression, text):
            captures = list(zip(fields, match.groups(), strict=True))
            words = [value for field, value in captures if field == "word"]
            figures = [value for field, value in captures if field == "number"]
            for expected, figure in zip(compute_figures(scope, *words), figures, strict=True):
                tolerance = 0.5001 * 10 ** -len(figure.partition(".")[2])
                assert abs(expected - float(figure.replace(",", ""))) <= tolerance, (
                    expected,
                    match,
                )
            start, end = match.span()
            unchecked_text = unchecked_text[:start] + " " * (end - start) + unchecked_text[end:]
    unchecked_text = re.sub(rf"{PERIOD}|lag \d|\bp\d+", "", unchecked_text)
    assert not re.search(r"\d", unchecked_text), f"No pattern recomputes: {unchecked_text}"


def register_pattern(pattern):
    """Return a decorator that adds a function to FUNCTION_BY_PATTERN, under `pattern`."""

    def register(function):
        FUNCTION_BY_PATTERN[pattern] = function
        return function

    return register


def compute_wape(rows, model="planner"):
    return 100 * (rows[model] - rows["actual"]).abs().sum() / rows["actual"].sum()


def compute_bias(rows, model="planner"):
    return 100 * (rows[model].sum() / rows["actual"].sum() - 1)


def compute_added_wape(rows):
    return compute_wape(rows) - compute_wape(rows, "system")


@register_pattern("{word} was {number}% accurate")
def compute_accuracy(scope, model):
    return [100 - compute_wape(scope.select_rows(), model)]


@register_pattern("its target of {number}%")
def get_target(scope):
    return [70]


@register_pattern("It ran {number}% {word}")
def compute_latest_bias(scope, side):
    model = re.search(r"(\w+) was \S+ accurate", scope.text)[1]
    return [compute_bias(scope.select_rows(), model) * {"over": 1, "under": -1}[side]]


@register_pattern("rests on only {number} points")
def count_points(scope):
    return [scope.select_rows().height]


@register_pattern("the best of {number} models")
def count_models(scope):
    return [len({"system", "planner"} & set(scope.rows.columns))]


@register_pattern("{number}% of the volume is left out, as {word} has no")
def compute_excluded_share(scope, model):
    rows = scope.rows.filter(month=scope.last_period, lag=scope.lag)
    return [100 * rows.filter(pl.col(model).is_null())["actual"].sum() / rows["actual"].sum()]


@register_pattern(
    r"^(?:At \S+ )?WAPE (?:was|rose from|fell from) {number}% in \S+ (?:to|and) {number}%"
)
def compute_compared_wapes(scope):
    return map(compute_wape, scope.select_named_periods())


def decompose_change(scope):
    """Return the rate, mix and other effect of each category, as the manual defines them."""
    windows = scope.select_named_periods()
    mean_wape = sum(map(compute_wape, windows)) / 2
    effects = {}
    for category in scope.rows["category"].unique():
        groups = [rows.filter(category=category) for rows in windows]
        shares = [
            group["actual"].sum() / rows["actual"].sum()
            for group, rows in zip(groups, windows, strict=True)
        ]
        wapes = [compute_wape(group) if group.height else 0 for group in groups]
        share_change = shares[1] - shares[0]
        if all(shares):
            rate = sum(shares) / 2 * (wapes[1] - wapes[0])
            effects[category] = {"rate": rate, "mix": (sum(wapes) / 2 - mean_wape) * share_change}
        else:
            error_change = shares[1] * wapes[1] - shares[0] * wapes[0]
            effects[category] = {"other": error_change - mean_wape * share_change}
    return effects


@register_pattern("{number} from (?:the groups' |a |groups that ){word}")
def compute_change_component(scope, word):
    component = {"own": "rate", "shift": "mix", "came": "other"}[word]
    return [sum(effects.get(component, 0) for effects in decompose_change(scope).values())]


@register_pattern(r"The largest (?:part|increase|decrease) is category {word} \({number}\)")
def compute_group_effect(scope, category):
    return [sum(decompose_change(scope)[category].values())]


@register_pattern("planner made WAPE {number} points worse")
@register_pattern("{number} overall")
def compute_overall_added_wape(scope):
    return [compute_added_wape(scope.select_rows())]


@register_pattern("planner took {number} points off WAPE")
def compute_step_gain(scope):
    return [-compute_added_wape(scope.select_rows())]


@register_pattern("a blind change of level would have taken {number}")
def compute_blind_gain(scope):
    rows = scope.select_rows()
    scaled = rows["system"] * rows["planner"].sum() / rows["system"].sum()
    return [-compute_added_wape(rows.with_columns(planner=scaled))]


@register_pattern("It clearly hurt in category {word}, by {number}")
@register_pattern("{number} in category {word}")
def compute_group_added_wape(scope, category):
    return [compute_added_wape(scope.select_rows(category=category))]


@register_pattern("Its {word} raises cost most, and {number}% of them helped")
def compute_helpful_share(scope, size):
    first_category = re.search(r"WAPE: \S+ in category (\w+)", scope.text)
    rows = scope.select_rows(category=first_category[1]) if first_category else scope.select_rows()
    ratio = pl.col("planner") / pl.col("system")
    raises = rows.filter(ratio > 1, (ratio >= 1.1) == (size == "large"))
    has_helped = ERROR.abs() < (pl.col("system") - pl.col("actual")).abs()
    return [100 * raises.select(has_helped.mean()).item()]


@register_pattern(
    r"In category {word}, planner's WAPE rose from {number}% in \S+ to {number}% .*"
    "Sales fell {number}%, and the forecast ran {number}% over"
)
def compute_worsened_group(scope, category):
    before, after = scope.select_named_periods(category=category)
    decrease = 100 * (1 - after["actual"].sum() / before["actual"].sum())
    return [compute_wape(before), compute_wape(after), decrease, compute_bias(after)]


@register_pattern("The error of {number} series has kept one sign for six periods")
def count_runs(scope):
    rows = scope.rows.drop_nulls().filter(lag=scope.lag).sort("month")
    signs = rows.group_by("sku").agg(sign_sum=ERROR.sign().tail(6).sum(), last=pl.max("month"))
    return [signs.filter(pl.col("sign_sum").abs() == 6, last=scope.last_period).height]


@register_pattern("Chance does not explain {number} of them")
@register_pattern("has been high on {number} series")
def count_biased_series(scope):
    """Count the series that are at least 10% high in every period, as only planted ones are."""
    rows = scope.rows.drop_nulls().filter(lag=scope.lag)
    series = rows.group_by("sku").agg(
        is_high=(0.1 * pl.col("actual") < ERROR).all(), last=pl.max("month")
    )
    return [series.filter("is_high", last=scope.last_period).height]


@register_pattern(r"and {number} more\. `fcaudit improve` tests")
def count_unnamed_biased_series(scope):
    return [count_biased_series(scope)[0] - len(re.findall(r"\bp\d+", scope.text))]


def list_lead_time_windows(scope):
    """Return the sums over the lead time of each series and origin, in order of origin."""
    rows = scope.rows.drop_nulls().filter(pl.col("lag") <= LEAD_TIME)
    origin = pl.col("month").str.tail(2).cast(int) - pl.col("lag")
    windows = rows.group_by("sku", origin=origin).agg(
        pl.sum("actual", "planner"), pl.len(), start=pl.min("month")
    )
    is_in_range = pl.col("start").is_between(pl.lit(scope.first_period), pl.lit(scope.last_period))
    return windows.filter(is_in_range, len=LEAD_TIME).sort("origin")


@register_pattern("Over the lead time[^,]*, planner has (?:the lowest )?WAPE {number}%")
def compute_lead_time_wape(scope):
    return [compute_wape(list_lead_time_windows(scope))]


@register_pattern(
    "Service of {number}% takes a safety stock of {number} units; "
    "sized that way in the past, it covered {number}% of lead times"
)
def compute_safety_stock(scope):
    z = NormalDist().inv_cdf(SERVICE_LEVEL / 100)
    total_stock, outcomes = 0, []
    for windows in list_lead_time_windows(scope).partition_by("sku"):
        errors = windows.select(ERROR).to_series()
        total_stock += z * math.sqrt((errors**2).mean())
        for origin, error in zip(windows["origin"], errors, strict=True):
            past_errors = errors.filter(windows["origin"] + LEAD_TIME <= origin)
            if len(past_errors):
                outcomes.append(-error <= z * math.sqrt((past_errors**2).mean()))
    return [SERVICE_LEVEL, total_stock, 100 * sum(outcomes) / len(outcomes)]
