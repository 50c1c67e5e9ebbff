"""NWB's `TimeSeries`: a group with `data`, whose first axis is time, and either `timestamps` or a `starting_time`."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from strode.data.stream import Header, Roles
from strode.data.table import unique_names
from strode.io.coding import Coding, as_text
from strode.io.variables import Layout, columns_in

EVENT_TYPES = ("IntervalSeries", "SpikeEventSeries", "AbstractFeatureSeries", "IndexSeries")
"""They have a row when something happens, as has any series whose data are not continuous."""


def members(name: str, group: Any) -> list[str]:
    """The paths of the datasets with a row for each sample, `data` first. Empty unless it is a time series."""
    has_stamps = "neurodata_type" in group.attrs and "timestamps" in group
    has_rate = "rate" in getattr(group.get("starting_time"), "attrs", ())
    if not (has_stamps or has_rate) or not (shape := getattr(group.get("data"), "shape", None)):
        return []
    keys = [key for key in ("timestamps", "control") if getattr(group.get(key), "shape", None) == shape[:1]]
    return [f"{name}/{key}".lstrip("/") for key in ("data", *keys)]


def is_table(data: Any) -> bool:
    return bool(data.size and data.ndim <= 2 and data.dtype.kind in "biuf")


def layout(members: list[str], group: Any) -> Layout:
    data = group["data"]
    columns = columns_in(members[0], data, 0)
    scales = float(data.attrs.get("conversion", 1)) * np.asarray(
        group.get("channel_conversion", np.ones(len(columns))), float
    )
    unit, offset = as_text(data.attrs.get("unit", "")), float(data.attrs.get("offset", 0))
    columns = [
        column._replace(coding=Coding(unit, scale or 1, offset))
        for column, scale in zip(columns, scales.tolist(), strict=True)
    ]
    columns += [column for name in members[1:] for column in columns_in(name, group[name.split("/")[-1]], 0)]
    labels = unique_names(column.label for column in columns)
    facts: dict[str, Any] = {"roles": Roles(not_signal=("control",) * ("control" in labels))}
    if "timestamps" in labels:
        is_continuous = as_text(data.attrs.get("continuity", "continuous")) == "continuous"
        facts["steady"] = is_continuous and as_text(group.attrs.get("neurodata_type")) not in EVENT_TYPES
        facts["hints"] = {"stamps": "timestamps", "time_unit": "s"}
    elif "starting_time" in group:
        rate = float(group["starting_time"].attrs["rate"])
        facts["rate"] = rate if 0 < rate < np.inf else None
        with suppress(KeyError, ValueError, OverflowError):
            zero = datetime.fromisoformat(as_text(group.file["timestamps_reference_time"][()]))
            facts["header"] = Header(start=zero + timedelta(seconds=float(group["starting_time"][()])))
    return Layout(dict.fromkeys(members, 0), columns, facts)
