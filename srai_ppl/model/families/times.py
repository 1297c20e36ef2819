"""What the families of survival times share."""

from srai_ppl.alerts import option
from srai_ppl.model.families.base import Rule
from srai_ppl.model.rows import Rows


def positive_time(rows: Rows, family: str) -> Rule:
    remedy = (
        " Give a time that was too short to measure as the shortest that could be measured, and "
        f"mark it 'left' in a column for {option('censored')}."
    )
    return rows.y > 0, f"must be positive for the {family} family", remedy
