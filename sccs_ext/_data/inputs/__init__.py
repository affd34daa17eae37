"""Reading what the user brings: labels, graphs, orderings, expression, designs and gene sets."""
