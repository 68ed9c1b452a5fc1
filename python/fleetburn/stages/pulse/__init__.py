"""The stage `pulse` swings the power draw between idle and full."""
