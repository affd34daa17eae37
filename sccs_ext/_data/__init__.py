"""AnnData in and out: finding and checking inputs, and storing results."""
