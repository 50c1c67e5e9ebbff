"""The clock model: stamps, a counter and the content, explained together. See docs/method.md.

`order` undoes repeated and swapped packets. `counts` and `stamps` read the two columns. `search` finds the likeliest
gaps and faults, `fitting` learns the clock's noise around it, and `smoother` gives the clock's own time.
`breaks` weighs the explanations of each jump, and `posterior` hands the result to the model of positions.
"""
