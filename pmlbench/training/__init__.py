"""One fit, with its selector, its checkpointer and its observer."""
