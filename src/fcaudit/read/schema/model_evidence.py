"""The invariant "a model needs evidence". Each number column is a model, no model, or doubtful."""

import re
from collections.abc import Collection, Sequence
from functools import cache

import polars as pl

from fcaudit.base import names
from fcaudit.base.errors import OptionChoice
from fcaudit.read.parse import vocabulary
from fcaudit.read.parse.quantile_names import is_quantile_name
from fcaudit.read.parse.vocabulary import get_subject_words, has_word, is_forecast_like
from fcaudit.read.schema.fit import compare_columns, is_binary, is_derived_error, is_row_number
from fcaudit.read.schema.measures import Measures
from fcaudit.read.schema.profile import TableProfile
from fcaudit.read.sources.columns import Column

MAX_FORMULA_SCAN_ROWS = 600
MAX_FORMULA_COLUMNS = 12
MIN_COPIED_VALUES = 20
MIN_NET_SIDE_SHARE = 0.9  # A bound crosses its forecast in at most one row of 20.
MAX_LEVEL_RATIO = 3  # Volumes that differ by more than this factor are of different quantities.
# Among this many other number columns, one can be at the level of the actual by chance.
MIN_FEATURE_COLUMNS = 4
TIME_WORDS = vocabulary.DATE_WORDS | vocabulary.LAG_WORDS
UNRELATED_REASON = "it does not follow the actual"
# The reason where no column is named as a forecast, so that this one may be a very bad model.
OFF_LEVEL_REASON = "it is far from the level of the actual"
# The degrees of doubt: only its level suggests a forecast, or something suggests other data.
UNSUPPORTED, CONTRADICTED = 1, 2


def weigh_models(
    profile: TableProfile, columns: Sequence[Column], measures: Measures, partner_names: list[str]
) -> tuple[dict[str, str], dict[str, int]]:
    """Return by name why a model of `measures` is none, and the degree of doubt about others.

    `columns` are all number columns, and `partner_names` those of the table of actuals. A model
    that an option names, or that has quantiles of its own, needs no evidence.
    """
    settings = profile.table.settings
    candidates = [model.point for model in measures.models.values() if model.point]
    confirmed_names = set(map(names.NameIndex(candidates).match_name, settings.named_models))
    for model in filter(lambda model: model.quantiles, measures.models.values()):
        median_name = model.quantiles[min(model.quantiles, key=lambda level: abs(level - 0.5))]
        has_own_point = model.point and median_name.startswith(model.point)
        confirmed_names.add(model.point if has_own_point else median_name)
        candidates += [] if has_own_point else [median_name]
    actual_name, used_names = measures.actual or settings.actual or "", set(measures.used_names)
    unused_names = [column.name for column in columns if column.name not in used_names]
    candidates += [name for name in unused_names if vocabulary.may_name_forecast(name, actual_name)]
    if len(candidates) < 2:
        return {}, {}
    other_names = [name for name in candidates if name not in confirmed_names and actual_name]
    reasons = _find_forecasts_of_others(profile, columns, partner_names, actual_name, other_names)
    weighed_names = {*candidates, measures.actual} - reasons.keys()
    weighed_columns = [column for column in columns if column.name in weighed_names]
    # The first rows may accept models that closely follow the actual. The scores then confirm them.
    for is_sample in (True, False):
        values = profile.get_numbers(weighed_columns, is_sample=is_sample)
        evidence = _Evidence(values, measures, confirmed_names)
        if evidence.is_conclusive:
            break
    return reasons | evidence.rejections, {} if settings.forecast else evidence.rank_doubts()


def list_forecast_choices(measures: Measures, doubts: dict[str, int]) -> list[OptionChoice]:
    """Return the models of `measures` without `doubts`, and then with those up to each degree."""
    certain_names = [name for name in measures.models if name and name not in doubts]
    medians = [m.quantiles[0.5] for m in measures.models.values() if 0.5 in m.quantiles]
    selections = [certain_names or medians[:1]]
    for degree in sorted(set(doubts.values())):
        selections.append(certain_names + [name for name in doubts if doubts[name] <= degree])
    return [{"forecast": selection} for selection in selections if selection]


def _find_forecasts_of_others(
    profile: TableProfile,
    columns: Sequence[Column],
    partner_names: list[str],
    actual_name: str,
    model_names: list[str],
) -> dict[str, str]:
    """Return reasons for a model like solar_forecast, and for solar, if the actual is load."""
    forecast_names = list(filter(vocabulary.is_unambiguous_forecast_name, model_names))
    reasons = {}
    for subject in (*(column.name for column in columns), *partner_names):
        words = get_subject_words(subject) - get_subject_words(actual_name)
        is_forecast = vocabulary.is_named_forecast(subject) or is_quantile_name(subject)
        if words <= vocabulary.LAG_WORDS or is_forecast or vocabulary.is_metric_name(subject):
            continue
        for name in model_names if has_word(subject, vocabulary.ACTUAL_WORDS) else forecast_names:
            if name != subject and words <= get_subject_words(name):
                pair = [column for column in columns if column.name in (name, subject)]
                fits = compare_columns(profile.get_numbers(pair, is_sample=True), name)
                if fits[subject].is_within(MAX_LEVEL_RATIO):
                    reasons[name] = f"it is a forecast of {subject}"
                    reasons[subject] = f"{name} is its forecast"
    return {name: reason for name, reason in reasons.items() if name in model_names}


def _is_bound_name(name: str, column_names: Collection[str]) -> bool:
    """Return whether `name` has a word like "lower", or adds a level to one of `column_names`."""
    match = re.fullmatch(r"(.+)[\W_](0?25|05|10|75|90|95|975)(th)?", name)
    return bool(match and match[1] in column_names) or has_word(name, vocabulary.BOUND_WORDS)


class _Evidence:
    """Weighs the columns in `values` as forecasts of `measures.actual`.

    Columns in `confirmed_names` are always accepted, and so is the likeliest forecast.
    """

    def __init__(
        self, values: dict[str, pl.Series], measures: Measures, confirmed_names: set[str | None]
    ) -> None:
        self._values, self._measures, self._confirmed_names = values, measures, confirmed_names
        self._actual = values.get(measures.actual or "")
        self._is_actual_binary = self._actual is not None and is_binary(self._actual)
        self._list_first_values = cache(lambda name: values[name][:MAX_FORMULA_SCAN_ROWS].to_list())
        self._used_names = set(measures.used_names)
        candidates = [n for n in values if n in self._used_names and n != measures.actual]
        named = [n for n in candidates if n in confirmed_names or vocabulary.is_named_forecast(n)]
        self._named = set(named)
        # If the actuals are in another table, the likeliest forecast substitutes for them.
        references = named or sorted(candidates, key=lambda name: -values[name].n_unique())
        self._fits = compare_columns(values, measures.actual or next(iter(references), None))
        # A column that only its name rules out is weighed if it closely follows the actual.
        candidates += [n for n in values if n not in self._used_names and self._fits[n].is_close()]
        bounds = [name for name in candidates if _is_bound_name(name, values)]
        self._bounds = set(bounds if len(bounds) > 1 else [])
        self.rejections = self._find_parts_of_actual(candidates)
        self._accepted: list[str] = []
        # A forecast and its error are each derivable from the other, so the likeliest goes first.
        for name in sorted(candidates, key=self._rank_column):
            needs_evidence = self._accepted and name not in confirmed_names
            if needs_evidence and (reason := self._find_objection(name)):
                self.rejections.setdefault(name, reason)
            if name not in self.rejections:
                self._accepted.append(name)
        is_supported = all(n in self._named or self._fits[n].is_close() for n in self._accepted)
        self.is_conclusive = is_supported and not self.rejections

    def rank_doubts(self) -> dict[str, int]:
        """Return the degree of doubt about each accepted column whose evidence is weak."""
        marked_count = sum(has_word(name, vocabulary.PREDICTION_WORDS) for name in self._named)
        medians = {model.quantiles.get(0.5) for model in self._measures.models.values()}
        # Among many methods, one "ForecastPro" is no convention.
        is_marked = bool(medians & self._named) or 4 * marked_count > len(self._named)
        has_features = len(self.rejections) >= MIN_FEATURE_COLUMNS
        doubts = {}
        for name in (name for name in self._accepted if name not in self._confirmed_names):
            is_alternative = set(vocabulary.split_words(name)) <= vocabulary.ALTERNATIVE_WORDS
            is_unknown = not (is_alternative or name in self._named or is_forecast_like(name))
            if self._is_other_quantity(name) or (is_unknown and self._is_past_value(name)):
                doubts[name] = CONTRADICTED
            elif name not in self._used_names or (is_unknown and (is_marked or has_features)):
                doubts[name] = UNSUPPORTED
        return doubts

    def _is_past_value(self, name: str) -> bool:
        """Return whether the words or the values of `name` suggest the actuals of other rows."""
        words = vocabulary.PAST_VALUE_WORDS | vocabulary.OUTCOME_WORDS
        if self._named:
            words |= get_subject_words(self._measures.actual or "")
        if self._actual is None or has_word(name, words):
            return has_word(name, words)
        values = set(self._list_first_values(name)) - {None}
        actuals = set(self._list_first_values(self._measures.actual))
        copy_count = len(values & actuals) - sum(value + 1 in actuals for value in values)
        return self._fits[name].wape > 0 and copy_count >= max(len(values) / 2, MIN_COPIED_VALUES)

    def _is_other_quantity(self, name: str) -> bool:
        """Return whether `name` is far from the actual, and may name a counter or a parameter."""
        fit, words = self._fits[name], get_subject_words(name) - vocabulary.ALTERNATIVE_WORDS
        if words and words <= TIME_WORDS and not re.search(r"\d", name):
            return not fit.is_close() and fit.wape > 0.25
        if fit.volume_ratio == 0 or not any(self._fits[n].is_within(2) for n in self._accepted):
            return False
        if name in self._named:
            is_ambiguous = bool(words) or has_word(name, vocabulary.AMBIGUOUS_METHOD_WORDS)
            return is_ambiguous and not fit.is_within(MAX_LEVEL_RATIO)
        values, best_fit = self._values[name], self._fits[self._accepted[0]]
        is_code = fit.distinct_count > 1 and not fit.is_close() and (values == values.floor()).all()
        is_poor = fit.wape > max(1.5 * best_fit.wape, 0.35)
        return bool(words) and is_poor and (is_code or not fit.has_level_of(best_fit, 2))

    def _rank_column(self, name: str) -> tuple[bool | float, ...]:
        fit, is_measure = self._fits[name], has_word(name, vocabulary.MEASURE_WORDS)
        is_far = not fit.is_within(1.5)
        return name not in self._named, name in self._bounds, is_far, is_measure, fit.wape

    def _find_parts_of_actual(self, candidates: list[str]) -> dict[str, str]:
        """Return reasons for unnamed `candidates` that are below the actual and add up to it."""
        fits = {name: self._fits[name] for name in candidates if name not in self._named}
        parts = [n for n, f in fits.items() if f.wape and abs(1 - f.volume_ratio - f.wape) < 1e-9]
        is_sum = abs(sum(fits[name].volume_ratio for name in parts) - 1) < 1e-3
        return dict.fromkeys(parts, "it is a part of the actual") if is_sum and self._named else {}

    def _find_objection(self, name: str) -> str | None:
        """Return why `name` is no forecast, given the likelier columns that were accepted."""
        values, fit, best_fit = self._values[name], self._fits[name], self._fits[self._accepted[0]]
        for forecast in self._accepted if name in self._bounds else ():
            sides = (values - self._values[forecast]).sign()
            is_one_sided = abs(float(sides.sum())) > MIN_NET_SIDE_SHARE * int((sides != 0).sum())
            if forecast not in self._bounds and is_one_sided:
                return f"it is a bound of {forecast}"
        if name in self._named:
            is_off_level = (
                best_fit.is_within(2) and not fit.is_within(2) and not self._is_actual_binary
            )
            is_other = has_word(name, vocabulary.MEASURE_WORDS | TIME_WORDS)
            return "it forecasts another measure" if is_off_level and is_other else None
        if is_row_number(values) and not (fit.distinct_count and fit.wape <= 0.25):
            return "it numbers the rows"
        if is_binary(values) and not fit.is_within(4):
            return "it is a flag"
        for forecast in self._accepted[:MAX_FORMULA_COLUMNS] if self._actual is not None else ():
            columns = map(self._list_first_values, (name, self._measures.actual, forecast))
            if is_derived_error(list(zip(*columns, strict=True))):
                return f"it is worked out from the actual and {forecast}"
        if not self._named:
            is_at_level = fit.volume_ratio == 0 or fit.is_within(5) or not best_fit.is_within(2)
            return None if is_at_level or self._actual is None else OFF_LEVEL_REASON
        # An actual in another unit, or with zeros for future periods, is no reference level.
        if fit.is_within(1.35) or fit.has_level_of(best_fit, 1.5):
            return None
        # A low correlation is evidence only if the likeliest forecast has a high one.
        is_unrelated = not fit.is_within(MAX_LEVEL_RATIO)
        if (best_fit.correlation or 0) >= 0.7:
            is_unrelated = (fit.correlation or 0) < 0.3 or not fit.is_within(1.75)
        return UNRELATED_REASON if is_unrelated else None
