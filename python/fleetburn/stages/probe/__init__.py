"""The stage type `probe` takes short measurements of what a new driver can make slower."""
