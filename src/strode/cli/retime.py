"""strode retime"""

from strode.cli.options import Job


def retime(job: Job) -> None:
    """Add each row's time, its gap, 90% intervals and the chance of a loss before it."""
    import numpy as np
    import pandas as pd

    from strode.cli.job import Product, Task, run
    from strode.data import Timing, basis_of
    from strode.data.timing import OUTPUT_COLUMNS

    def written_order(timing: Timing) -> np.ndarray:
        """The input row for each output row. Under --reorder, rows change places within their sequence."""
        recording = basis_of(timing).recording
        places = recording.input_rows[np.lexsort((recording.input_rows, recording.sequence))]
        return recording.input_rows[np.argsort(places)]

    def make(table: pd.DataFrame, timing: Timing, _: object) -> Product:
        joined = pd.concat([table, timing.to_frame().add_prefix(job.prefix)], axis=1)
        return joined.take(written_order(timing)) if job.known["reorder"] else joined, ""

    def events(timing: Timing) -> pd.DataFrame:
        table, moved = timing.events, np.argsort(written_order(timing))
        return table.assign(row=np.where(table.kind == "order", table.row, moved[table.row])).sort_values(
            "row", kind="stable"
        )

    run(job, Task(lambda *_: list(OUTPUT_COLUMNS), make, events=events))
