"""DataTrees, summaries, files and plots."""
