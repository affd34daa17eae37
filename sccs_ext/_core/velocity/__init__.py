"""The velocity graph: which cells a cell may move to, and how well its velocity points at each."""
