"""The colours of figures and pages, and what each kind of event is called in a legend."""

TRUTH, EVEN, OURS, LOSS = "#9aa0a6", "#d1731f", "#1f63b5", "#c62839"
EVENT_STYLES = {
    "loss": (LOSS, "samples lost"),
    "step": ("#7b3fa0", "clock jump"),
    "rate": ("#0b8a7a", "rate change"),
    "filler": ("#a07b00", "filler"),
    "duplicate": ("#5c7f2b", "sent twice"),
    "order": ("#c2559c", "out of order"),
}
