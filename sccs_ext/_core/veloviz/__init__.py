"""VeloViz: projection, neighbour search and layout."""
