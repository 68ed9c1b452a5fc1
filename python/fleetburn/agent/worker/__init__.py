"""A worker process loads one GPU, and reports to the supervisor."""
