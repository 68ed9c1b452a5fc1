"""Takes nodes out of a cluster's scheduler for a burn, and gives them back."""
