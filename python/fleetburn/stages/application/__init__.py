"""Whole applications as stages."""
