"""The loads. A stage prepares itself on one device, then yields checked work."""
