"""The three stages of a run, its folder, and the bundle that it writes."""
