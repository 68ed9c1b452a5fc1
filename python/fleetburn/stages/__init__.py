"""Holds the stage types. A stage prepares itself on one device, and then yields checked work."""
