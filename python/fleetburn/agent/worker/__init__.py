"""The worker process, which loads one GPU, and its protocol with the supervisor."""
