"""Each plot is described once, from the summary, and drawn as SVG or with Matplotlib."""
