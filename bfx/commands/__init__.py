"""One module for each command, each a few lines on the pipeline."""
