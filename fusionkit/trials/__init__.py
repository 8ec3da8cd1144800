"""The fits that a run needs, their order, and the processes that do them."""
