"""Terminal, plot and HTML presentation of results."""
