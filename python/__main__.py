"""Runs a command from the zip archive of this folder that each host gets.

`python ARCHIVE job FOLDER` calls `fleetburn.agent.commands.job.main`.
"""

import importlib
import sys

importlib.import_module(f"fleetburn.agent.commands.{sys.argv.pop(1)}").main()
