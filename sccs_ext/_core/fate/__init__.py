"""From a transition matrix to fate scores: anchors, models, draws and the star."""
