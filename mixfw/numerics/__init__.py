"""Mathematics that plugins share: arrays in, arrays out."""
