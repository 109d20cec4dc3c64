"""Where the complier effect and the checks on an instrument tell a table from a study."""

from ivbits.complier.model import Model
from ivbits.core.table import Table
from ivbits.errors import InputError
from ivbits.tables.design import TableModel


def model_of(data: object) -> Model:
    """Return a table or a study as a linear model, and refuse anything else."""
    if isinstance(data, Table):
        return TableModel(data)
    from ivbits.studies.linear.moment import StudyModel
    from ivbits.studies.study import Study

    if not isinstance(data, Study):
        raise InputError(f"table must be what tabulate or adjust returns, not a {type(data).__name__}.")
    return StudyModel(data)
