"""Tables as people and loggers type them: decoding, separators, preambles and headers."""
