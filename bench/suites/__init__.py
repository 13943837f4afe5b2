"""One module to a suite. bench/__main__.py lists them."""
