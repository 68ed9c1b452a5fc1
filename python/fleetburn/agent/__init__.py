"""The agent runs a plan on one host, with a supervisor and a worker process for each GPU."""
